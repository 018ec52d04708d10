"""Time every job for every model type on extreme shapes, at two sizes; list the slowest first.

The larger size is ten times the smaller. A job's ratio is its time at the larger size over a
baseline, which is the maximum of: polars.read_csv on the table, a peer's time if one does that job,
and 0.1 s. For commands, the time to import numpy, polars and lark is added to the baseline.
kNN is queried with a tenth of the rows. Linux only.
"""

import argparse
import logging
import multiprocessing
import sys
import tempfile
from functools import lru_cache
from pathlib import Path

import polars as pl
import sweep_jobs
from sweep_inputs import SHAPES, write_inputs
from sweep_jobs import Measurement
from timing import time_baseline_import, time_call

LEARNERS = ["rules", "c45", "id3", "1r", "bayes", "knn", "kmeans", "hierarchy"]
INTERFACES = ["python", "command"]  # the REPL counts as a command
MIN_BASELINE_SECONDS = 0.1
PREREQUISITE_JOBS = ["learn", "save"]
# The jobs whose baseline is a peer's time to fit, and those whose baseline is its time to predict.
FIT_JOB_PREFIXES = ("learn", "estimator", "compare", "mimic")
PREDICT_JOBS = (
    "predict",
    "predict_proba",
    "evaluate",
    "evaluate by",
    "evaluate later",
    "drift",
    "report by",
    "watch",
    "combine",
    "report",
    "diff",
)

get_cached_case = lru_cache(1)(sweep_jobs.BenchmarkCase)


def call_with_case(function, directory, learner, *arguments):
    """Call `function` with the `BenchmarkCase` of `directory` and `learner`, and `arguments`."""
    return function(get_cached_case(directory, learner), *arguments)


def warm_up_process():
    """Trigger the imports and JIT compilation, which only the commands' times should include."""
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as directory:
        write_inputs("1,000 rows", 3, Path(directory))
        for learner in LEARNERS:
            if learner == "rules":
                job_names = sweep_jobs.list_job_names(learner)
            else:
                job_names = ["learn", "save", "evaluate"]
            for job_name in job_names:
                call_with_case(sweep_jobs.measure_python_job, directory, learner, job_name, 600)


class Worker:
    """A worker process that is replaced when a job does not stop at its timeout."""

    def __init__(self, timeout_seconds):
        self.timeout_seconds = timeout_seconds
        self.pool = None

    def run_job(self, *arguments, timeout_factor=3):
        """Return `call_with_case(*arguments)`, or None after `timeout_factor` times the timeout."""
        if self.pool is None:
            self.pool = multiprocessing.get_context("spawn").Pool(1)
            self.pool.apply(warm_up_process)
        try:
            result = self.pool.apply_async(call_with_case, arguments)
            return result.get(self.timeout_seconds * timeout_factor)
        except multiprocessing.TimeoutError:
            self.terminate()
            return None

    def terminate(self):
        if self.pool is not None:
            self.pool.terminate()
        self.pool = None


def measure_jobs(worker, directory, learner, options):
    """Return a `Measurement` by (interface, job name) for the jobs that `options` selects."""
    timeout = worker.timeout_seconds
    job_names = sweep_jobs.list_job_names(learner)
    if options.jobs:
        job_names = [name for name in job_names if name in options.jobs + PREREQUISITE_JOBS]
    measurements = {}
    for name in job_names:
        if "python" not in options.interfaces and name not in PREREQUISITE_JOBS:
            continue
        measurement = worker.run_job(
            sweep_jobs.measure_python_job, directory, learner, name, timeout
        )
        if measurement is None:
            measurement = Measurement(seconds=timeout)
        measurements["python", name] = measurement
        has_failed = measurement.is_rejected or measurement.seconds >= timeout
        if has_failed and name in (*PREREQUISITE_JOBS, "load"):
            return measurements
    if "command" in options.interfaces:
        command_names = [name for name in job_names if name in sweep_jobs.COMMANDS]
        for name in command_names + sweep_jobs.list_repl_script_names(learner):
            measurements["command", name] = worker.run_job(
                sweep_jobs.measure_command_job, directory, learner, name, timeout
            )
    return measurements


def time_peer_fit_and_predict(worker, directory, learner):
    """Return the seconds that the peer of `learner` takes to fit and to predict, or the timeout."""
    return [
        worker.run_job(sweep_jobs.time_peer, directory, learner, is_fit, timeout_factor=1)
        or worker.timeout_seconds
        for is_fit in (True, False)
    ]


def format_measurements(small, large, ratio, timeout_seconds):
    """Format one job's measurements at the `small` and `large` sizes, and its `ratio`."""
    text = (
        f"{small.seconds:6.2f}{large.seconds:7.2f} s"
        f"{small.peak_megabytes:6}{large.peak_megabytes:6} MB  ratio {ratio:5.1f}"
    )
    if large.is_rejected:
        text += " rejected"
    if large.seconds >= timeout_seconds:
        text += " timed out"
    return text


def iter_shape_results(shape, options, worker, import_seconds):
    """Yield each job's ratio to its baseline on `shape`, with its line of the report."""
    learners = ["generated"] if "rule_count" in SHAPES[shape] else ["table", *options.learners]
    with (
        tempfile.TemporaryDirectory() as small_directory,
        tempfile.TemporaryDirectory() as large_directory,
    ):
        write_inputs(shape, 1, Path(small_directory))
        write_inputs(shape, 10, Path(large_directory))
        read_seconds = time_call(lambda: pl.read_csv(f"{large_directory}/table.csv"), 2)[0]
        peer_timings = {}
        for learner in learners:
            small_measurements = measure_jobs(worker, small_directory, learner, options)
            large_measurements = measure_jobs(worker, large_directory, learner, options)
            peer_fit_seconds = peer_predict_seconds = 0
            if learner in LEARNERS:
                family = "rules" if learner in ("c45", "id3") else learner
                if family not in peer_timings:
                    peer_timings[family] = time_peer_fit_and_predict(
                        worker, large_directory, family
                    )
                peer_fit_seconds, peer_predict_seconds = peer_timings[family]
            for (interface, job_name), large in large_measurements.items():
                baseline_seconds = max(MIN_BASELINE_SECONDS, read_seconds)
                if job_name.startswith(FIT_JOB_PREFIXES):
                    baseline_seconds = max(baseline_seconds, peer_fit_seconds)
                elif job_name in PREDICT_JOBS:
                    baseline_seconds = max(baseline_seconds, peer_predict_seconds)
                if interface == "command":
                    baseline_seconds += import_seconds
                ratio = large.seconds / baseline_seconds
                small = small_measurements.get((interface, job_name), Measurement())
                line = f"{shape:18}{learner:10}{interface:8}{job_name:18}"
                line += format_measurements(small, large, ratio, worker.timeout_seconds)
                print(line, file=sys.stderr, flush=True)
                yield ratio, line
    worker.terminate()  # so that this shape's memory does not count toward the next shape's


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", default=list(SHAPES), choices=SHAPES)
    parser.add_argument("--learners", nargs="+", default=LEARNERS, choices=LEARNERS)
    parser.add_argument("--jobs", nargs="+", choices=sweep_jobs.PYTHON_JOBS)
    parser.add_argument("--interfaces", nargs="+", default=INTERFACES, choices=INTERFACES)
    parser.add_argument("--timeout", type=int, default=20, help="seconds for one job")
    options = parser.parse_args()
    import_seconds = time_baseline_import()
    worker = Worker(options.timeout)
    results = []
    for shape in options.shapes:
        results += iter_shape_results(shape, options, worker, import_seconds)
    for _, line in sorted(results, reverse=True):
        print(line)


if __name__ == "__main__":
    main()
