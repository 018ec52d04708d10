"""Detect target leakage: columns that contain the class or a model's predictions."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from inducer._util.notes import log_note
from inducer._util.option_names import format_option
from inducer.data.columns import CategoricalColumn, FloatArray, IndexArray
from inducer.learners.dataset import Dataset

_MAX_CANDIDATE_ROWS = 40_000
_MAX_ROWS_PER_CLASS = 300
_MIN_SAMPLE_ROWS = 60
# Residual impurities, as fractions of the impurity of the target.
_MAX_LEAK_IMPURITY = 0.12
_MIN_NON_LEAK_IMPURITY = 0.6
_MAX_LEAK_COUNT = 3
# Not a common seed, because a synthetic table's columns may have been generated from one of those.
_SAMPLE_SEED = 730_913
_PREDICTION_COLUMN_PATTERN = re.compile(
    r"predicted_.+|chance_.+|(confidence|rule|reason|row|right)(_\d+)*"
)


def find_earlier_prediction_output_columns(column_names: Sequence[str]) -> list[str]:
    """Return those of `column_names` that look like the output of an earlier `predict`.

    They are runs of adjacent output names that start at `predicted_X`. A run counts only if it
    includes a rule column, or if X is itself a column.
    """
    prediction_columns: list[str] = []
    run: list[str] = []
    for name in (*column_names, ""):  # The empty name ends the last run.
        if _PREDICTION_COLUMN_PATTERN.fullmatch(name) and (run or name.startswith("predicted_")):
            run.append(name)
            continue
        predicts_existing_column = any(
            run_name.removeprefix("predicted_") in column_names
            for run_name in run
            if "predicted_" in run_name
        )
        if predicts_existing_column or any(run_name.startswith("rule") for run_name in run):
            prediction_columns += run
        run = []
    return prediction_columns


def warn_about_target_leakage(dataset: Dataset, exempt_names: Collection[str]) -> None:
    """Log a note for each feature of `dataset` that alone almost determines the class.

    Nothing is logged for `exempt_names`, or unless all other features are much weaker predictors.
    """
    row_indices = _draw_class_balanced_sample(dataset.true_labels)
    if len(row_indices) < _MIN_SAMPLE_ROWS:
        return
    class_codes = dataset.true_labels.codes[row_indices]
    if len(np.unique(class_codes)) < 2:
        return
    names = [name for name in dataset.feature_names if name in dataset.attribute_types]
    feature_matrix = np.empty((len(names), len(row_indices)))
    for feature_index, name in enumerate(names):
        column = dataset.columns.columns[name]
        values = column.codes if isinstance(column, CategoricalColumn) else column.storage_array
        feature_matrix[feature_index] = values[row_indices]
    impurities = _estimate_unexplained_impurity_per_feature(class_codes, feature_matrix).tolist()
    leak_names = [
        name
        for name, impurity in zip(names, impurities, strict=True)
        if impurity <= _MAX_LEAK_IMPURITY
    ]
    other_impurities = [impurity for impurity in impurities if impurity > _MAX_LEAK_IMPURITY]
    has_few_leaks = len(leak_names) <= min(_MAX_LEAK_COUNT, len(other_impurities))
    if has_few_leaks and min(other_impurities, default=0) >= _MIN_NON_LEAK_IMPURITY:
        for name in leak_names:
            if name not in exempt_names:
                log_note(
                    f"column '{name}' alone predicts '{dataset.target}' almost perfectly, and far "
                    "better than the other columns: likely target leakage. If it is known only "
                    f"after the outcome, exclude it with {format_option('ignore')}."
                )


def _draw_class_balanced_sample(true_labels: CategoricalColumn) -> IndexArray:
    """Return the indices of a random sample of rows in which large classes are downsampled.

    The indices are shuffled, so that a stable sort leaves tied rows in random order.
    """
    rng = np.random.default_rng(_SAMPLE_SEED)
    row_count = len(true_labels.codes)
    candidate_count = min(row_count, _MAX_CANDIDATE_ROWS)
    edges = np.linspace(0, row_count, candidate_count + 1).round().astype(np.int64)
    row_indices = rng.integers(edges[:-1], edges[1:])  # One per interval, so there are no repeats.
    class_codes = true_labels.codes[row_indices]
    class_sizes = np.bincount(class_codes)
    second_largest_size = np.sort(np.append(class_sizes, 0))[-2]
    max_class_size = min(_MAX_ROWS_PER_CLASS, second_largest_size * 3)
    is_kept = rng.random(len(row_indices)) * class_sizes[class_codes] < max_class_size
    return rng.permutation(row_indices[is_kept])


def _estimate_unexplained_impurity_per_feature(
    class_codes: IndexArray, feature_matrix: FloatArray
) -> FloatArray:
    """Estimate the fraction of the class's Gini impurity that each feature leaves unexplained.

    `feature_matrix` has shape (feature_count, row_count). The estimate is the runs statistic: the
    number of class changes along the rows sorted by the feature, relative to that of a random
    order. Unlike the impurity of a split, it does not favor features with many values.
    """
    class_priors = np.bincount(class_codes) / len(class_codes)
    sorted_classes = class_codes[np.argsort(feature_matrix, kind="stable")]
    change_counts = (sorted_classes[:, 1:] != sorted_classes[:, :-1]).sum(axis=1)
    excess_changes = change_counts - (np.count_nonzero(class_priors) - 1)
    return np.asarray(excess_changes / (len(class_codes) - 1) / (1 - class_priors @ class_priors))
