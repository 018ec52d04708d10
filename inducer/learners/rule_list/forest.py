"""A random forest and its distillation: plain rules are scored on synthetic rows that it labels.

A short list fitted to a small table overfits. The forest is more accurate than any list, so rows
that are synthesized from neighboring real rows and labeled by it show the true class boundaries.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from inducer._util.jit import is_jit_enabled
from inducer._util.threads import map_in_parallel
from inducer.data.columns import BoolArray, CategoricalColumn, FloatArray, IndexArray
from inducer.learners.dataset import Dataset
from inducer.learners.tree import nodes
from inducer.learners.tree.binning import BinCodeArray, BinnedArrays, BinnedDataset, Int64Array
from inducer.learners.tree.grower import TreeGrower
from inducer.learners.tree.nodes import (
    THRESHOLD_SPLIT,
    NodeArrays,
    accumulate_votes,
    create_traversal_workspace,
)
from inducer.learners.tree.split_search import SplitConfig

# The row counts that are distilled. Fewer rows train no useful forest, and more need no teacher.
DISTILLATION_ROW_RANGE = range(40, 40_000)

_MIN_TREES, _MAX_TREES = 12, 64  # between these, as many as _MAX_CELLS_PER_LEVEL allows
_MAX_CELLS_PER_LEVEL = 500_000
_MAX_ROWS_PER_TREE = 15_000
_ATTRIBUTE_FRACTION = 0.35  # tried at each node, but at least the square root of their count
_MAX_ATTRIBUTES_PER_NODE = 100
# A tree that is grown on a small fraction of the rows need not isolate each of them.
_MAX_SUBSAMPLED_LEAF_SIZE = 15
_MAX_CLASS_COUNTERS = 12_000_000  # a node counts each class, so many classes get larger leaves
_PREDICTION_BLOCK_ROWS = 2048
_MAX_REAL_ROWS = 300_000
_EXTRA_SYNTHETIC_ROWS = 5000  # beyond one per real row
_REAL_WEIGHT_FRACTION = 0.5
_CELL_SWAP_PROBABILITY = 0.45
_MAX_NEIGHBOR_DISTANCE = 0.15  # of a swapped cell's donor, as a fraction of a tree's rows

type _RowIndicesClassWeightsAndSampleFraction = tuple[IndexArray, FloatArray, float]
type _BinCodesAndSourceRowIndices = tuple[BinCodeArray, IndexArray]


@dataclass(frozen=True)
class RandomForest:
    """Bagged decision trees over binned attributes, stored in one set of node arrays."""

    nodes: NodeArrays
    tree_count: int  # the roots are the first `tree_count` nodes
    node_probabilities: NDArray[np.float32]  # shape (node_count, class_count)

    def predict_probabilities(
        self, bin_codes: BinCodeArray, voting_mask: BoolArray | None = None
    ) -> NDArray[np.float32]:
        """Return the trees' mean class probabilities for each row of `bin_codes`.

        `bin_codes` has shape (attribute_count, row_count). `voting_mask`, of shape
        (row_count, tree_count), selects the trees that vote on each row; None selects all.
        """
        row_count = bin_codes.shape[1]
        if voting_mask is None:
            voting_mask = np.ones((row_count, self.tree_count), np.bool_)
        votes = np.zeros((row_count, self.node_probabilities.shape[1]), np.float32)

        def accumulate_tree_votes_for_row_block(first_row_index: int) -> None:
            block = slice(first_row_index, first_row_index + _PREDICTION_BLOCK_ROWS)
            row_major_codes = np.ascontiguousarray(bin_codes[:, block].T)
            block_size = len(row_major_codes)
            accumulate_votes(
                self.nodes,
                voting_mask[block],
                self.node_probabilities,
                row_major_codes,
                np.arange(block_size, dtype=np.uint32),
                create_traversal_workspace(block_size),
                votes[block],
            )

        block_starts = range(0, row_count, _PREDICTION_BLOCK_ROWS)
        map_in_parallel(accumulate_tree_votes_for_row_block, block_starts, is_jit_enabled())
        votes /= voting_mask.sum(axis=1, keepdims=True).clip(1)
        return votes


def grow_forest(binned: BinnedDataset, rng: np.random.Generator) -> RandomForest:
    """Train a random forest on bootstrap samples of `binned`, with fewer trees if it is large."""
    attribute_count, row_count = binned.arrays.bin_codes.shape
    rows_per_tree = min(row_count, _MAX_ROWS_PER_TREE)
    proportional_count = min(_ATTRIBUTE_FRACTION * attribute_count, _MAX_ATTRIBUTES_PER_NODE)
    attributes_per_node = math.ceil(max(math.sqrt(attribute_count), proportional_count))
    affordable_trees = _MAX_CELLS_PER_LEVEL // (rows_per_tree * attributes_per_node)
    tree_count = int(np.clip(min(affordable_trees, row_count), _MIN_TREES, _MAX_TREES))

    def sample_attributes_per_node(node_count: int) -> Int64Array:
        """Return random attribute indices, of shape (node_count, attributes_per_node)."""
        shuffled = np.tile(rng.permutation(attribute_count), 2)
        offsets = rng.integers(0, attribute_count, (node_count, 1))
        return shuffled[offsets + np.arange(attributes_per_node)]

    samples = _draw_bootstrap_row_indices(binned.arrays, tree_count, rows_per_tree, rng)
    sorted_samples = [np.sort(sample) for sample in samples]
    min_leaf_rows = max(
        min(_MAX_SUBSAMPLED_LEAF_SIZE, math.ceil(row_count / rows_per_tree) ** 2),
        math.ceil(tree_count * rows_per_tree * binned.arrays.class_count / _MAX_CLASS_COUNTERS),
    )
    config = SplitConfig(uses_subset_splits=True, min_rows=min_leaf_rows)
    grower = TreeGrower(binned, sorted_samples, config)
    node_arrays = grower.grow_trees(
        lambda splits, _: splits.gains, sample_attributes_for_node_count=sample_attributes_per_node
    )
    node_arrays = grower.map_row_indices_to_original_order(node_arrays)

    # New values can fall between the two sides of a split, so each cut moves to the gap's middle.
    fields = node_arrays.fields
    is_threshold_split = fields[:, nodes.SPLIT_TYPE] == THRESHOLD_SPLIT
    bins_below = fields[is_threshold_split, nodes.BIN_BELOW_CUT]
    bins_above = fields[is_threshold_split, nodes.BIN_ABOVE_CUT]
    fields[is_threshold_split, nodes.CUT_BIN] = (bins_below + bins_above - 1) // 2
    node_weights = np.maximum(node_arrays.class_weights.sum(axis=1, keepdims=True), 1e-300)
    node_probabilities = (node_arrays.class_weights / node_weights).astype(np.float32)
    return RandomForest(node_arrays, tree_count, node_probabilities)


def _draw_bootstrap_row_indices(
    data: BinnedArrays, sample_count: int, sample_size: int, rng: np.random.Generator
) -> Int64Array:
    """Return row indices drawn with replacement, of shape (sample_count, sample_size).

    If a sample is less than half of the table, the rare classes that it could miss are oversampled.
    """
    row_count = len(data.class_codes)
    samples = rng.integers(0, row_count, (sample_count, sample_size))
    if row_count <= 2 * sample_size:
        return samples
    class_sizes = np.bincount(data.class_codes)
    required_counts = np.minimum(class_sizes, sample_size // 10 // len(class_sizes))
    deficits = required_counts - class_sizes * sample_size // row_count
    offset = 0
    for label in np.flatnonzero(deficits > 0):
        class_rows = np.flatnonzero(data.class_codes == label)
        deficit = deficits[label]
        samples[:, offset : offset + deficit] = rng.choice(class_rows, (sample_count, deficit))
        offset += deficit
    return samples


@dataclass(frozen=True)
class DistilledRows:
    """The real and synthetic rows that a plain list is searched on.

    Attributes:
        bin_codes: Shape (attribute_count, row_count).
        utility: Shape (class_count, row_count). A typical misclassification of a real row loses 1.
        sample_fraction: The total weight of the rows, as a fraction of the table's.
    """

    bin_codes: BinCodeArray
    utility: NDArray[np.float32]
    sample_fraction: float


def distill_forest(
    dataset: Dataset,
    data: BinnedArrays,
    forest: RandomForest,
    class_weights: FloatArray,
    rng: np.random.Generator,
) -> DistilledRows:
    """Return the rows of `dataset` plus synthetic rows labeled by `forest`, with their utilities.

    Synthetic rows are added only if the row count is in `DISTILLATION_ROW_RANGE`. A very large
    table is subsampled.
    """
    row_count = dataset.row_count
    excess_costs = dataset.cost_matrix - dataset.cost_matrix.diagonal()[:, None]
    regrets = excess_costs * class_weights[:, None]
    total_regret = dataset.true_labels.label_counts @ np.abs(regrets).sum(axis=1)
    mean_regret = total_regret / row_count / (data.class_count - 1)
    # Indexed by predicted class, then by true class.
    utility_matrix = (-regrets.T / (mean_regret or 1)).astype(np.float32)
    weights = data.weights.astype(np.float32)

    real_rows, class_factors, sample_fraction = subsample_keeping_rare_classes(
        dataset.true_labels, _MAX_REAL_ROWS, rng
    )
    utility_matrix *= class_factors
    # Sorted by class, so that a rule's rows are close together in memory.
    real_rows = real_rows[np.argsort(data.class_codes[real_rows], kind="stable")]
    bin_codes = data.bin_codes.take(real_rows, axis=1)
    utility = utility_matrix.take(data.class_codes[real_rows], axis=1) * weights[real_rows]
    if row_count in DISTILLATION_ROW_RANGE:
        synthetic_codes, source_rows = _synthesize_rows_from_forest_neighbors(
            data, forest, row_count + _EXTRA_SYNTHETIC_ROWS, rng
        )
        soft_labels = forest.predict_probabilities(synthetic_codes)
        # einsum, unlike a matrix product, sums in the same order for any thread count.
        expected_utility = np.einsum("ck,rk->cr", utility_matrix, soft_labels)
        synthetic_utility = expected_utility * weights[source_rows]
        synthetic_utility *= (1 - _REAL_WEIGHT_FRACTION) * row_count / len(source_rows)
        bin_codes = np.hstack([bin_codes, synthetic_codes])
        utility = np.hstack([utility * _REAL_WEIGHT_FRACTION, synthetic_utility])
    return DistilledRows(bin_codes, np.ascontiguousarray(utility), sample_fraction)


def subsample_keeping_rare_classes(
    true_labels: CategoricalColumn, sample_size: int, rng: np.random.Generator
) -> _RowIndicesClassWeightsAndSampleFraction:
    """Sample about `sample_size` rows, at a higher rate from the rare classes of `true_labels`.

    Return the row indices, the weight of each class that corrects for its sampling rate, and the
    fraction of the table that the weighted sample represents.
    """
    class_sizes = true_labels.label_counts
    row_indices = np.arange(len(true_labels.codes))
    uniform_rate = min(1.0, sample_size / len(row_indices))
    min_rows_per_class = sample_size / 10 / len(class_sizes)
    sampling_rates = np.clip(min_rows_per_class / class_sizes.clip(1), uniform_rate, 1)
    sample_fraction = float(sampling_rates.min())
    if sample_fraction < 1:
        draws = rng.random(len(row_indices), np.float32)
        row_indices = row_indices[draws < sampling_rates[true_labels.codes]]
    return row_indices, sample_fraction / sampling_rates, sample_fraction


def _synthesize_rows_from_forest_neighbors(
    data: BinnedArrays, forest: RandomForest, synthetic_count: int, rng: np.random.Generator
) -> _BinCodesAndSourceRowIndices:
    """Copy random real rows, replacing some cells with those of rows that are close in a tree.

    Return the synthetic rows' bin codes, and the index of the real row that each was copied from.
    """
    leaf_order = forest.nodes.row_indices  # each tree's rows, leaf by leaf
    rows_per_tree = len(leaf_order) // forest.tree_count
    positions = np.sort(rng.integers(0, len(leaf_order), synthetic_count))
    positions = positions[np.argsort(data.class_codes[leaf_order[positions]], kind="stable")]
    tree_starts = positions - positions % rows_per_tree
    source_rows = leaf_order[positions]
    synthetic_codes = data.bin_codes.take(source_rows, axis=1)
    # The distance is log-uniform, so closer neighbors are more likely.
    exponents = np.linspace(-1, 1, 256)
    max_distance = rows_per_tree * _MAX_NEIGHBOR_DISTANCE
    distances = np.copysign(max_distance ** np.abs(exponents), exponents).astype(np.int64)
    for attribute_index, codes in enumerate(data.bin_codes):
        draws = rng.random(synthetic_count, np.float32)
        swapped_rows = np.flatnonzero(draws < _CELL_SWAP_PROBABILITY)
        offsets = distances[rng.integers(0, len(distances), len(swapped_rows))]
        positions_in_tree = (positions[swapped_rows] + offsets) % rows_per_tree
        donor_rows = leaf_order[tree_starts[swapped_rows] + positions_in_tree]
        synthetic_codes[attribute_index, swapped_rows] = codes[donor_rows]
    return synthetic_codes, source_rows
