"""Time the `check` and `diff` commands, relative to importing numpy, polars and lark.

Usage: check_and_diff.py [DIRECTORY]

With a DIRECTORY of ARFF tables, also test that the default learner's rules pass `check` and `fmt`.
"""

import logging
import random
import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from knowledge_base import RULES_PER_LAYER, write_knowledge_base
from timing import BASELINE_IMPORT, INDUCER_EXECUTABLE, time_baseline_import, time_call

import inducer

NUMERIC_ATTRIBUTES = [f"n{index}" for index in range(10)]
CATEGORICAL_ATTRIBUTES = [f"c{index}" for index in range(10)]
CATEGORIES = "abcd"


def generate_rules(rule_count, rng):
    """Return the lines of a decision list with 3 to 5 predicates per rule, on 20 attributes."""

    def generate_predicate(attribute):
        if attribute in NUMERIC_ATTRIBUTES:
            return f"{attribute} {rng.choice(['<=', '>'])} {rng.randrange(10, 90)}"
        return f"{attribute} = {rng.choice(CATEGORIES)}"

    rules = []
    for _ in range(rule_count):
        attributes = rng.sample(NUMERIC_ATTRIBUTES + CATEGORICAL_ATTRIBUTES, rng.randint(3, 5))
        condition = " and ".join(map(generate_predicate, attributes))
        rules.append(f"if {condition} then y = k{rng.randrange(3)}")
    return rules


def reverse_predicates(rule):
    """Return the text of `rule` with the predicates of its conjunction in reverse order."""
    condition, _, conclusion = rule.removeprefix("if ").partition(" then ")
    return f"if {' and '.join(reversed(condition.split(' and ')))} then {conclusion}"


def write_rule_files(directory, rule_count):
    """Write a decision list, an edited and an equivalent copy of it, and a knowledge base."""
    rng = random.Random(0)
    rules = generate_rules(rule_count, rng)
    edited_rules = rules.copy()
    edited_rules[rule_count // 2] = generate_rules(1, rng)[0]
    reordered_rules = [reverse_predicates(rule) for rule in rules]
    for name, lines in (("old", rules), ("edited", edited_rules), ("reordered", reordered_rules)):
        (directory / f"{name}.rules").write_text("\n".join([*lines, "otherwise y = k0"]))
    layer_directory = directory / f"layers{rule_count}"
    layer_directory.mkdir()
    base_path = write_knowledge_base(layer_directory, rng, rule_count // RULES_PER_LAYER)
    (directory / "base.rules").write_text(f'use "{base_path}" as all')


def benchmark_commands(directory):
    """Print the times of `check` and `diff` on rule files generated in `directory`."""
    baseline_seconds = time_baseline_import()
    print(f"{BASELINE_IMPORT:34}{baseline_seconds:6.2f} s")
    for rule_count, max_ratio in ((100, 6), (1000, 75)):
        write_rule_files(directory, rule_count)
        for command in ("check old", "check base", "diff old edited", "diff old reordered"):
            subcommand, *file_stems = command.split()
            paths = [directory / f"{stem}.rules" for stem in file_stems]
            argv = [INDUCER_EXECUTABLE, subcommand, *paths]
            seconds, process = time_call(
                partial(subprocess.run, argv, capture_output=True), 1 + 300 // rule_count
            )
            assert process.returncode < 2 and b"Traceback" not in process.stderr, process.stderr
            inconclusive_count = len(re.findall(rb"settle|could not determine", process.stdout))
            title = f"{command}, {rule_count:,} rules"
            ratio = f"{seconds / baseline_seconds:6.1f} times, limit {max_ratio}"
            print(f"{title:34}{seconds:6.2f} s {ratio}; {inconclusive_count} inconclusive")


def check_learned_rules(table_paths):
    """Print the tables whose learned rules have `check` findings or are changed by `fmt`."""
    pass_count = 0
    for path in table_paths:
        rule_text = str(inducer.learn(path))
        check_result = inducer.check(inducer.parse(rule_text), path)
        if check_result.findings or inducer.fmt(rule_text) != rule_text:
            print(path.stem, check_result)
        else:
            pass_count += 1
    print(f"{pass_count} of {len(table_paths)} learned files pass check and fmt --check")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmark_commands(Path(temporary_directory))
    if len(sys.argv) > 1:
        check_learned_rules(sorted(Path(sys.argv[1]).glob("*.arff")))
