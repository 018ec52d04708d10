"""Measure the time and memory to read a CSV table, as plain CSV and as Spanish Excel saves it.

Usage: reading.py CSV
"""

import logging
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import polars as pl
from timing import time_call

import inducer

MAX_ROW_COUNT = 1_000_000
# Prints the growth of the peak resident memory in megabytes during one `read_table` call.
# numpy and polars are imported first, because inducer would import them lazily inside the call.
PEAK_MEMORY_SCRIPT = """
import re, sys, numpy, polars, inducer
def read_peak_kilobytes():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
read_table = inducer.read_table
initial_kilobytes = read_peak_kilobytes()
read_table(sys.argv[1])
print((read_peak_kilobytes() - initial_kilobytes) // 1024)
"""


def to_spanish_excel_csv(table):
    """Return cp1252 CSV with semicolons, decimal commas, CRLF and an 'ñ' in every string."""
    accented_table = table.with_columns(pl.col(pl.String) + "ñ")
    text = accented_table.write_csv(separator=";", decimal_comma=True, line_terminator="\r\n")
    return text.encode("cp1252")


def benchmark_reading(source_path, directory):
    """Print the time and memory to read copies of `source_path`, written to `directory`."""
    table = pl.read_csv(source_path)
    clean_path = directory / "clean.csv"
    spanish_path = directory / "spanish.csv"
    for row_count in (MAX_ROW_COUNT // 10, MAX_ROW_COUNT):
        table.head(row_count).write_csv(clean_path)
        spanish_path.write_bytes(to_spanish_excel_csv(table.head(row_count)))
        baseline_seconds, _ = time_call(partial(pl.read_csv, clean_path), 7)
        print(f"{row_count:,} rows: polars.read_csv on the clean file {baseline_seconds:.3f} s")
        for path in (clean_path, spanish_path):
            seconds, _ = time_call(partial(inducer.read_table, path), 7)
            command = [sys.executable, "-c", PEAK_MEMORY_SCRIPT, path]
            megabytes = subprocess.check_output(command, text=True).strip()
            ratio = seconds / baseline_seconds
            print(f"  {path.stem:8}{seconds:6.3f} s {ratio:5.1f} times {megabytes:>5} MB")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmark_reading(sys.argv[1], Path(temporary_directory))
