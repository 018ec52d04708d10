"""Tests that errors and notes name options as the caller types them."""

import ast
import re

import pytest
from support.paths import EXAMPLES_DIRECTORY, REPOSITORY_ROOT

import inducer

TENNIS_PATH = EXAMPLES_DIRECTORY / "tenis.csv"
FLAG_PATTERN = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
INVALID_OPTIONS = [
    ({"max_rules": 0}, "max_rules=", "--max-rules 0", "--max-rules"),
    ({"max_depth": 2}, "learner='c45'", "--max-depth 2", "--learner c45"),
    ({"learner": "tree"}, "learner=", "--learner tree", "--learner"),
    ({"find": "maybe"}, "find=", "--find maybe", "--find"),
    ({"separator": "abc"}, "separator=", "--separator abc", "--separator"),
    ({"learner": "knn", "k": 99}, "k=", "--learner knn -k 99", "-k"),
]


@pytest.mark.parametrize(("options", "keyword", "arguments", "flag"), INVALID_OPTIONS)
def test_option_error_names_flag_in_command_and_keyword_in_python(
    run_cli, options, keyword, arguments, flag
):
    error_line = run_cli("learn", TENNIS_PATH, *arguments.split()).stderr.splitlines()[-1]
    assert flag in error_line
    assert keyword not in error_line
    with pytest.raises(inducer.InducerError) as error:
        inducer.learn(TENNIS_PATH, **options)
    assert keyword in str(error.value)
    assert not FLAG_PATTERN.search(str(error.value))


def test_note_names_keyword_in_python(caplog):
    inducer.learn(TENNIS_PATH)
    assert "target=" in caplog.text


def iter_literal_flags(node):
    """Yield the flags in the string literals under `node` that both interfaces would show."""
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "select_cli_or_python_wording":
        return
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield from FLAG_PATTERN.findall(node.value)
    for child in ast.iter_child_nodes(node):
        yield from iter_literal_flags(child)


def test_library_errors_and_notes_contain_no_literal_flag():
    package_directory = REPOSITORY_ROOT / "inducer"
    flags = {
        flag
        for path in package_directory.rglob("*.py")
        if path.relative_to(package_directory).parts[0] not in ("cli", "repl", "lsp")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("Error", "log_note"))
        for flag in iter_literal_flags(node)
    }
    assert flags == {"--force"}  # only commands refuse to replace a file
