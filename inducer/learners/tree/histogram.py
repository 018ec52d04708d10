"""Histograms of a tree node's rows, by class and by the bins of one attribute."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from inducer._util.jit import IntegerLike, count_trailing_zeros, jit_helper
from inducer.data.columns import FloatArray
from inducer.learners.tree.binning import MISSING_BIN, BinnedArrays

RowIndexArray = NDArray[np.uint32]
_UINT64_ONE = np.uint64(1)


class Histogram(NamedTuple):
    """Reusable buffers that count one node's rows by bin and class.

    `class_weights`, `row_counts` and `present_bin_bitset` are all zero between uses.
    """

    class_weights: FloatArray  # shape (bin_count, class_count)
    row_counts: NDArray[np.int32]  # per bin
    present_bin_bitset: NDArray[np.uint64]  # one bit per bin
    present_bins: NDArray[np.uint16]  # the non-missing bins that occur at the node
    present_classes: NDArray[np.uint16]  # the classes that occur at the node


def create_histogram(arrays: BinnedArrays) -> Histogram:
    """Allocate an empty histogram that is large enough for any attribute of `arrays`."""
    max_bin_count = int(arrays.bin_counts.max(initial=1))
    return Histogram(
        class_weights=np.zeros((max_bin_count, arrays.class_count)),
        row_counts=np.zeros(max_bin_count, np.int32),
        present_bin_bitset=np.zeros(max_bin_count // 64 + 1, np.uint64),
        present_bins=np.zeros(max_bin_count, np.uint16),
        present_classes=np.zeros(arrays.class_count, np.uint16),
    )


@jit_helper
def fill_histogram_and_count_present_bins(
    arrays: BinnedArrays,
    row_indices: RowIndexArray,
    attribute_index: IntegerLike,
    histogram: Histogram,
) -> int:
    """Count `row_indices` into `histogram`, and return the number of non-missing bins present.

    Those bins are listed in `histogram.present_bins` in ascending order.
    """
    bin_codes = arrays.bin_codes[attribute_index]
    bin_count = arrays.bin_counts[attribute_index]
    present_count = 0
    is_sparse = len(row_indices) < bin_count
    for i in range(len(row_indices)):
        row = row_indices[i]
        code = bin_codes[row]
        if is_sparse:
            bit = _UINT64_ONE << np.uint64(code & 63)
            histogram.present_bin_bitset[np.uint64(code >> 6)] |= bit
        histogram.row_counts[code] += 1
        weight = arrays.weights[row] if arrays.is_weighted else 1.0
        histogram.class_weights[code, arrays.class_codes[row]] += weight
    if is_sparse:
        histogram.present_bin_bitset[0] &= ~_UINT64_ONE  # clear the bit of MISSING_BIN
        for word_index in range(bin_count // 64 + 1):
            word = histogram.present_bin_bitset[word_index]
            histogram.present_bin_bitset[word_index] = 0
            while word:
                set_bit_index = word_index * 64 + count_trailing_zeros(word)
                histogram.present_bins[np.uint64(present_count)] = set_bit_index
                word = word & (word - _UINT64_ONE)
                present_count += 1
    else:
        for bin_index in range(1, bin_count):
            histogram.present_bins[np.uint64(present_count)] = bin_index
            present_count += 1 if histogram.row_counts[bin_index] > 0 else 0
    return present_count


@jit_helper
def store_and_count_present_classes(class_weights: FloatArray, histogram: Histogram) -> int:
    """Store the classes with positive `class_weights` in `histogram`, and return their number.

    `histogram.present_classes` is sorted by descending weight of the rows with a non-missing value.
    """
    present_count = 0
    missing_weights = histogram.class_weights[MISSING_BIN]
    for class_index in range(len(class_weights)):
        if class_weights[class_index] > 0:
            known_weight = class_weights[class_index] - missing_weights[class_index]
            position = present_count
            while position > 0 and (
                class_weights[histogram.present_classes[position - 1]]
                - missing_weights[histogram.present_classes[position - 1]]
                < known_weight
            ):
                histogram.present_classes[position] = histogram.present_classes[position - 1]
                position -= 1
            histogram.present_classes[position] = class_index
            present_count += 1
    return present_count


@jit_helper
def clear_histogram(histogram: Histogram, present_bin_count: int, present_class_count: int) -> None:
    """Reset `histogram` to zero, visiting only the bins and classes that were filled."""
    histogram.present_bins[present_bin_count] = MISSING_BIN
    for position in range(present_bin_count + 1):
        histogram.row_counts[histogram.present_bins[position]] = 0
    for i in range(present_class_count):
        class_index = histogram.present_classes[i]
        for position in range(present_bin_count + 1):
            histogram.class_weights[histogram.present_bins[position], class_index] = 0.0
