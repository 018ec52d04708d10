"""Time queries and REPL start-up on a generated knowledge base of 1,000 rules in 20 layers."""

import logging
import os
import random
import statistics
import tempfile
from functools import partial
from pathlib import Path

import pexpect
from timing import BASELINE_IMPORT, INDUCER_EXECUTABLE, time_baseline_import, time_call

import inducer
from inducer.analysis.explanations.questions import select_most_informative_unknown_input

LAYER_COUNT = 20
RULES_PER_LAYER = 50
NUMERIC_ATTRIBUTES = [f"n{index}" for index in range(20)]
CATEGORICAL_ATTRIBUTES = [f"c{index}" for index in range(20)]
CATEGORIES = "abcd"


def write_knowledge_base(directory, rng, layer_count=LAYER_COUNT):
    """Write one rule file per layer and a root file that uses them all; return the root's path.

    Each rule reads the previous layer's conclusion and two or three of the 40 inputs.
    """

    def generate_predicate():
        if rng.random() < 0.5:
            attribute = rng.choice(NUMERIC_ATTRIBUTES)
            return f"{attribute} {rng.choice(['<=', '>'])} {rng.randrange(10, 90)}"
        return f"{rng.choice(CATEGORICAL_ATTRIBUTES)} = {rng.choice(CATEGORIES)}"

    for layer in range(layer_count):
        lines = [
            f"attribute {name}: {{{', '.join(CATEGORIES)}}}" for name in CATEGORICAL_ATTRIBUTES
        ]
        for _ in range(RULES_PER_LAYER - 1):
            # The first layer draws a value too, so that the seeded rules stay the same.
            layer_predicate = f"layer{layer - 1} = {rng.choice(CATEGORIES)}"
            predicates = [layer_predicate] if layer else []
            predicates += [generate_predicate() for _ in range(rng.choice([2, 3]))]
            condition = " and ".join(predicates)
            lines.append(f"if {condition} then layer{layer} = {rng.choice(CATEGORIES)}")
        lines.append(f"otherwise layer{layer} = a")
        (directory / f"{layer}.rules").write_text("\n".join(lines))
    root_path = directory / "base.rules"
    use_statements = (f'use "{layer}.rules" as m{layer}' for layer in range(layer_count))
    root_path.write_text("\n".join(use_statements))
    return root_path


def time_repl_until(expected_text, *paths):
    """Start the REPL on `paths` five times; return the minimum seconds until `expected_text`."""

    def start_repl():
        environment = {**os.environ, "INDUCER_HISTORY": os.devnull, "PROMPT_TOOLKIT_NO_CPR": "1"}
        process = pexpect.spawn(INDUCER_EXECUTABLE, ["repl", *map(str, paths)], env=environment)
        process.expect_exact(expected_text)
        return process

    runs = [time_call(start_repl) for _ in range(5)]
    for _, process in runs:
        process.close(force=True)
    return min(seconds for seconds, _ in runs)


def generate_row(rng):
    """Return a random value for each of the 40 inputs, by name."""
    numbers = {name: rng.randrange(100) for name in NUMERIC_ATTRIBUTES}
    return numbers | {name: rng.choice(CATEGORIES) for name in CATEGORICAL_ATTRIBUTES}


def drop_random_inputs(row, drop_count):
    """Return `row` without `drop_count` inputs, chosen with a seed taken from `row`."""
    return dict(random.Random(row["n0"]).sample(list(row.items()), len(row) - drop_count))


def benchmark_knowledge_base(directory):
    """Print the query and REPL times for a knowledge base generated in `directory`."""
    rng = random.Random(0)
    root_path = write_knowledge_base(directory, rng)
    model = inducer.load(root_path)
    rows = [generate_row(rng) for _ in range(200)]
    baseline_seconds = time_baseline_import()
    print(f"{BASELINE_IMPORT:34}{baseline_seconds * 1000:9.1f} ms")

    def benchmark_query(title, run_query, row_count=10):
        run_query(rows[-1])  # warm-up
        durations = [time_call(partial(run_query, row))[0] for row in rows[:row_count]]
        median_seconds = statistics.median(durations)
        baseline_fraction = f"1/{baseline_seconds / median_seconds:<6.1f}"
        print(
            f"{title:34}{median_seconds * 1000:9.2f} ms  {baseline_fraction} "
            f"maximum {max(durations) * 1000:.1f} ms"
        )

    def find_other_class(row):
        return next(value for value in CATEGORIES if value != model.ask(row).value)

    benchmark_query("full query", model.ask, len(rows))
    for unknown_count in (1, 5, 20, 40):
        benchmark_query(
            f"{unknown_count} of 40 inputs unknown",
            lambda row, drop_count=unknown_count: model.ask(drop_random_inputs(row, drop_count)),
        )
    benchmark_query("why", lambda row: model.ask(row).explanation)
    benchmark_query("why not", lambda row: inducer.why_not(model, find_other_class(row), row))
    benchmark_query("how", lambda row: inducer.how_to_get(model, find_other_class(row), row))
    benchmark_query("when", lambda row: inducer.when(model, find_other_class(row)), 3)
    benchmark_query(
        "consult's first question", lambda _: select_most_informative_unknown_input(model, {}), 3
    )
    for title, seconds in (
        ("REPL prompt", time_repl_until(">")),
        ("REPL prompt, with knowledge base", time_repl_until(">", root_path)),
        ("knowledge base loaded", time_repl_until("Loaded", root_path)),
    ):
        print(f"{title:34}{seconds * 1000:9.1f} ms  {seconds / baseline_seconds:.1f} times")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmark_knowledge_base(Path(temporary_directory))
