"""Misclassification cost matrices, indexed by actual and predicted class, and class weights."""

from collections.abc import Mapping, Sequence

import numpy as np

from inducer.data.columns import FloatArray, IndexArray


def build_cost_matrix(
    classes: Sequence[str], declared_costs: Mapping[tuple[str, str], float]
) -> FloatArray:
    """Build the [actual, predicted] cost matrix: 0-1 loss, overridden by `declared_costs`."""
    cost_matrix = 1.0 - np.eye(len(classes))
    for (actual, predicted), cost in declared_costs.items():
        if actual in classes and predicted in classes:
            cost_matrix[classes.index(actual), classes.index(predicted)] = cost
    return cost_matrix


def append_no_prediction_cost_column(cost_matrix: FloatArray) -> FloatArray:
    """Append to `cost_matrix` a column for no prediction, which costs each class's maximum."""
    # With a single class there is no misclassification to take the cost from.
    min_cost = 1 if len(cost_matrix) == 1 else 0
    return np.column_stack([cost_matrix, np.maximum(cost_matrix.max(axis=1), min_cost)])


def select_min_cost_class(class_weights: FloatArray, cost_matrix: FloatArray) -> IndexArray:
    """Return the index of the class with the lowest expected cost under `class_weights`.

    The last axis of `class_weights` is the actual class. The first class wins a tie.
    """
    class_indices: IndexArray = np.round(class_weights @ cost_matrix, 9).argmin(axis=-1)
    return class_indices


def compute_balanced_class_weights(class_counts: FloatArray) -> FloatArray:
    """Return the row weight for each class that equalizes `class_counts`; 0 for an empty class."""
    is_present = class_counts > 0
    balanced_count = class_counts.sum() / is_present.sum()
    weights: FloatArray = balanced_count / np.where(is_present, class_counts, np.inf)
    return weights


def compute_normalized_cost_per_actual_class(
    cost_matrix: FloatArray, class_weights: FloatArray | IndexArray
) -> FloatArray:
    """Return the cost of misclassifying each class, scaled to mean 1 under `class_weights`."""
    class_costs: FloatArray = (cost_matrix - cost_matrix.diagonal()[:, None]).clip(0).sum(axis=1)
    if np.ptp(class_costs) == 0:
        return np.ones(len(class_costs))
    return class_costs / (float(np.average(class_costs, weights=class_weights)) or 1)
