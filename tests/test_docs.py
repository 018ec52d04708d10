"""Tests of the examples, links and option coverage of the documentation.

The code blocks of each page run in order, in a directory that contains examples/ and kb/.

- A `console` block has commands and their expected output, in which `...` matches any lines.
- A `rules title="NAME"` block is written to the file NAME. A `diff title="NAME"` block edits it.
- A `repl` block is a transcript, and continues the session of the previous one.
- Other `rules` blocks must parse, and `pycon` blocks are doctests.
"""

import doctest
import io
import re
import shlex
import shutil
from contextlib import redirect_stderr, redirect_stdout, suppress
from itertools import dropwhile
from pathlib import Path

import pytest
import typer
from support.paths import EXAMPLES_DIRECTORY, REPOSITORY_ROOT

import inducer
from inducer.__main__ import app
from inducer.cli import terminal
from inducer.repl.loop import run_repl_input_line
from inducer.repl.session import Session

PAGES = [
    REPOSITORY_ROOT / "README.md",
    *sorted(REPOSITORY_ROOT.glob("docs/*.md")),
    *sorted(REPOSITORY_ROOT.glob("[ek]*/README.md")),
]
CODE_BLOCK_PATTERN = re.compile(
    r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL
)
# Progress messages depend on the machine, so they are removed from the output.
PROGRESS_PATTERN = re.compile(r"^(compiling .*|.* \(\d+ s\))\n", re.MULTILINE)
RUNNABLE_LANGUAGES = ("console", "rules", "diff", "pycon", "repl")


def check_console_block(text, run_cli):
    """Run each command in the `console` block `text`, and assert that its output matches."""
    for command, expected in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
        program, *arguments = shlex.split(command)
        assert program == "inducer"
        output = PROGRESS_PATTERN.sub("", run_cli(*arguments, merge_stderr=True).stdout)
        assert matches_output(expected, output), f"$ {command}\n{output}"


def matches_output(expected, output):
    """Return whether `output` equals `expected`, in which a `...` line matches any lines."""
    lines = expected.splitlines(keepends=True)
    pattern = "".join("(?:.*\n)*?" if line == "...\n" else re.escape(line) for line in lines)
    return re.fullmatch(pattern, output) is not None


class TranscriptConsole:
    """A REPL console that returns the input that follows each prompt in the transcript `lines`."""

    is_interactive = True

    def __init__(self):
        self.lines = []

    def read_line(self, prompt, choices=None):
        self.lines[:] = dropwhile(lambda line: not line.startswith(prompt), self.lines)
        if not self.lines:
            raise EOFError
        line = self.lines.pop(0)
        print(line)
        return line.removeprefix(prompt)


def run_transcript(text, session):
    """Run the input lines of the transcript `text` in `session`, and return the new transcript."""
    session.console.lines = text.splitlines()
    output = io.StringIO()
    with redirect_stdout(output), redirect_stderr(output), suppress(EOFError):
        terminal.configure_standard_streams()
        while True:
            try:
                run_repl_input_line(session, session.console.read_line(session.prompt))
            except inducer.InducerError as error:
                print(f"error: {error}")
    return PROGRESS_PATTERN.sub("", output.getvalue())


def apply_diff(text, path):
    """Apply the single-hunk diff `text` to the file at `path`."""
    lines = text.splitlines()
    old_text = "\n".join(line[1:] for line in lines if line[0] in " -")
    new_text = "\n".join(line[1:] for line in lines if line[0] in " +")
    file_text = path.read_text("utf-8")
    assert old_text in file_text
    path.write_text(file_text.replace(old_text, new_text), "utf-8")


def read_code_blocks(page):
    """Return (language, title, text) for each fenced code block in the Markdown file `page`."""
    return CODE_BLOCK_PATTERN.findall(page.read_text("utf-8"))


def has_runnable_block(page):
    return any(language in RUNNABLE_LANGUAGES for language, _, _ in read_code_blocks(page))


def format_page_id(page):
    return str(page.relative_to(REPOSITORY_ROOT))


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if has_runnable_block(page)], ids=format_page_id
)
def test_examples_produce_documented_output(page, run_cli):
    shutil.copytree(EXAMPLES_DIRECTORY, "examples")
    shutil.copytree(REPOSITORY_ROOT / "kb", "kb")
    namespace = {}
    session = Session(TranscriptConsole())
    for language, title, text in read_code_blocks(page):
        if language == "console":
            check_console_block(text, run_cli)
        elif language == "repl":
            output = run_transcript(text, session)
            assert matches_output(text, output), output
        elif language == "diff":
            apply_diff(text, Path(title))
        elif title:
            Path(title).write_text(text, "utf-8")
        elif language == "rules":
            inducer.parse(text)
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(text, namespace, page.name, None, 0)
            flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            assert not doctest.DocTestRunner(optionflags=flags).run(test, clear_globs=False).failed
            namespace = test.globs


def test_manual_documents_every_command_and_option():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    for name, command in typer.main.get_command(app).commands.items():
        assert f"inducer {name}" in manual
        for parameter in command.params:
            options = [option for option in parameter.opts if option.startswith("-")]
            if options:
                assert any(re.search(f"`{option}[` ]", manual) for option in options), options


@pytest.mark.parametrize("page", PAGES, ids=format_page_id)
def test_relative_link_targets_exist(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target


@pytest.mark.parametrize("page", PAGES, ids=format_page_id)
def test_relative_link_anchors_match_headings(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", page.read_text("utf-8")):
        target_text = (page.parent / target if target else page).read_text("utf-8")
        headings = re.findall(r"^#+ (.*)", target_text, re.MULTILINE)
        anchors = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
        assert anchor in anchors, target


def test_readme_plot_matches_learned_rules():
    model = inducer.learn(EXAMPLES_DIRECTORY / "credit.csv", max_rules=5, max_conditions=2)
    rendered_svg = inducer.draw(model)._repr_svg_()
    committed_svg = (REPOSITORY_ROOT / "docs/risk.svg").read_text("utf-8")
    label_pattern = re.compile(">([^<]+)</text>")
    assert label_pattern.findall(committed_svg) == label_pattern.findall(rendered_svg) != []
