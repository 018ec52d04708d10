"""Fixtures and Hypothesis settings that all tests share."""

import io
import logging
import os
import sys
from functools import partial
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from inducer.__main__ import main
from inducer._util.notes import logger

pytest.register_assert_rewrite("support")

settings.register_profile(
    "quick",
    derandomize="TEST_SEEDS" not in os.environ,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


class CliResult(NamedTuple):
    """The exit code and captured output of one CLI invocation."""

    exit_code: int
    stdout: str
    stderr: str


def is_not_compilation_notice(record):
    return not record.getMessage().startswith("compiling")


@pytest.fixture(autouse=True)
def capture_warning_logs(caplog):
    """Capture the package's warnings in `caplog`, except JIT compilation notices."""
    caplog.handler.addFilter(is_not_compilation_notice)
    caplog.set_level(logging.WARNING, logger.name)
    yield
    logger.handlers.clear()


def write_test_file(directory, data, name="table.csv"):
    """Write the text or bytes `data` to `directory / name`, and return that path."""
    path = directory / name
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return path


def write_test_csv(directory, text, repeat_count=1, name="table.csv"):
    """Write `text`, of the form 'header / row / row', as a CSV file with its rows repeated."""
    header, *rows = text.split(" / ")
    return write_test_file(directory, "\n".join([header, *rows * repeat_count]) + "\n", name)


def invoke_cli(monkeypatch, *arguments, stdin=b"", merge_stderr=False):
    """Run the CLI in-process and capture its output, optionally with stderr merged into stdout."""
    stdout = io.StringIO()
    stderr = stdout if merge_stderr else io.StringIO()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "argv", ["inducer", *map(str, arguments)])
        patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        patch.setattr(sys, "stdout", stdout)
        patch.setattr(sys, "stderr", stderr)
        with pytest.raises(SystemExit) as exit_info:
            main()
    logger.handlers.clear()
    return CliResult(exit_info.value.code or 0, stdout.getvalue(), stderr.getvalue())


@pytest.fixture
def write_temp_file(tmp_path):
    """Return `write_test_file` bound to `tmp_path`."""
    return partial(write_test_file, tmp_path)


@pytest.fixture
def write_temp_csv(tmp_path):
    """Return `write_test_csv` bound to `tmp_path`."""
    return partial(write_test_csv, tmp_path)


@pytest.fixture
def run_cli(monkeypatch, tmp_path):
    """Return `invoke_cli` bound to `monkeypatch`, with `tmp_path` as the working directory."""
    monkeypatch.chdir(tmp_path)
    return partial(invoke_cli, monkeypatch)
