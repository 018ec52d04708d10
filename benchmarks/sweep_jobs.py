"""The jobs that sweep.py times: every entry point of the Python API, the CLI and the REPL."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import peers
import polars as pl
from timing import time_call

import inducer

# Two pseudo-learners learn nothing: "generated" loads generated rules, and "table" has no model.
RULE_LEARNERS = ("rules", "c45", "id3", "1r", "generated")
CLUSTERERS = ("kmeans", "hierarchy")
SAMPLE_ROW_COUNT = 5000
GROUP_COLUMN = "a7"
HOLDOUT_CONDITION = "a2 > 0.75"


class Measurement(NamedTuple):
    """The time and memory of one job, and whether inducer rejected it with an error."""

    seconds: float = 0
    peak_megabytes: int = 0
    is_rejected: bool = False


class BenchmarkCase:
    """The inputs of the jobs for one table and one learner, which are built outside the timing."""

    def __init__(self, directory, learner):
        self.directory = Path(directory)
        self.learner = learner
        self.table_path = self.directory / "table.csv"
        self.query_path = self.directory / "tenth.csv" if learner == "knn" else self.table_path
        suffix = "rules" if learner in RULE_LEARNERS else "model"
        self.model_path = self.directory / f"{learner}.{suffix}"
        self.learn_options = {"learner": learner}
        if learner in CLUSTERERS:
            self.learn_options |= {"k": 5, "ignore": "y"}
        if learner == "hierarchy":
            self.learn_options["sample"] = SAMPLE_ROW_COUNT

    @cached_property
    def table(self):
        return inducer.read_table(self.table_path)

    @cached_property
    def query_table(self):
        row_count = pl.scan_csv(self.query_path).select(pl.len()).collect().item()
        return self.table.head(row_count)

    @cached_property
    def model(self):
        return inducer.load(self.model_path)

    @cached_property
    def facts(self):
        """The model's inputs in the first row."""
        return {name: self.table[name][0] for name in self.model.inputs}

    @cached_property
    def partial_facts(self):
        """Every second item of `facts`."""
        return dict(list(self.facts.items())[1::2])

    @cached_property
    def other_class(self):
        """A class other than the one predicted for `facts`, if there is one."""
        predicted = str(self.model.ask(self.facts).value)
        return next((label for label in self.model.classes if label != predicted), predicted)

    @cached_property
    def edited_model_path(self):
        """The path of a copy without the middle rule, or `model_path` if there are no rules."""
        if self.learner not in RULE_LEARNERS:
            return self.model_path
        header, *rules = re.split(r"(?m)^(?=r\d+: |if |otherwise )", self.model_path.read_text())
        kept_rules = [rule for number, rule in enumerate(rules, 1) if number != len(rules) // 2]
        path = self.model_path.with_stem("edited")
        path.write_text("".join([header, *kept_rules]))
        return path

    def ensure_export_file(self, file_format):
        """Export the model once and return the path; the file is empty if the export fails."""
        path = self.model_path.with_suffix(f".{file_format}")
        if not path.exists():
            content = b""
            table_name = "t" if file_format == "sql" else None
            with suppress(inducer.InducerError):
                content = inducer.export(self.model, file_format, table=table_name)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def prepare_inputs(self, job_name):
        """Compute the cached inputs of `job_name`, so that its time excludes them."""
        _ = self.table
        if job_name.startswith("import"):
            self.ensure_export_file(job_name.removeprefix("import "))
        if self.model_path.exists():
            _ = self.query_table, self.partial_facts, self.other_class, self.edited_model_path


def _learn_model(case):
    case.model = inducer.learn(case.table, **case.learn_options)


def _make_learn_job(**extra_options):
    return lambda case: inducer.learn(case.table, **case.learn_options, **extra_options)


def _fit_and_import_sklearn_tree(case):
    from sklearn.tree import DecisionTreeClassifier

    train_table = case.query_table.head(5000)
    features = train_table.select(pl.selectors.numeric())
    tree = DecisionTreeClassifier(max_leaf_nodes=500).fit(features, train_table["y"])
    inducer.from_sklearn(tree)


def _fit_estimator(case):
    from inducer import sklearn

    prefixes = {"rules": "Rule", "c45": "C45", "id3": "ID3", "1r": "OneRule", "bayes": "Bayes"}
    estimator_class = getattr(sklearn, f"{prefixes[case.learner]}Classifier")
    estimator_class().fit(case.table[:, :-1], case.table["y"])


TABLE_JOBS = {
    "read_table": lambda case: inducer.read_table(case.table_path),
    "describe": lambda case: str(inducer.describe(case.table_path)),
}
LEARNER_JOBS = {"learn": _learn_model, "save": lambda case: case.model.save(case.model_path)}
MODEL_JOBS = {
    "load": lambda case: inducer.load(case.model_path),
    "print": lambda case: str(case.model),
    "predict": lambda case: case.model.predict(case.query_table),
    "predict_proba": lambda case: case.model.predict_proba(case.query_table),
    "evaluate": lambda case: str(inducer.evaluate(case.model, case.query_table)),
    "evaluate by": lambda case: str(
        inducer.evaluate(case.model, case.query_table, by=GROUP_COLUMN)
    ),
    "evaluate later": lambda case: str(
        inducer.evaluate(case.model, case.query_table, holdout_where=HOLDOUT_CONDITION)
    ),
    "drift": lambda case: str(
        inducer.spread(case.model, case.query_table.drop("y"), by=GROUP_COLUMN)
    ),
    "ask": lambda case: str(case.model.ask(case.facts)),
    "ask, half known": lambda case: str(case.model.ask(case.partial_facts)),
    "why_not": lambda case: str(inducer.why_not(case.model, case.other_class, case.facts)),
    "how_to_get": lambda case: str(inducer.how_to_get(case.model, case.other_class, case.facts)),
    "when": lambda case: str(inducer.when(case.model, case.other_class, {})),
    "diff": lambda case: str(
        inducer.diff(case.model, inducer.load(case.edited_model_path), case.query_table)
    ),
    "draw": lambda case: inducer.draw(case.model, case.query_table).save(
        case.directory / "out.png"
    ),
    "report": lambda case: inducer.report(case.model, case.query_table).html,
    "report by": lambda case: (
        inducer.report(
            case.model, case.query_table, by=GROUP_COLUMN, holdout_where=HOLDOUT_CONDITION
        ).html
    ),
    "mimic": lambda case: inducer.learn(case.query_table, mimic=case.model),
    "watch": lambda case: next(inducer.watch(case.model_path, case.query_table)),
    "combine": lambda case: inducer.combine("", {"one": case.model}).predict(case.query_table),
}
RULE_JOBS = {
    "fmt": lambda case: inducer.fmt(case.model_path.read_text()),
    "check": lambda case: str(inducer.check(case.model, case.table)),
    "prune": lambda case: str(inducer.prune(case.model, case.table)),
    "prune, no table": lambda case: str(inducer.prune(case.model)),
    "recount": lambda case: case.model.recount(case.table),
    "rows_of": lambda case: inducer.rows_of(case.model, case.table, "otherwise"),
    "export sql": lambda case: inducer.export(case.model, "sql"),
    "export python": lambda case: inducer.export(case.model, "python"),
    "export mysql": lambda case: inducer.export(case.model, "sql", dialect="mysql", with_=["rule"]),
    "export xlsx": lambda case: inducer.export(case.model, "xlsx"),
    "export pmml": lambda case: inducer.export(case.model, "pmml"),
    "import sql": lambda case: inducer.import_rules(case.ensure_export_file("sql")),
    "import xlsx": lambda case: inducer.import_rules(case.ensure_export_file("xlsx")),
    "reasons": lambda case: inducer.predictions(case.model, case.table, reasons=3),
    "rule_table": lambda case: inducer.rule_table(case.model, case.table),
    "verify": lambda case: inducer.verify(case.model, case.table, "sql"),
}
CLASSIFIER_JOBS = {
    "compare": lambda case: inducer.compare(case.table, learners=case.learner, holdout=0.1),
    "estimator": _fit_estimator,
}
TREE_JOBS = {
    "prune_tree": lambda case: inducer.prune_tree(case.model, case.table),
    "learn, prune on": lambda case: inducer.learn(
        case.table, **case.learn_options, prune_on=case.directory / "tenth.csv"
    ),
    "learn, steps": _make_learn_job(steps=True),
    "learn, tradeoff": _make_learn_job(tradeoff=True),
}
DEFAULT_LEARNER_JOBS = {
    "learn, budget": _make_learn_job(budget=0.05),
    "learn, direction": _make_learn_job(rises_with="a0"),
    "learn, plain": _make_learn_job(plain=True),
    "learn, later": _make_learn_job(holdout_where=HOLDOUT_CONDITION),
    "recalibrate": lambda case: case.model.recount(case.table, recalibrate=True),
    "from_sklearn": _fit_and_import_sklearn_tree,
}
PYTHON_JOBS = TABLE_JOBS | LEARNER_JOBS | MODEL_JOBS | RULE_JOBS | CLASSIFIER_JOBS
PYTHON_JOBS |= TREE_JOBS | DEFAULT_LEARNER_JOBS

COMMANDS = {
    "describe": "describe {table}",
    "learn": "learn {table} {options} -o {directory}/new{suffix} --force",
    "print": "show {model}",
    "predict": "predict {model} {queries}",
    "evaluate": "eval {model} {queries}",
    "ask": "ask {model} --table {directory}/tenth.csv --row 1",
    "diff": "diff {model} {edited} {queries}",
    "draw": "show {model} {queries} -o {directory}/out.png --force",
    "report": "report {model} {queries} -o {directory}/out.html --force",
    "fmt": "fmt {model} --check",
    "check": "check {model} {table}",
    "prune": "prune {model} {table}",
    "export sql": "export {model} --to sql",
    "compare": "compare {table} --learners {learner} --holdout 0.1",
    "evaluate by": f"eval {{model}} {{queries}} --by {GROUP_COLUMN}",
    "reasons": "predict {model} {table} --reasons 3",
    "export xlsx": "export {model} --to xlsx -o {directory}/out.xlsx --force",
    "export pmml": "export {model} --to pmml",
    "import sql": "import {directory}/{learner}.sql",
    "import xlsx": "import {directory}/{learner}.xlsx",
    "learn, budget": "learn {table} --budget 5%",
    "learn, direction": "learn {table} --rises-with a0",
    "learn, prune on": "learn {table} {options} --prune-on {directory}/tenth.csv",
}
REPL_SCRIPTS = {
    "repl": "load {model} {queries}\nask --row 1\nwhy\nfacts --derived\neval\n",
    "repl, editing": "load {model} {queries}\nnew_rule: if a0 > 0.99 then y = c1\n"
    "move new_rule before 1\neval\nundo\ndrop new_rule\nrules\n",
}


def list_job_names(learner):
    """Return the names of the jobs that apply to `learner`, each after its prerequisites."""
    if learner == "table":
        return list(TABLE_JOBS)
    is_learned = learner != "generated"
    job_names = list(LEARNER_JOBS) if is_learned else []
    if learner in ("c45", "id3"):
        job_names += TREE_JOBS
    if learner == "rules":
        job_names += DEFAULT_LEARNER_JOBS
    job_names += MODEL_JOBS
    if learner in RULE_LEARNERS:
        job_names += RULE_JOBS
    if is_learned and learner not in CLUSTERERS:
        job_names.append("compare")
        if learner != "knn":
            job_names.append("estimator")
    return job_names


def list_repl_script_names(learner):
    """Return the keys of `REPL_SCRIPTS` that apply to `learner`."""
    if learner == "table":
        return []
    return list(REPL_SCRIPTS) if learner in RULE_LEARNERS else ["repl"]


def parse_peak_megabytes(status_text):
    """Return the peak resident memory in the text of /proc/self/status, or 0 if it is absent."""
    kilobytes = (status_text.partition("VmHWM:")[2] or "0").split()[0]
    return int(kilobytes) >> 10


class JobTimeout(BaseException):
    """Raised by the SIGALRM handler to interrupt a job."""


def _raise_timeout(*_):
    raise JobTimeout


def measure_python_job(case, job_name, timeout_seconds):
    """Run `job_name` in this process; the memory in the result is the growth of the peak."""
    case.prepare_inputs(job_name)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak resident memory
    status_path = Path("/proc/self/status")
    initial_megabytes = parse_peak_megabytes(status_path.read_text())

    def run_job():
        """Run the job until it ends or times out; return whether it raised `InducerError`."""
        signal.signal(signal.SIGALRM, _raise_timeout)
        signal.alarm(timeout_seconds)
        try:
            with suppress(JobTimeout):
                PYTHON_JOBS[job_name](case)
        except inducer.InducerError:
            return True
        except Exception:  # DuckDB and z3 convert `JobTimeout` to their own exception types
            remaining_seconds = signal.alarm(0)
            if remaining_seconds:
                raise
        finally:
            signal.alarm(0)
        return False

    seconds, is_rejected = time_call(run_job)
    peak_megabytes = parse_peak_megabytes(status_path.read_text()) - initial_megabytes
    return Measurement(seconds, peak_megabytes, is_rejected)


# The child reports its own peak memory, because getrusage would start from this process's size.
_MEASURED_MAIN_SCRIPT = """
import atexit, signal, sys
signal.alarm(int(sys.argv.pop(1)))
atexit.register(lambda: print(open("/proc/self/status").read(), file=sys.stderr))
from inducer.__main__ import main
main()
"""


def measure_command_job(case, job_name, timeout_seconds):
    """Run the command or REPL script `job_name` in a subprocess, and return its `Measurement`."""
    case.prepare_inputs(job_name)
    option_flags = (
        f"--{name} {value}".replace("--k", "-k") for name, value in case.learn_options.items()
    )
    placeholders = {
        "directory": case.directory,
        "table": case.table_path,
        "queries": case.query_path,
        "model": case.model_path,
        "edited": case.model_path.exists() and case.edited_model_path,
        "suffix": case.model_path.suffix,
        "learner": case.learner,
        "options": " ".join(option_flags),
    }
    if job_name in REPL_SCRIPTS:
        arguments = ["repl"]
        stdin_text = REPL_SCRIPTS[job_name].format(**placeholders)
    else:
        arguments = COMMANDS[job_name].format(**placeholders).split()
        stdin_text = ""
    command = [sys.executable, "-c", _MEASURED_MAIN_SCRIPT, str(timeout_seconds), *arguments]
    with open(os.devnull, "w") as null_file:
        streams = {"stdout": null_file, "stderr": subprocess.PIPE, "text": True}
        seconds, process = time_call(lambda: subprocess.run(command, input=stdin_text, **streams))
    assert "Traceback" not in process.stderr, process.stderr
    return Measurement(seconds, parse_peak_megabytes(process.stderr), process.returncode == 2)


def time_peer(case, is_fit):
    """Return the seconds that scikit-learn or fastcluster takes to fit, or else to predict.

    The peer gets arrays that are already encoded and scaled.
    """
    import fastcluster
    from sklearn import cluster, naive_bayes, neighbors, tree

    columns = (peers.encode_unless_numeric(column) for column in case.table[:, :-1])
    features = np.column_stack([column.fill_null(0).cast(pl.Float64) for column in columns])
    features = (features - features.mean(axis=0)) / features.std(axis=0).clip(1e-9)
    labels = peers.encode_categories(case.table["y"]).to_numpy()
    if case.learner == "hierarchy" and is_fit:
        return time_call(lambda: fastcluster.linkage(features[:SAMPLE_ROW_COUNT], "ward"))[0]
    peer = {
        "1r": tree.DecisionTreeClassifier(max_depth=1),
        "bayes": naive_bayes.GaussianNB(),
        "knn": neighbors.KNeighborsClassifier(n_jobs=-1),
        "kmeans": cluster.KMeans(5, n_init=10 if is_fit else 1, random_state=0),
        "hierarchy": neighbors.KNeighborsClassifier(1, n_jobs=-1),
    }.get(case.learner, tree.DecisionTreeClassifier(max_leaf_nodes=64))
    if is_fit:
        return time_call(lambda: peer.fit(features, labels))[0]
    # Only kNN's prediction time depends on the number of training rows.
    train_size = len(features) if case.learner == "knn" else SAMPLE_ROW_COUNT
    peer.fit(features[:train_size], labels[:train_size])
    return time_call(lambda: peer.predict(features[: case.query_table.height]))[0]
