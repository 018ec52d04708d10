"""Spell an option in a message as its reader types it: as a flag or as a Python keyword."""

from contextlib import AbstractContextManager
from contextvars import ContextVar

from inducer._util.progress import bind_context_variable

_is_command_line = ContextVar("is_command_line", default=False)


def spell_options_as_cli_flags() -> AbstractContextManager[None]:
    """Return a context in which messages spell options as CLI flags, not as Python keywords."""
    return bind_context_variable(_is_command_line, True)


def select_cli_or_python_wording(cli_text: str, python_api_text: str) -> str:
    """Return `cli_text` for a message when run from the CLI, else `python_api_text`."""
    return cli_text if _is_command_line.get() else python_api_text


def format_option_flag(keyword: str) -> str:
    """Return the command line flag of a Python `keyword`: `--max-rules` for `max_rules`."""
    name = keyword.removesuffix("_").replace("_", "-")
    return f"-{name}" if len(name) == 1 else f"--{name}"


def format_option(keyword: str, value: object = None) -> str:
    """Return the option `keyword`, with `value` if there is one, as the caller would type it.

    In a command that is `--max-rules`, `--learner id3` or `--no-header`. In Python it is
    `max_rules=`, `learner='id3'` or `header=False`.
    """
    if not _is_command_line.get():
        return f"{keyword}=" if value is None else f"{keyword}={value!r}"
    if value is None or value is True:
        return format_option_flag(keyword)
    if value is False:
        return format_option_flag(f"no_{keyword}")
    return f"{format_option_flag(keyword)} {value}"
