"""Log notes: warnings about decisions that were made for the user."""

import logging
from contextlib import AbstractContextManager
from contextvars import ContextVar

from inducer._util.progress import bind_context_variable
from inducer._util.text import escape_control_characters

logger = logging.getLogger("inducer")
_notes_suppressed_var = ContextVar("silenced", default=False)


def log_note(message: str) -> None:
    """Log `message` as a warning with the prefix "note:", unless notes are suppressed.

    A note reports an automatic decision, or something that the user should check.
    """
    if not _notes_suppressed_var.get():
        logger.warning("note: %s", escape_control_characters(message))


def suppress_notes(should_suppress: bool = True) -> AbstractContextManager[None]:
    """Return a context in which `log_note` logs nothing if `should_suppress` is true.

    Use it for repeated work, such as cross-validation folds, whose notes were already logged.
    An inner context cannot undo the suppression of an outer one.
    """
    is_suppressed = should_suppress or _notes_suppressed_var.get()
    return bind_context_variable(_notes_suppressed_var, is_suppressed)
