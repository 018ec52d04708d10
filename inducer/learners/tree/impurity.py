"""Entropy, the Gini index and information gain, in the additive form that the split search uses.

For n rows with class counts c, the entropy H = −Σ c/n · log2(c/n) is (n·log2 n − Σ c·log2 c) / n.
So the impurity of a set of rows needs only its total weight and the sum of one term per class.
"""

import math

import numpy as np

from inducer._util.jit import jit_helper
from inducer.data.columns import FloatArray

TIE_TOLERANCE = 1e-10


def build_xlogx_table(row_count: int) -> FloatArray:
    """Return a lookup table of x·log2(x) for the integers from 0 to min(`row_count`, 65,536)."""
    integers = np.arange(min(row_count, 1 << 16) + 1.0)
    return np.asarray(integers * np.log2(np.maximum(integers, 1)))


@jit_helper
def compute_class_impurity_summand(
    weight: float, uses_gini: bool, xlogx_table: FloatArray
) -> float:
    """Return one class's term in an impurity sum: `weight`² for Gini, else `weight`·log2 `weight`.

    `xlogx_table` must be empty unless `weight` is an integer.
    """
    if uses_gini:
        return weight * weight
    if 0 <= weight < len(xlogx_table):
        return float(xlogx_table[np.uint32(weight)])
    return weight * math.log2(weight) if weight > TIE_TOLERANCE else 0.0


@jit_helper
def compute_weighted_impurity(
    total_weight: float,
    class_impurity_summand_total: float,
    uses_gini: bool,
    xlogx_table: FloatArray,
) -> float:
    """Return the entropy in bits, or the Gini index, multiplied by `total_weight`.

    `class_impurity_summand_total` is the sum of `compute_class_impurity_summand` over the classes.
    """
    if total_weight <= TIE_TOLERANCE:
        return 0.0
    if uses_gini:
        return total_weight - class_impurity_summand_total / total_weight
    return (
        compute_class_impurity_summand(total_weight, False, xlogx_table)
        - class_impurity_summand_total
    )


@jit_helper
def compute_information_gain(
    impurity_before: float, impurity_after: float, total_weight: float
) -> float:
    """Return a split's decrease in weighted impurity, divided by the node's `total_weight`.

    This is Gain(S, A) = H(S) − Σ |Sv| / |S| · H(Sv), where `impurity_before` is |S| · H(S) and
    `impurity_after` is Σ |Sv| · H(Sv).
    """
    return (impurity_before - impurity_after) / total_weight
