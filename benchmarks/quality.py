"""Compare cross-validated accuracy and model size with those of the installed peers.

DIRECTORY contains ARFF or CSV tables with the class last. NAME.folds gives each row's fold index;
without it, ten stratified folds are drawn. inducer's rules are scored from their reparsed text.
"""

import argparse
import logging
import statistics
from functools import partial
from pathlib import Path

import numpy as np
import peers

import inducer
from inducer.data.splits import assign_stratified_folds


def cross_validate_rules(table, folds, **learn_options):
    """Return the predictions in fold order, the mean rule count and the mean condition count."""
    predictions = []
    model_sizes = []
    for fold in sorted(set(folds)):
        model = inducer.parse(str(inducer.learn(table.filter(folds != fold), **learn_options)))
        predictions += model.predict(table.filter(folds == fold)).cast(str).to_list()
        model_sizes.append((model.rule_count, model.condition_count))
    return predictions, *np.mean(model_sizes, axis=0)


def cross_validate_non_rule_learner(table, folds, learner):
    """Return the predictions of inducer's `learner`, in fold order."""
    predictions = []
    for fold in sorted(set(folds)):
        model = inducer.learn(table.filter(folds != fold), learner=learner)
        predictions += model.predict(table.filter(folds == fold)).cast(str).to_list()
    return predictions


def cross_validate_c50(table, folds, **options):
    """Return C5.0's predictions in fold order, its mean rule count and its mean condition count."""
    predictions, fits = peers.cross_validate_c50(table, folds, **options)
    return predictions, fits["rules"].mean(), fits["conditions"].mean()


def with_nan_sizes(cross_validate, **options):
    """Wrap `cross_validate`, which returns only predictions, to add NaN for both model sizes."""
    return lambda table, folds: (cross_validate(table, folds, **options), np.nan, np.nan)


def select_cross_validators(learner_names):
    """Map each installed learner of `learner_names` to a function like `cross_validate_rules`."""
    available = {
        "rules": partial(cross_validate_rules, learner="rules"),
        "c45": partial(cross_validate_rules, learner="c45"),
        "bayes": with_nan_sizes(cross_validate_non_rule_learner, learner="bayes"),
        "knn": with_nan_sizes(cross_validate_non_rule_learner, learner="knn"),
        "sk-knn": with_nan_sizes(peers.cross_validate_sklearn_knn),
    }
    if "c5.0" in learner_names and peers.has_c50():
        available["c5.0"] = cross_validate_c50
    if peers.WEKA_JAR:
        for name, classifier in (("j48", "trees.J48"), ("weka-nb", "bayes.NaiveBayes")):
            available[name] = with_nan_sizes(peers.cross_validate_weka, classifier=classifier)
    return {name: available[name] for name in learner_names if name in available}


def load_table_with_folds(path):
    """Return the table at `path`, each row's fold index, and the true labels in fold order."""
    table = inducer.read_table(path)
    labels = table[:, -1].cast(str)
    folds_path = path.with_suffix(".folds")
    if folds_path.exists():
        folds = np.loadtxt(folds_path, int)
    else:
        folds = assign_stratified_folds(peers.encode_categories(labels).to_numpy(), 10, 0)
    return table, folds, labels.to_numpy()[np.argsort(folds, kind="stable")]


def print_metrics(table_name, learner, accuracy, balanced_accuracy, rule_count, condition_count):
    """Print one row of the results table, for `learner` on `table_name`."""
    accuracies = f"{accuracy:8.2f}{balanced_accuracy:9.2f}"
    sizes = f"{rule_count:8.1f}{condition_count:11.1f}"
    print(f"{table_name:16}{learner:8}{accuracies}{sizes}", flush=True)


def compare_learners(table_paths, cross_validators):
    """Print each learner's metrics on each of `table_paths`, and then their means."""
    metrics_by_learner = {learner: [] for learner in cross_validators}
    print(f"{'table':16}{'learner':8}accuracy balanced   rules conditions")
    for path in table_paths:
        table, folds, true_labels = load_table_with_folds(path)
        for learner, cross_validate in cross_validators.items():
            predictions, *sizes = cross_validate(table, folds)
            is_correct = np.array(predictions) == true_labels
            recalls = [is_correct[true_labels == label].mean() for label in set(true_labels)]
            metrics = (100 * is_correct.mean(), 100 * np.mean(recalls), *np.maximum(sizes, 1))
            metrics_by_learner[learner].append(metrics)
            print_metrics(path.stem, learner, *metrics)
    for learner, metric_rows in metrics_by_learner.items():
        accuracies, balanced_accuracies, *sizes = np.array(metric_rows).T
        mean_sizes = map(statistics.geometric_mean, sizes)
        print_metrics("mean", learner, accuracies.mean(), balanced_accuracies.mean(), *mean_sizes)


def compare_misclassification_costs(path, actual_class="bad", predicted_class="good", cost=5):
    """Print the mean cost per row, where `actual_class` as `predicted_class` costs `cost`.

    Every other misclassification costs 1.
    """
    table, folds, true_labels = load_table_with_folds(path)
    cost_option = f"{actual_class} as {predicted_class} = {cost}"
    predictions_by_learner = {
        f"always {label}": [label] * len(true_labels) for label in (actual_class, predicted_class)
    }
    predictions_by_learner["rules"] = cross_validate_rules(table, folds, cost=cost_option)[0]
    if peers.has_c50():
        for learner, use_rules in (("c5.0 rules", True), ("c5.0 tree", False)):
            predictions_by_learner[learner] = cross_validate_c50(
                table, folds, use_rules=use_rules, costs=[(actual_class, predicted_class, cost)]
            )[0]
    print(f"\n{path.stem}: cost per row, with {cost_option}")
    for learner, predictions in predictions_by_learner.items():
        is_misclassified = np.array(predictions) != true_labels
        row_costs = np.where(true_labels == actual_class, cost, 1) * is_misclassified
        print(f"{learner:16}{row_costs.mean():.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument(
        "--learners", default="rules,c5.0,c45,j48", help="also bayes,weka-nb,knn,sk-knn"
    )
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    table_paths = sorted([*arguments.directory.glob("*.arff"), *arguments.directory.glob("*.csv")])
    compare_learners(table_paths, select_cross_validators(arguments.learners.split(",")))
    credit_path = arguments.directory / "credit-g.arff"
    if credit_path.exists() and "rules" in arguments.learners:
        compare_misclassification_costs(credit_path)


if __name__ == "__main__":
    main()
