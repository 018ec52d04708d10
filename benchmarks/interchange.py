"""Time imports and exports of a tree, relative to loading its rule file. Requires scikit-learn."""

import logging
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.tree import DecisionTreeClassifier
from timing import time_call

import inducer


def fit_sklearn_tree(leaf_count):
    """Return a scikit-learn tree with `leaf_count` leaves, fitted to noisy generated data."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(50_000, 12))
    labels = features[:, :4].sum(axis=1) + rng.normal(size=len(features)) > 0
    return DecisionTreeClassifier(max_leaf_nodes=leaf_count, random_state=0).fit(features, labels)


def load_decision_graph(load_model, source):
    """Call `load_model` on `source` and build the model's decision graph, which is lazy."""
    return load_model(source)._decision_graph


def benchmark_interchange(directory):
    """Print the time of each import and export, writing the files to `directory`."""
    rules_path = directory / "tree.rules"
    for leaf_count in (20, 2000):
        tree = fit_sklearn_tree(leaf_count)
        model = inducer.from_sklearn(tree)
        model.save(rules_path)
        jobs = {"from_sklearn": partial(load_decision_graph, inducer.from_sklearn, tree)}
        for file_format in ("sql", "xlsx", "pmml"):
            jobs[f"export {file_format}"] = partial(inducer.export, model, file_format)
            content = inducer.export(model, file_format)
            path = directory / f"tree.{file_format}"
            path.write_bytes(content.encode() if isinstance(content, str) else content)
            if file_format != "pmml":
                import_job = partial(load_decision_graph, inducer.import_rules, path)
                jobs[f"import {file_format}"] = import_job
        load_seconds = time_call(partial(load_decision_graph, inducer.load, rules_path), 3)[0]
        model_size = f"{leaf_count} leaves, {model.condition_count} conditions"
        print(f"{model_size}: loading takes {load_seconds:.3f} s")
        for job_name, job in jobs.items():
            seconds = time_call(job, 3)[0]
            print(f"  {job_name:14}{seconds:8.3f} s {seconds / load_seconds:6.1f} times")


if __name__ == "__main__":
    logging.disable()
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmark_interchange(Path(temporary_directory))
