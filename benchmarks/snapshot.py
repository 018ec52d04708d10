"""Record the command line's output, to show that a refactoring changes no behaviour.

Usage: snapshot.py OUTPUT_DIRECTORY [TABLE...]

Run it once with each of two checkouts on PYTHONPATH, then compare the directories with `diff -r`.
`data/` holds learned files, predictions and JSON; `exports/` holds exports and their imports;
`text/` holds the output that people read. Each TABLE adds its learned files and predictions.
"""

import io
import logging
import os
import runpy
import shutil
import sys
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

PROJECT_DIRECTORY = Path(__file__).resolve().parents[1]
RULE_LEARNERS = ("rules", "c45", "id3", "1r")
OTHER_LEARNERS = ("bayes", "knn", "kmeans", "hierarchy")
DIALECTS = ("duckdb", "postgres", "sqlite", "spark", "mysql", "tsql", "bigquery", "snowflake")
TARGETS = {
    "examples/tenis.csv": "JugarTenis",
    "examples/credit.csv": "Status",
    "examples/clientes.csv": None,
    "examples/pesos.csv": None,
    "examples/flights.csv": None,
}
CREDIT_OPTIONS = (
    "--max-rules 5 --max-conditions 2",
    "--plain",
    "--budget 5%",
    "--balance --holdout 0.3",
    "--rises-with Amount --falls-with Income",
    "--mimic credit-bayes.model",
    "--engine duckdb",
    "--learner id3 --engine duckdb --max-depth 3",
    "--learner bayes --engine duckdb",
    "--learner c45 --group --criterion gini",
    "--learner c45 --prune reduced-error",
    "--learner id3 --max-depth 4 --prune conditions",
    "--learner bayes --m-estimate auto",
    "--learner knn -k auto --votes weighted --distance manhattan",
    "--learner kmeans -k auto",
    "--learner hierarchy --linkage divisive --sample 200 -k 3",
)


class SnapshotRecorder:
    """Runs commands in this process and writes their output under `output_directory`."""

    def __init__(self, output_directory):
        self.output_directory = output_directory

    def record_command(self, category, *arguments, stdin=""):
        """Run a command; save stdout under `category`, and stderr and its status under text/."""
        stdout, stderr, status = io.StringIO(), io.StringIO(), None
        with (
            patch.object(sys, "argv", ["inducer", *arguments]),
            patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode()))),
            redirect_stdout(stdout),
            redirect_stderr(stderr),
        ):
            try:
                runpy.run_module("inducer", run_name="__main__")
            except SystemExit as exit_request:
                status = exit_request.code or 0
        logging.getLogger("inducer").handlers.clear()
        messages = [line for line in stderr.getvalue().splitlines() if "compiling" not in line]
        name = "_".join(arguments).replace("/", "_")
        self.write_file(category, f"{name}.out", stdout.getvalue().encode())
        self.write_file("text", f"{name}.err", "\n".join([f"status {status}", *messages]).encode())
        return stdout.getvalue()

    def record_report(self, *arguments):
        """Run a command twice: for its text and for its JSON."""
        self.record_command("text", *arguments)
        self.record_command("data", *arguments, "--json")

    def record_saved_file(self, category, file_name, *arguments):
        """Run a command that saves `file_name`, and copy that file under `category`."""
        self.record_command("text", *arguments, "-o", file_name)
        with suppress(FileNotFoundError):  # the command's error is recorded already
            self.write_file(category, file_name, Path(file_name).read_bytes())

    def write_file(self, category, name, content):
        path = self.output_directory / category / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def record_learners(recorder, table, target=None):
    """Record the model, predictions and evaluation of every learner on `table`."""
    target_option = ["--target", target] if target else []
    for learner in (*RULE_LEARNERS, *OTHER_LEARNERS):
        extension = "rules" if learner in RULE_LEARNERS else "model"
        model = f"{Path(table).stem}-{learner}.{extension}"
        recorder.record_saved_file(
            "data", model, "learn", table, "--learner", learner, *target_option
        )
        recorder.record_command("data", "predict", model, table)
        recorder.record_command("text", "show", model)
        recorder.record_report("eval", model, table)
    recorder.record_report("describe", table)


def record_learning_options(recorder):
    """Record learned files under options other than the defaults, traces and comparisons."""
    learn_credit = ["learn", "examples/credit.csv", "--target", "Status"]
    for index, options in enumerate(CREDIT_OPTIONS):
        gives_rules = not any(f"--learner {learner}" in options for learner in OTHER_LEARNERS)
        model = f"options-{index}.{'rules' if gives_rules else 'model'}"
        recorder.record_saved_file("data", model, *learn_credit, *options.split())
    recorder.record_command("text", *learn_credit, "--tradeoff")
    for learner in (*RULE_LEARNERS[1:], *OTHER_LEARNERS):
        for table in ("examples/tenis.csv", "examples/clientes.csv"):
            recorder.record_command("text", "learn", table, "--learner", learner, "--steps")
    recorder.record_report("compare", "examples/credit.csv", "--target", "Status", "--folds", "3")
    recorder.record_report("compare", "examples/tenis.csv", "--folds", "2", "--curve")


def record_analyses(recorder):
    """Record checks, differences, pruning, monitoring and explanations."""
    model, table = "options-0.rules", "examples/credit.csv"
    recorder.record_report("check", model, "examples/credit-rescaled.csv")
    recorder.record_report("diff", model, "options-2.rules", table)
    recorder.record_report("diff", "tenis-id3.rules", "tenis-1r.rules")
    recorder.record_report("prune", "credit-rules.rules", table)
    recorder.record_report("prune", "tenis-id3.rules")
    recorder.record_report("eval", model, table, "--by", "Home")
    recorder.record_report("eval", model, table, "--engine", "duckdb")
    recorder.record_report("eval", model, "examples/credit-new.csv", "--by", "Job")
    recorder.record_command("data", "predict", model, table, "--reasons", "2")
    recorder.record_saved_file("text", "report.html", "report", model, table)
    for queried_model in (model, "credit-bayes.model", "credit-knn.model", "kb/loans/loans.rules"):
        recorder.record_report("ask", queried_model, "Records=no")
        query = ["ask", queried_model, "--table", table, "--row", "3"]
        for question in ([], ["--why-not", "good"], ["--how", "good"], ["--when", "bad"]):
            recorder.record_report(*query, *question)
    for script in ("kb/tenis/build.repl", "kb/loans/build.repl", "examples/bayes.repl"):
        recorder.record_command("text", "repl", script)


def record_exports(recorder, model):
    """Record `model` in every export format and dialect, and the import of each SQL export."""
    for export_format in ("python", "pmml"):
        recorder.record_command("exports", "export", model, "--to", export_format)
    for dialect in DIALECTS:
        sql = recorder.record_command(
            "exports", "export", model, "--to", "sql", "--dialect", dialect
        )
        sql_path = Path(f"{Path(model).stem}-{dialect}.sql")
        sql_path.write_text(sql, encoding="utf-8")
        recorder.record_command("exports", "import", str(sql_path), "--dialect", dialect)


def main(output_directory, extra_tables):
    recorder = SnapshotRecorder(output_directory)
    for directory in ("examples", "kb", "tests/formats"):
        shutil.copytree(PROJECT_DIRECTORY / directory, Path(directory).name)
    for table, target in TARGETS.items():
        record_learners(recorder, table, target)
    for table_path in extra_tables:
        record_learners(recorder, shutil.copy(table_path, table_path.name))
    record_learning_options(recorder)
    record_analyses(recorder)
    for path in sorted([*Path().glob("kb/**/*.rules"), *Path().glob("formats/*.rules")]):
        recorder.record_report("check", str(path))
        record_exports(recorder, str(path))
    for model in ("credit-rules.rules", "flights-rules.rules", "tenis-id3.rules"):
        record_exports(recorder, model)


if __name__ == "__main__":
    output_path, *table_paths = (Path(argument).resolve() for argument in sys.argv[1:])
    with TemporaryDirectory() as working_directory:
        os.chdir(working_directory)
        main(output_path, table_paths)
