"""Line input from a terminal, with history, completion and syntax highlighting."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from threading import Thread
from typing import override

from prompt_toolkit import PromptSession
from prompt_toolkit.document import Document
from prompt_toolkit.enums import DEFAULT_BUFFER
from prompt_toolkit.filters import has_focus
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import Lexer
from prompt_toolkit.patch_stdout import patch_stdout
from prompt_toolkit.styles import Style

from inducer._util.text import escape_control_characters
from inducer.datatypes.quoting import RESERVED_KEYWORDS
from inducer.repl.commands import get_all_commands
from inducer.repl.completion import ChoiceCompleter, CommandCompleter
from inducer.repl.editing import is_incomplete_statement, is_rule_language_statement
from inducer.repl.session import Session

_TOKEN_REGEX = re.compile(
    r"""(?P<comment>\#.*)|(?P<string>"[^"]*"?|'[^']*'?)|(?P<option>(?<!\S)--?[a-z][\w-]*)"""
    r"|(?P<number>(?<![\w.])\d[\d.]*\b)|(?P<word>\w+)|(?P<operator>[=<>!]+)|."
)
TOKEN_STYLES = {
    "command": "bold",
    "keyword": "bold ansiblue",
    "option": "ansicyan",
    "string": "ansigreen",
    "number": "ansimagenta",
    "operator": "ansiyellow",
    "comment": "ansibrightblack",
    "prompt": "bold ansigreen",
}


class ReplLexer(Lexer):
    """A syntax highlighter for REPL commands and rule statements."""

    @override
    def lex_document(self, document: Document) -> Callable[[int], StyleAndTextTuples]:
        is_in_statement = is_rule_language_statement(document.text)

        def choose_style_class(token: re.Match[str]) -> str:
            token_type = token.lastgroup or ""
            starts_line = not token.string[: token.start()].strip()
            if token_type == "word":
                if is_in_statement and (token[0].lower() in RESERVED_KEYWORDS or starts_line):
                    return "keyword"
                if starts_line and token[0] in get_all_commands():
                    return "command"
            if token_type == "comment" and not (is_in_statement or starts_line):
                return ""  # in a command's arguments, # is an ordinary character
            return token_type

        def highlight_line(line_index: int) -> StyleAndTextTuples:
            tokens = _TOKEN_REGEX.finditer(document.lines[line_index])
            return [(f"class:{choose_style_class(token)}", token[0]) for token in tokens]

        return highlight_line


_KEY_BINDINGS = KeyBindings()


@_KEY_BINDINGS.add("enter", filter=has_focus(DEFAULT_BUFFER))
def _handle_enter_key(event: KeyPressEvent) -> None:
    """Submit the input, or start an indented continuation line if it is an incomplete statement."""
    buffer = event.current_buffer
    if is_incomplete_statement(buffer.text):
        buffer.cursor_position = len(buffer.text)
        buffer.insert_text("\n    ")
    else:
        buffer.validate_and_handle()


def _open_command_history() -> History:
    """Open the history file, or return an in-memory history if the file cannot be created.

    A new file is readable only by its owner, because commands can contain personal data.
    """
    try:
        state_directory = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
        path = Path(os.environ.get("INDUCER_HISTORY") or state_directory / "inducer" / "history")
        path.parent.mkdir(parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_APPEND | os.O_WRONLY, 0o600))
    except OSError, RuntimeError:
        return InMemoryHistory()
    return FileHistory(path)


class TerminalConsole:
    """The interactive `Console`, which reads from a terminal and creates its own `session`."""

    is_interactive = True

    def __init__(self) -> None:
        self.session = Session(self)
        self._background_thread: Thread | None = None
        style = Style.from_dict(TOKEN_STYLES)
        self._command_prompt: PromptSession[str] = PromptSession(
            history=_open_command_history(),
            lexer=ReplLexer(),
            completer=CommandCompleter(self.session),
            complete_while_typing=False,
            style=style,
            key_bindings=_KEY_BINDINGS,
        )

    def schedule_background_task(self, task: Callable[[], None]) -> None:
        """Schedule `task` to run on a thread as soon as the first prompt is displayed.

        The user can thus type while a large file loads. `read_line` waits for `task` to finish
        before it returns a command.
        """
        self._background_thread = Thread(target=task, daemon=True)

    def read_line(self, prompt: str, choices: tuple[str, ...] | None = None) -> str:
        """Read a command from the terminal, or a reply to `prompt` with `choices` as completions.

        A command is read with the session's prompt, which the background task may still change.
        """
        if choices is not None:
            reply_prompt = PromptSession[str](
                completer=ChoiceCompleter(choices), complete_while_typing=False
            )
            return reply_prompt.prompt(escape_control_characters(prompt))

        def start_scheduled_background_task_once(_: object) -> None:
            if self._background_thread and self._background_thread.ident is None:
                self._background_thread.start()

        self._command_prompt.app.after_render += start_scheduled_background_task_once
        try:
            with patch_stdout(raw=True):
                return self._command_prompt.prompt(
                    lambda: [("class:prompt", escape_control_characters(self.session.prompt))]
                )
        finally:
            self._command_prompt.app.after_render -= start_scheduled_background_task_once
            if self._background_thread:
                start_scheduled_background_task_once(None)
                self._background_thread.join()
