"""The base class of every error that input can cause."""


class InducerError(Exception):
    """An error caused by invalid input. The message names the file, the location and the cause.

    Example:
        >>> import inducer
        >>> try:
        ...     inducer.load("absent.rules")
        ... except inducer.InducerError as error:
        ...     print(error)
        absent.rules: no such file.
    """
