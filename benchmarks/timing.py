"""Timing and memory measurement that the benchmarks share."""

import os
import subprocess
import sys
import time
from pathlib import Path

INDUCER_EXECUTABLE = str(Path(sys.executable).with_name("inducer"))
EXAMPLES_DIRECTORY = Path(__file__).parents[1] / "examples"
BASELINE_IMPORT = "import numpy, polars, lark"


def time_call(function, repeat_count=1):
    """Call `function` `repeat_count` times; return the minimum seconds and the last result."""
    min_seconds = float("inf")
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        result = function()
        min_seconds = min(min_seconds, time.perf_counter() - start_time)
    return min_seconds, result


def time_command(*command, repeat_count=7, **run_options):
    """Return the minimum seconds of `repeat_count` runs of `command`, which must succeed."""

    def run_command():
        argv = [str(argument) for argument in command]
        return subprocess.run(argv, check=True, capture_output=True, **run_options)

    return time_call(run_command, repeat_count)[0]


def time_baseline_import():
    """Return the seconds that a new interpreter takes to start and run `BASELINE_IMPORT`."""
    return time_command(sys.executable, "-c", BASELINE_IMPORT)


def measure_inducer_command(*arguments):
    """Run `inducer` with `arguments`; return its time and peak memory as text, and its stdout."""
    start_time = time.perf_counter()
    command = [INDUCER_EXECUTABLE, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        stdout = process.stdout.read()
        _, exit_status, resource_usage = os.wait4(process.pid, 0)
    if exit_status:
        raise SystemExit(f"failed: {command}")
    seconds = time.perf_counter() - start_time
    return f"{seconds:6.1f} s {resource_usage.ru_maxrss / 1024:5.0f} MB", stdout
