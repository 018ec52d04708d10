"""Terminal output: results to stdout and messages to stderr, with control characters escaped."""

import errno
import io
import json
import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, override

from inducer._util.notes import logger
from inducer._util.progress import bind_context_variable, progress_callback_var
from inducer._util.text import escape_control_characters
from inducer.errors import InducerError

_PROGRESS_DELAY_SECONDS = 2
_ERASE_LINE = "\x1b[K"


class _StderrHandler(logging.Handler):
    """A log handler that looks up `sys.stderr` for each record, as the REPL prompt replaces it."""

    @override
    def emit(self, record: logging.LogRecord) -> None:
        print_to_stderr(record.getMessage())


def configure_standard_streams() -> None:
    """Use UTF-8 for stdout, stderr and `sys.argv`, and send log messages to stderr.

    The locale is ignored, because the output is often a rule file or a table.
    """
    stdout_buffer = getattr(sys.stdout, "buffer", None)
    if isinstance(stdout_buffer, io.FileIO):
        # Reopen it with buffering: on an unbuffered stream, Python ignores a partial write.
        sys.stdout = open(stdout_buffer.fileno(), "w", closefd=False)  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    # Under an ASCII locale, Python leaves the non-ASCII bytes of an argument as surrogate escapes.
    sys.argv[:] = [_decode_surrogate_escapes_as_utf8(argument) for argument in sys.argv]
    logger.handlers[:] = [_StderrHandler()]


def _decode_surrogate_escapes_as_utf8(argument: str) -> str:
    return argument.encode("utf-8", "surrogateescape").decode("utf-8", "surrogateescape")


def print_output(text: object) -> None:
    """Write `text` to stdout with control characters escaped, adding a newline if it has none."""
    _write_stdout(escape_control_characters(str(text)).removesuffix("\n") + "\n")


def print_result(result: Any, as_json: bool) -> None:
    """Print `result` to stdout as text or, if `as_json`, as indented JSON.

    For JSON, `result` must be a dict or have a `to_dict` method.
    """
    if not as_json:
        print_output(result)
        return
    payload = result if isinstance(result, dict) else result.to_dict()
    # The round trip converts infinities and NaN, which JSON lacks, to strings.
    payload = json.loads(json.dumps(payload, default=str), parse_constant=str)
    print_output(json.dumps(payload, indent=2, ensure_ascii=False))


def print_verbatim_to_stdout(text: str) -> None:
    """Write `text` to stdout verbatim, escaping control characters only if stdout is a terminal."""
    _write_stdout(escape_control_characters(text) if sys.stdout.isatty() else text)


def _write_stdout(text: str) -> None:
    """Write and flush `text`; ignore a closed pipe, and raise InducerError on other failures."""
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except OSError as error:
        # Discard further output but let the command continue, as it may have a file to save.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        is_closed_on_windows = sys.platform == "win32" and error.errno == errno.EINVAL
        if not (isinstance(error, BrokenPipeError) or is_closed_on_windows):
            raise InducerError(f"cannot write the output: {error.strerror}.") from None


def print_to_stderr(text: object) -> None:
    """Write `text` and a newline to stderr, with control characters escaped."""
    sys.stderr.write(escape_control_characters(str(text)) + "\n")


@contextmanager
def display_progress() -> Iterator[None]:
    """Display progress reports on stderr while the block runs, after a delay of two seconds.

    On a terminal one status line is overwritten. Otherwise a line is written every five seconds.
    """
    start_time = time.monotonic()
    is_terminal = sys.stderr.isatty()
    next_update_time = start_time + _PROGRESS_DELAY_SECONDS
    has_status_line = False

    def print_progress_if_due(activity: str) -> None:
        nonlocal next_update_time, has_status_line
        now = time.monotonic()
        if now >= next_update_time:
            next_update_time = now + (0.1 if is_terminal else 5)
            has_status_line = is_terminal
            line = f"{activity} ({now - start_time:.0f} s)"
            sys.stderr.write(f"{_ERASE_LINE}{line}\r" if is_terminal else f"{line}\n")
            sys.stderr.flush()

    def clear_status_line(_log_record: object = None) -> Literal[True]:
        """Clear the progress line, and return True so that, as a log filter, it drops no record."""
        if has_status_line:
            sys.stderr.write(_ERASE_LINE)
        return True

    logger.addFilter(clear_status_line)
    try:
        with bind_context_variable(progress_callback_var, print_progress_if_due):
            yield
    finally:
        logger.removeFilter(clear_status_line)
        clear_status_line()
