"""Measure the time and peak memory of `learn` and `eval` with --engine duckdb on Parquet files.

DATA is a directory whose large.py defines the table generator `loans(rows, seed)`.
"""

import argparse
import json
import runpy
import tempfile
from pathlib import Path

import pyarrow.parquet
from timing import measure_inducer_command

BATCH_ROW_COUNT = 1_000_000
LEARNER_ARGUMENTS = [["rules"], ["c45"], ["id3", "--max-depth", 2], ["1r"], ["bayes"]]


def write_loans_parquet(generate_loans, batch_count, path):
    """Write `batch_count` batches of `BATCH_ROW_COUNT` generated rows to `path`."""
    schema = generate_loans(1, 0).to_arrow().schema
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for seed in range(batch_count):
            writer.write_table(
                generate_loans(BATCH_ROW_COUNT, seed).to_arrow(),
                row_group_size=BATCH_ROW_COUNT // 8,
            )


def measure_duckdb_command(*arguments):
    """Return `measure_inducer_command` of `arguments` with the DuckDB engine."""
    return measure_inducer_command(*arguments, "--engine", "duckdb")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--millions", type=int, nargs="+", default=[5, 50])
    arguments = parser.parse_args()
    generate_loans = runpy.run_path(str(arguments.data / "large.py"))["loans"]
    with tempfile.TemporaryDirectory() as directory:
        table_path = Path(directory, "loans.parquet")
        for batch_count in arguments.millions:
            write_loans_parquet(generate_loans, batch_count, table_path)
            for learner, *options in LEARNER_ARGUMENTS:
                model_path = Path(directory, "m.model" if learner == "bayes" else "m.rules")
                learn_usage, _ = measure_duckdb_command(
                    "learn", table_path, "--learner", learner, *options, "-o", model_path, "--force"
                )
                line = f"{batch_count:3}M rows  {learner:6} learn {learn_usage}"
                if learner != "bayes":
                    eval_usage, stdout = measure_duckdb_command(
                        "eval", model_path, table_path, "--json"
                    )
                    evaluation = json.loads(stdout)
                    rule_count = len(evaluation["rules"])
                    line += f"  eval {eval_usage}  {evaluation['accuracy']:.2%}, {rule_count} rules"
                print(line, flush=True)


if __name__ == "__main__":
    main()
