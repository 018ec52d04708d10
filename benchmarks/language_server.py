"""Measure the language server's latency after a one-line edit. Requires the extra `lsp`.

DIRECTORY contains loans.csv, whose last column is the class.
"""

import argparse
import logging
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import polars as pl
from timing import time_baseline_import

import inducer

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.lsp_client import LspClient

VERSION_COUNT = 15


def format_first_rules(model, rule_count):
    """Return the text of `model` with only its first `rule_count` conditional rules."""
    program = model._program
    rules = [rule for rule in model.rules if rule.condition]
    assert len(rules) >= rule_count
    dropped_ids = {id(rule) for rule in rules[rule_count:]}
    truncated_program = program.with_statements(
        statement for statement in program.rule_file.statements if id(statement) not in dropped_ids
    )
    return str(inducer.RuleModel(truncated_program.with_current_fingerprint()))


def generate_edited_versions(rule_text):
    """Return `VERSION_COUNT` copies of `rule_text` that differ in the first compared number."""
    return [
        re.sub(r"(?<=[<>=] )\d[\d.]*", str(number), rule_text, count=1)
        for number in range(VERSION_COUNT)
    ]


def measure_edit_latency(client, file_name, versions, wait_for_response, delay_seconds):
    """Send each of `versions`; return the median and maximum seconds until the response.

    Waiting `delay_seconds` before an edit makes it arrive while `check` is running.
    """
    client.set_text(file_name, versions[0])
    wait_for_response(file_name)
    latencies = []
    for text in versions[1:]:
        time.sleep(delay_seconds)
        start_time = time.perf_counter()
        client.set_text(file_name, text)
        wait_for_response(file_name)
        latencies.append(time.perf_counter() - start_time)
    return statistics.median(latencies), max(latencies)


def benchmark_edits(loans, directory):
    """Print the edit latencies for rules learned from `loans`, with `directory` as workspace."""
    loans.write_csv(directory / "loans.csv")
    model = inducer.learn(loans[:3000], learner="id3")
    long_text = format_first_rules(model, 200)
    short_text = f"# table: loans.csv\n{format_first_rules(model, 30)}"
    (directory / "short.rules").write_text(short_text)
    baseline_seconds = time_baseline_import()
    condition_count = inducer.parse(long_text).condition_count
    print(
        f"the baseline import takes {baseline_seconds:.3f} s; "
        f"the 200 rules have {condition_count:,} conditions"
    )
    versions_with_errors = [
        text + "if age >\n" if index % 2 else text
        for index, text in enumerate(generate_edited_versions(long_text))
    ]
    with LspClient(directory) as client:
        scenarios = {
            "diagnostics, 200 rules": (
                "long.rules",
                versions_with_errors,
                client.wait_for_diagnostics,
            ),
            "the same, a line added on top": (
                "long.rules",
                ["#\n" * line_count + long_text for line_count in range(VERSION_COUNT)],
                client.wait_for_diagnostics,
            ),
            "metrics, 30 rules, 100,000 rows": (
                "short.rules",
                generate_edited_versions(short_text),
                client.request_inlay_hints,
            ),
        }
        for title, (file_name, versions, wait_for_response) in scenarios.items():
            for delay_seconds in (0.1, 0.5):
                median_seconds, max_seconds = measure_edit_latency(
                    client, file_name, versions, wait_for_response, delay_seconds
                )
                print(
                    f"{title:32} every {delay_seconds} s: {median_seconds:.3f} s, "
                    f"{median_seconds / baseline_seconds:.2f} of the baseline; "
                    f"maximum {max_seconds / baseline_seconds:.2f}"
                )
            client.close_document(file_name)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    logging.disable()
    loans = pl.read_csv(parser.parse_args().directory / "loans.csv", n_rows=100_000)
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmark_edits(loans, Path(temporary_directory))


if __name__ == "__main__":
    main()
