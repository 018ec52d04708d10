"""The public functions, which `inducer` exports: signatures, docstrings and keyword types.

Every import of an implementation or of an annotation's type is lazy. Importing one of these
modules therefore loads no library, and `inspect.signature` still resolves the annotations.
"""
