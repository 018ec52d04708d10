"""Time learning and applying rules against C5.0, scikit-learn and LightGBM, where installed.

LARGE contains CSV tables with the class last: the last 37,000 rows are the test set, and up to a
million of the others are the training set. SMALL contains ARFF tables, whose times are summed.
"""

import argparse
import importlib.util
import logging
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import peers
import polars as pl
from sweep_inputs import generate_table
from timing import measure_inducer_command, time_call

import inducer

TEST_ROW_COUNT = 37_000
MAX_TRAIN_ROW_COUNT = 1_000_000


def print_time_and_accuracy(learner, seconds, predictions, true_labels, comment=""):
    """Print the training `seconds` of `learner` and the accuracy of its `predictions`."""
    accuracy = np.mean(np.array(predictions) == true_labels.to_numpy())
    print(f"  {learner:14}{seconds:7.2f} s {accuracy:8.2%}  {comment}", flush=True)


def time_sklearn_tree(train_table, test_table):
    """Return the seconds to fit a scikit-learn tree, and its predictions for `test_table`."""
    from sklearn.tree import DecisionTreeClassifier

    features, _ = peers.to_arrays(pl.concat([train_table, test_table]))
    train_size = train_table.height
    tree = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2, random_state=0)
    seconds, _ = time_call(lambda: tree.fit(features[:train_size], train_table[:, -1].to_numpy()))
    return seconds, tree.predict(features[train_size:])


def compare_with_peer(task, run_inducer, peer_name, run_peer, repeat_count):
    """Call `run_inducer` and `run_peer` alternately, and print the minimum time of each."""
    durations = [[time_call(run_inducer)[0], time_call(run_peer)[0]] for _ in range(repeat_count)]
    seconds, peer_seconds = np.min(durations, axis=0)
    speedup = f"{peer_seconds / seconds:.2f} times as fast"
    print(f"  {task:30}{seconds:7.4f} s  {peer_name} {peer_seconds:.4f} s  {speedup}", flush=True)


def compare_c45_with_lightgbm_tree(train_table):
    """Print the times to fit C4.5 and a single LightGBM tree to `train_table`."""
    import lightgbm

    enum_table = peers.cast_strings_to_enums(train_table)
    features, labels = peers.to_arrays(train_table)
    categorical_indices = [
        index for index, column in enumerate(enum_table[:, :-1]) if column.dtype == pl.Enum
    ]
    parameters = {"objective": "binary", "num_leaves": 255, "verbose": -1}

    def train_lightgbm_tree():
        dataset = lightgbm.Dataset(features, labels, categorical_feature=categorical_indices)
        return lightgbm.train(parameters, dataset, 1)

    learn_c45 = partial(inducer.learn, enum_table, learner="c45")
    compare_with_peer(
        "c45, from categories", learn_c45, "LightGBM, one tree", train_lightgbm_tree, 9
    )


def benchmark_prediction(train_table):
    """Print the times to predict `train_table` with rules and with a scikit-learn tree."""
    from sklearn.tree import DecisionTreeClassifier

    features, labels = peers.to_arrays(train_table)
    tree = DecisionTreeClassifier(max_leaf_nodes=64).fit(features[:100_000], labels[:100_000])
    predict_with_tree = partial(tree.predict, features)
    tables = {"categories": peers.cast_strings_to_enums(train_table), "text": train_table}
    for encoding, table in tables.items():
        predict_with_rules = partial(inducer.learn(table).predict, table)
        task = f"applying rules to {encoding}"
        compare_with_peer(task, predict_with_rules, "scikit-learn", predict_with_tree, 40)


def benchmark_c50(train_table, test_table):
    """Print the training time and test accuracy of C5.0's rules and of its tree."""
    folds = np.repeat([-1, 0], [train_table.height, test_table.height])
    for learner, use_rules in (("c5.0 rules", True), ("c5.0 tree", False)):
        table = pl.concat([train_table, test_table])
        predictions, fits = peers.cross_validate_c50(table, folds, use_rules)
        fit = fits.row(0, named=True)
        comment = f"self-reported time, {fit['seconds']:.1f} s from R"
        if use_rules:
            comment = f"{fit['rules']} rules, {fit['conditions']} conditions; {comment}"
        seconds = fit["reported_seconds"]
        print_time_and_accuracy(learner, seconds, predictions, test_table[:, -1], comment)


def benchmark_large_table(path):
    """Split the CSV table at `path`, and print each learner's training time and test accuracy."""
    table = pl.read_csv(path)
    train_table = table.head(min(table.height - TEST_ROW_COUNT, MAX_TRAIN_ROW_COUNT))
    test_table = table.tail(TEST_ROW_COUNT)
    true_labels = test_table[:, -1]
    print(f"{path.stem}, {train_table.height:,} rows")
    for learner in ("rules", "c45"):
        seconds, model = time_call(partial(inducer.learn, train_table, learner=learner), 5)
        model_size = f"{model.rule_count} rules, {model.condition_count} conditions"
        predictions = inducer.parse(str(model)).predict(test_table)
        print_time_and_accuracy(learner, seconds, predictions, true_labels, model_size)
    if peers.has_c50():
        benchmark_c50(train_table, test_table)
    if importlib.util.find_spec("sklearn"):
        seconds, predictions = time_sklearn_tree(train_table, test_table)
        print_time_and_accuracy("scikit-learn", seconds, predictions, true_labels)
        benchmark_prediction(train_table)
    if importlib.util.find_spec("lightgbm"):
        compare_c45_with_lightgbm_tree(train_table)


def measure_learn_memory(table_paths):
    """Print the time and peak memory of `inducer learn` on `table_paths` and many-class tables.

    Call this first: a child process's peak memory starts from its parent's current size.
    """
    with tempfile.TemporaryDirectory() as directory:
        generated_paths = []
        for class_count in (100, 1000):
            path = Path(directory, f"10000-rows-{class_count}-classes.csv")
            generate_table(10_000, class_count=class_count).write_csv(path)
            generated_paths.append(path)
        for path in [*table_paths, *generated_paths]:
            usage, _ = measure_inducer_command("learn", path)
            print(f"inducer learn {path.name}: {usage}", flush=True)


def benchmark_small_tables(table_paths):
    """Print the total time to learn once from each table, with every tenth row held out."""
    total_seconds = defaultdict(float)
    for path in table_paths:
        table = inducer.read_table(path)
        folds = np.where(np.arange(table.height) % 10 == 0, 0, -1)
        train_table = table.filter(folds < 0)
        total_seconds["rules"] += time_call(partial(inducer.learn, train_table))[0]
        if peers.has_c50():
            _, fits = peers.cross_validate_c50(table, folds)
            total_seconds["c5.0 from R"] += fits["seconds"][0]
    print(f"{len(table_paths)} small tables, summed")
    for learner, seconds in total_seconds.items():
        print(f"  {learner:14}{seconds:7.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("large", type=Path)
    parser.add_argument("small", type=Path)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    large_table_paths = sorted(arguments.large.glob("*.csv"))
    measure_learn_memory(large_table_paths)
    for path in large_table_paths:
        benchmark_large_table(path)
    benchmark_small_tables(sorted(arguments.small.glob("*.arff")))


if __name__ == "__main__":
    main()
