"""Time `load`, `check` and `prune` on long rule files, in new processes, excluding imports.

Usage: long_rules.py [SOURCE_DIRECTORY]

With the SOURCE_DIRECTORY of an earlier release, also time that release's `load` on the same files.
"""

import logging
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from sweep_inputs import generate_rule_list, generate_table

import inducer

# The call on the small model triggers the lazy imports before the timer starts.
_TIMING_SCRIPT = """
import sys, time, inducer
function_name, path = sys.argv[1:]
function = getattr(inducer, function_name)
small_model = inducer.parse("if x > 1 then y = a\\notherwise y = b")
argument = path if function is inducer.load else function(small_model) and inducer.load(path)
start_time = time.perf_counter()
function(argument)
print(time.perf_counter() - start_time)
"""


def time_in_subprocess(function_name, path, source_directory=None, repeat_count=3):
    """Return the minimum seconds of `inducer.<function_name>` on the rule file at `path`."""
    environment = os.environ | ({"PYTHONPATH": source_directory} if source_directory else {})
    command = [sys.executable, "-P", "-c", _TIMING_SCRIPT, function_name, path]
    return min(
        float(subprocess.check_output(command, env=environment)) for _ in range(repeat_count)
    )


def benchmark_load(path, earlier_source_directory):
    """Print the times to load a long decision list and a large tree, written to `path`."""
    tree_model = inducer.learn(generate_table(12_000, noise_fraction=0.6), learner="id3")
    for name, text in (("list", generate_rule_list(7500, 20)), ("tree", str(tree_model))):
        path.write_text(text)
        seconds = time_in_subprocess("load", path)
        condition_count = inducer.load(path).condition_count
        line = f"load, a {name} of {condition_count:,} conditions {seconds:6.2f} s"
        if earlier_source_directory:
            earlier_seconds = time_in_subprocess("load", path, earlier_source_directory)
            speedup = earlier_seconds / seconds
            line += f"; earlier {earlier_seconds:.2f} s; {speedup:.1f} times as fast"
        print(line, flush=True)


def benchmark_check_and_prune(path):
    """Print the times to check and prune long lists and disjunctions, written to `path`."""
    rule_texts = {f"{count:,} rules": generate_rule_list(count, 20) for count in (500, 5000)}
    for term_count in (200, 2000):
        disjunction = " or ".join(f"x = v{index}" for index in range(term_count))
        rule_texts[f"{term_count:,} or-terms"] = f"if {disjunction} then y = a\notherwise y = b"
    for name, text in rule_texts.items():
        path.write_text(text)
        timings = (
            f"{function_name} {time_in_subprocess(function_name, path, repeat_count=2):6.2f} s"
            for function_name in ("check", "prune")
        )
        print(f"{name:16}{'  '.join(timings)}", flush=True)


def print_high_cardinality_file_sizes():
    """Print the size of ID3's rules for tables with a column of 50,000 categories."""
    for row_count in (10_000, 100_000):
        model = inducer.learn(generate_table(row_count, category_count=50_000), learner="id3")
        print(f"id3 on {row_count:,} rows with 50,000 categories: {len(str(model)) / 1e6:.1f} MB")


def main():
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "long.rules")
        benchmark_load(path, sys.argv[1] if len(sys.argv) > 1 else None)
        benchmark_check_and_prune(path)
    print_high_cardinality_file_sizes()


if __name__ == "__main__":
    main()
