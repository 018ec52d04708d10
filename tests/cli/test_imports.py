"""Tests that each command imports only the libraries it needs, as imports dominate startup."""

import subprocess
import sys

import pytest
import typer
from support.paths import EXAMPLES_DIRECTORY

import inducer
from inducer.__main__ import app

TENIS_PATH = str(EXAMPLES_DIRECTORY / "tenis.csv")
SLOW_MODULES = {
    "lark",
    "numpy",
    "polars",
    "numba",
    "z3",
    "matplotlib",
    "sqlglot",
    "scipy",
    "networkx",
}
TABLE_MODULES = {"numpy", "polars"}
ALLOWED_IMPORTS = [
    (["--help"], set()),
    (["ask", "m.rules", "Cielo=Nublado"], {"lark"}),
    (["show", "m.rules"], {"lark"}),
    (["fmt", "m.rules"], {"lark"}),
    (["repl"], {"lark"}),
    (["lsp"], {"lark"}),
    (["describe", TENIS_PATH], TABLE_MODULES),
    (["learn", TENIS_PATH], TABLE_MODULES),
    (["learn", TENIS_PATH, "--learner", "id3"], TABLE_MODULES),
    (["compare", TENIS_PATH, "--learners", "id3,1r", "--folds", "2"], TABLE_MODULES),
    (["eval", "m.rules", TENIS_PATH], {"lark", *TABLE_MODULES}),
    (["predict", "m.rules", TENIS_PATH], {"lark", *TABLE_MODULES}),
    (["prune", "m.rules", TENIS_PATH], {"lark", *TABLE_MODULES}),
    (["check", "m.rules"], {"lark", "z3", *TABLE_MODULES}),
    (["diff", "m.rules", "m.rules"], {"lark", "z3", "networkx"}),
    (["import", "-"], {"lark", "sqlglot"}),
    (["export", "m.rules", "--to", "python"], {"lark"}),
    (["export", "m.rules", "--to", "pmml"], {"lark"}),
    (["export", "m.rules", "--to", "sql"], {"lark", "sqlglot"}),
    (
        ["report", "m.rules", TENIS_PATH, "-o", "m.html"],
        {"lark", "z3", "matplotlib", "networkx", *TABLE_MODULES},
    ),
]


def test_allowed_imports_cover_every_command():
    assert {arguments[0] for arguments, _ in ALLOWED_IMPORTS} >= set(
        typer.main.get_command(app).commands
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "allowed_modules"),
    ALLOWED_IMPORTS,
    ids=[arguments[0] for arguments, _ in ALLOWED_IMPORTS],
)
def test_command_imports_only_allowed_modules(tmp_path, arguments, allowed_modules):
    inducer.learn(TENIS_PATH).save(tmp_path / "m.rules")
    command = [sys.executable, "-X", "importtime", "-m", "inducer", *arguments]
    stdin = "CASE WHEN x > 1 THEN 1 END" if arguments[0] == "import" else ""
    result = subprocess.run(command, cwd=tmp_path, input=stdin, capture_output=True, text=True)
    imported_modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0
    assert "typer" in imported_modules
    assert imported_modules & SLOW_MODULES <= allowed_modules
