"""A test double for the REPL's console."""


class ScriptedConsole:
    """A REPL console that returns scripted input `lines` and records the prompts.

    An exception in `lines` is raised instead, to simulate a key such as Ctrl-C.
    """

    is_interactive = False

    def __init__(self, lines):
        self.lines = list(lines)
        self.prompts = []

    def read_line(self, prompt, choices=None):
        self.prompts.append(prompt)
        if not self.lines:
            raise EOFError
        line = self.lines.pop(0)
        if isinstance(line, str):
            return line
        raise line
