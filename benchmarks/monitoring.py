"""Measure the AUC cost of monotonic constraints, `check`'s false alarms, and the time of `--by`.

DIRECTORY contains loans.csv and flights.csv, each with the class last.
"""

import argparse
import logging
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from timing import EXAMPLES_DIRECTORY, INDUCER_EXECUTABLE, time_call, time_command

import inducer
from inducer.analysis.verification.table_checks import check_rules_on_table
from inducer.data.loading import open_table

CREDIT_CSV = EXAMPLES_DIRECTORY / "credit.csv"
MONOTONIC_CONSTRAINTS = {
    "falls_with": "Income,Seniority,Assets",
    "rises_with": "Amount,Debt,Expenses",
}
SEED_COUNT = 5
SAMPLE_COUNT = 200
SAMPLES_PER_MODEL = 20
# Pairs of a training row count and a sample row count.
ROW_COUNTS = ((500, 500), (3000, 100), (3000, 1000), (3000, 20_000), (50_000, 5000))


def compute_mean_auc_percent(**learn_options):
    """Return the cross-validated AUC on the credit table, averaged over `SEED_COUNT` seeds."""
    comparisons = (
        inducer.compare(CREDIT_CSV, learners="rules", seed=seed, **learn_options)
        for seed in range(SEED_COUNT)
    )
    return 100 * np.mean([comparison.scores[0].auc for comparison in comparisons])


def benchmark_monotonic_constraints():
    """Print the AUC on the credit table without and with `MONOTONIC_CONSTRAINTS`."""
    unconstrained_auc = compute_mean_auc_percent()
    constrained_auc = compute_mean_auc_percent(**MONOTONIC_CONSTRAINTS)
    print(
        f"credit, AUC by {SEED_COUNT} x 10 folds: "
        f"{unconstrained_auc:.2f} unconstrained, {constrained_auc:.2f} monotonic"
    )


def find_alarm_codes(model, table):
    """Return the monitoring codes that `check` reports on `table`, skipping its static analysis."""
    findings = check_rules_on_table(model._decision_graph, open_table(table), [model.target], None)
    return {finding.code for finding in findings} & {"drift", "worse-than-counts"}


def measure_alarm_rates(table_name, population, rescaled_column, learners=("rules", "c45")):
    """Print the fraction of holdout samples of `population` on which `check` raises an alarm.

    The false alarm rate is on unchanged samples. The detection rate is that of `drift` after
    dividing `rescaled_column` by 1,000.
    """
    for train_size, sample_size in ROW_COUNTS:
        if (
            2 * train_size > population.height + 2000
            or sample_size > population.height - train_size
        ):
            continue
        for learner in learners:
            false_alarm_count = detection_count = 0
            for seed in range(SAMPLE_COUNT):
                # Retrain periodically, because all samples of one model share its sampling error.
                if seed % SAMPLES_PER_MODEL == 0:
                    shuffled_table = population.sample(fraction=1, shuffle=True, seed=seed)
                    model = inducer.learn(shuffled_table[:train_size], learner=learner)
                    holdout_table = shuffled_table[train_size:]
                sample = holdout_table.sample(sample_size, seed=seed)
                false_alarm_count += bool(find_alarm_codes(model, sample))
                rescaled_sample = sample.with_columns(pl.col(rescaled_column) / 1000)
                detection_count += "drift" in find_alarm_codes(model, rescaled_sample)
            sizes = f"{train_size:,} rows, then {sample_size:,}"
            rates = f"{false_alarm_count / SAMPLE_COUNT:6.1%}{detection_count / SAMPLE_COUNT:8.1%}"
            print(f"{table_name:8}{learner:6}{sizes:26}{rates}")


def benchmark_grouped_evaluation(loans):
    """Time evaluation and drift with and without `--by`, relative to an ungrouped evaluation."""
    epoch_days = np.random.default_rng(0).integers(19_000, 20_000, loans.height)
    loans = loans.insert_column(0, pl.Series("applied", epoch_days, pl.Int32).cast(pl.Date))
    model = inducer.learn(loans, ignore="applied")
    unlabeled_loans = loans.drop("risk")
    jobs = {
        "eval": (inducer.evaluate, loans, None),
        "eval --by a category": (inducer.evaluate, loans, "car"),
        "eval --by a number": (inducer.evaluate, loans, "age"),
        "eval --by a date": (inducer.evaluate, loans, "applied"),
        "drift": (inducer.spread, unlabeled_loans, None),
        "drift --by a date": (inducer.spread, unlabeled_loans, "applied"),
    }

    def run_in_python(function, table, group_column):
        return str(function(model, table, by=group_column))

    with tempfile.TemporaryDirectory() as directory:
        rules_path = Path(directory, "loans.rules")
        table_path = Path(directory, "loans.csv")
        model.save(rules_path)
        baseline_durations = None
        for title, (function, table, group_column) in jobs.items():
            table.write_csv(table_path)
            command = [INDUCER_EXECUTABLE, "eval", rules_path, table_path]
            if group_column:
                command += ["--by", group_column]
            durations = [
                time_call(partial(run_in_python, function, table, group_column), 15)[0],
                time_command(*command),
                time_command(*command, "--engine", "duckdb", repeat_count=3),
            ]
            if baseline_durations is None:
                baseline_durations = durations
            cells = (
                f"{seconds:8.3f} s {seconds / baseline_seconds:4.2f}x"
                for seconds, baseline_seconds in zip(durations, baseline_durations, strict=True)
            )
            print(f"{title:22}", *cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--only", choices=["constraints", "alarms", "times"])
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    loans = pl.read_csv(arguments.directory / "loans.csv")
    if arguments.only in (None, "constraints"):
        benchmark_monotonic_constraints()
    if arguments.only in (None, "alarms"):
        print("table   learner  learned from, tested on  false  rescaled")
        measure_alarm_rates("credit", pl.read_csv(CREDIT_CSV), "Income")
        measure_alarm_rates("loans", loans, "salary")
        flights = pl.read_csv(arguments.directory / "flights.csv")
        measure_alarm_rates("flights", flights, "dep_delay")
    if arguments.only in (None, "times"):
        print(f"{loans.height:,} rows{'':12}Python, a frame   command, CSV     and DuckDB")
        benchmark_grouped_evaluation(loans)


if __name__ == "__main__":
    main()
