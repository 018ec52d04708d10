"""Level-wise tree growth: kernels evaluate the splits and partition the rows; Python selects."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from inducer._util.jit import is_jit_enabled, jit_kernel
from inducer._util.progress import report_progress
from inducer._util.threads import get_thread_count, map_in_parallel
from inducer.data.columns import FloatArray, IndexArray
from inducer.learners.tree.binning import (
    FIRST_VALUE_BIN,
    MISSING_BIN,
    OTHER_BIN,
    BinCodeArray,
    BinnedDataset,
    Int64Array,
    NominalBins,
)
from inducer.learners.tree.histogram import RowIndexArray
from inducer.learners.tree.impurity import TIE_TOLERANCE, build_xlogx_table
from inducer.learners.tree.nodes import (
    BRANCH_COUNT,
    CUT_BIN,
    FIELD_COUNT,
    FIRST_CHILD,
    MISSING_BRANCH,
    MULTIWAY_ANCESTOR,
    MULTIWAY_SPLIT,
    NO_NODE,
    NO_SPLIT,
    NULL_SPLIT,
    ROUTE_OFFSET,
    ROW_END,
    ROW_START,
    SPLIT_ATTRIBUTE,
    SPLIT_TYPE,
    SUBSET_SPLIT,
    THRESHOLD_SPLIT,
    UNASSIGNED_BRANCH,
    NodeArrays,
    RouteArray,
    count_node_rows,
    create_partition_workspace,
    partition_nodes,
)
from inducer.learners.tree.split_search import (
    SplitCandidates,
    SplitConfig,
    SplitJobs,
    create_split_workspace,
    search_splits,
)
from inducer.models.rule_counts import sum_weights_by_class

_MAX_ATTRIBUTE_DRAWS = 4
_MAX_RESERVED_NODES = 1 << 19
# A table with fewer rows fits in the CPU cache, so its rows are never renumbered.
_MIN_ROWS_TO_RENUMBER = 200_000
# The row counts of a node that fits in the outer and in the inner CPU cache.
_CACHE_SIZES_IN_ROWS = 100_000, 1000
_NODE_OVERHEAD_IN_ROWS = 100
# The minimum rows that justify a thread, and the maximum that keeps Ctrl-C responsive.
_ROWS_PER_TASK_RANGE = (30_000, 3_000_000)

# Maps candidate splits and their attribute indices to scores of shape (node, attribute).
# The highest score wins, and -inf never does.
SplitScorer = Callable[[SplitCandidates, Int64Array], FloatArray]


@dataclass(frozen=True)
class LevelCandidates:
    """The candidate splits and scores of one tree level, indexed by node and then attribute."""

    node_indices: Int64Array
    splits: SplitCandidates
    scores: FloatArray


class TreeGrower:
    """A builder that grows one decision tree per row sample, all of them one level at a time.

    The root of tree i is node i.

    Attributes:
        arrays: The arrays of `binned_dataset`, whose rows may be renumbered during growth.
        nodes: The node storage, of which the first `node_count` entries are in use.
        recorded_levels: The candidates of each level, if `grow_trees` was asked to record them.
        row_buffer: Scratch space for partitioning rows.
    """

    def __init__(
        self,
        binned_dataset: BinnedDataset,
        row_samples: Sequence[IndexArray],
        split_config: SplitConfig,
    ) -> None:
        self.binned_dataset = binned_dataset
        self.arrays = arrays = binned_dataset.arrays
        self.split_config = split_config
        sample_sizes = np.array([len(sample) for sample in row_samples])
        fields = np.zeros((len(row_samples), FIELD_COUNT), np.int32)
        fields[:, ROW_END] = np.cumsum(sample_sizes)
        fields[:, ROW_START] = fields[:, ROW_END] - sample_sizes
        fields[:, MULTIWAY_ANCESTOR] = NO_NODE
        class_weights = [
            sum_weights_by_class(
                arrays.class_codes[sample],
                arrays.weights[sample] if arrays.is_weighted else None,
                arrays.class_count,
            )
            for sample in row_samples
        ]
        row_indices = np.concatenate(row_samples, dtype=np.uint32, casting="unsafe")
        self._multiway_layouts, routes = _build_multiway_layouts_and_branch_tables(
            binned_dataset, split_config
        )
        self.nodes = NodeArrays(fields, np.array(class_weights, np.float64), routes, row_indices)
        self.node_count = len(row_samples)
        self.recorded_levels: list[LevelCandidates] = []
        self.row_buffer = np.empty_like(row_indices)
        # For each renumbering, the previous index of each row.
        self._row_permutations: list[RowIndexArray] = []
        self._pending_cache_sizes = list(_CACHE_SIZES_IN_ROWS)
        self._xlogx_table = build_xlogx_table(int(sample_sizes.max()))

    def grow_trees(
        self,
        score_splits: SplitScorer,
        max_depth: int | None = None,
        sample_attributes_for_node_count: Callable[[int], Int64Array] | None = None,
        record_candidate_splits_per_level: bool = False,
        max_leaf_errors: int = 0,
    ) -> NodeArrays:
        """Split nodes level by level on their best-scoring candidates, and return all the nodes.

        Args:
            score_splits: The function that scores the candidate splits.
            max_depth: The maximum number of levels of splits, or None for no limit.
            sample_attributes_for_node_count: A function from a node count to the attribute indices
                to try at each of that many nodes. By default every attribute is tried.
            record_candidate_splits_per_level: Whether to append each level's candidates to
                `recorded_levels`.
            max_leaf_errors: A node with at most this many misclassifications is not split.
        """
        level = np.arange(self.node_count)
        depth = 0
        depth_limit = math.inf if max_depth is None else max_depth
        draw_counts: Counter[int] = Counter()
        attribute_count = len(self.arrays.bin_counts)
        repeat_all_attributes = partial(np.repeat, [np.arange(attribute_count)], axis=0)
        while attribute_count and depth < depth_limit:
            level = self._select_splittable_nodes(level, max_leaf_errors)
            if not len(level):
                break
            if self._should_reorder_rows_for_cache_locality(level):
                self._reorder_rows_for_cache_locality()
            report_progress(f"growing trees: level {depth + 1}")
            attribute_indices = (sample_attributes_for_node_count or repeat_all_attributes)(
                len(level)
            )
            splits = self._search_splits(level, attribute_indices, np.zeros_like(level))
            scores = np.where(
                splits.split_types == NO_SPLIT, -np.inf, score_splits(splits, attribute_indices)
            )
            if record_candidate_splits_per_level:
                self.recorded_levels.append(LevelCandidates(level, splits, scores))
            best_scores = scores.max(axis=1, keepdims=True)
            # A tie goes to the first candidate.
            best_candidates = (scores >= best_scores - TIE_TOLERANCE).argmax(axis=1)
            split_positions = np.flatnonzero(best_scores > -np.inf)
            winners = split_positions, best_candidates[split_positions]
            children = self._split_nodes(
                level[split_positions],
                attribute_indices[winners],
                splits.split_types[winners],
                splits.cut_bins[winners],
            )
            # A node whose sampled attributes were all constant gets a new sample.
            unsplit_nodes = (
                np.delete(level, split_positions) if sample_attributes_for_node_count else level[:0]
            )
            draw_counts.update(unsplit_nodes.tolist())
            retried_nodes = [
                node for node in unsplit_nodes.tolist() if draw_counts[node] < _MAX_ATTRIBUTE_DRAWS
            ]
            level = np.concatenate([np.array(retried_nodes, np.int64), children])
            depth += 1
        return self.nodes._replace(
            fields=self.nodes.fields[: self.node_count],
            class_weights=self.nodes.class_weights[: self.node_count],
        )

    def map_row_indices_to_original_order(self, nodes: NodeArrays) -> NodeArrays:
        """Return `nodes` with row indices that refer to the original dataset.

        The grower's own nodes index `arrays`, whose rows may have been renumbered.
        """
        for permutation in reversed(self._row_permutations):
            nodes = nodes._replace(row_indices=permutation[nodes.row_indices])
        return nodes

    def _should_reorder_rows_for_cache_locality(self, node_indices: Int64Array) -> bool:
        """Return whether to reorder rows for cache locality, as most are in cache-sized nodes.

        Each cache size triggers this only once.
        """
        total_row_count = len(self.nodes.row_indices)
        if len(self.arrays.class_codes) < max(_MIN_ROWS_TO_RENUMBER, total_row_count):
            return False
        row_counts = self._count_node_rows(node_indices)
        previous_sizes = self._pending_cache_sizes
        self._pending_cache_sizes = [
            cache_size
            for cache_size in previous_sizes
            if 2 * row_counts[row_counts < cache_size].sum() <= total_row_count
        ]
        return self._pending_cache_sizes != previous_sizes

    def _reorder_rows_for_cache_locality(self) -> None:
        """Make each node's rows contiguous in `arrays`, which halves the time of deeper levels."""
        arrays = self.arrays
        permutation = self.nodes.row_indices
        new_codes = np.empty((len(arrays.bin_codes) + 1, len(permutation)), np.uint16)
        column_pairs = zip((*arrays.bin_codes, arrays.class_codes), new_codes, strict=True)
        map_in_parallel(
            lambda pair: _copy_bin_codes_at_row_indices(*pair, permutation), column_pairs, True
        )
        weights = arrays.weights[permutation] if arrays.is_weighted else arrays.weights
        self.arrays = arrays._replace(
            bin_codes=new_codes[:-1], class_codes=new_codes[-1], weights=weights
        )
        self._row_permutations.append(permutation)
        self.nodes = self.nodes._replace(row_indices=np.arange(len(permutation), dtype=np.uint32))

    def _select_splittable_nodes(
        self, node_indices: Int64Array, max_leaf_errors: int
    ) -> Int64Array:
        """Return the nodes with enough rows for two branches and over `max_leaf_errors` errors."""
        large_nodes = node_indices[
            self._count_node_rows(node_indices) >= 2 * self.split_config.min_rows
        ]
        class_weights = np.ascontiguousarray(self.nodes.class_weights.take(large_nodes, axis=0).T)
        errors = class_weights.sum(axis=0) - class_weights.max(axis=0)
        return np.compress(errors > max_leaf_errors, large_nodes)

    def _count_node_rows(self, node_indices: Int64Array) -> Int64Array:
        """Return the number of training rows at each of `node_indices`."""
        row_counts: Int64Array = count_node_rows(self.nodes, node_indices)
        return row_counts

    def divide_node_jobs_into_balanced_ranges(
        self, node_indices: Int64Array, jobs_per_node: int = 1
    ) -> list[tuple[int, int]]:
        """Divide the tree nodes' parallel jobs into (start, end) ranges of similar row counts."""
        node_costs = count_node_rows(self.nodes, node_indices) + _NODE_OVERHEAD_IN_ROWS
        cumulative_costs = np.cumsum(np.append(0, node_costs))
        total_cost = int(cumulative_costs[-1]) * jobs_per_node
        min_task_cost, max_task_cost = _ROWS_PER_TASK_RANGE
        preferred_task_count = min(total_cost // min_task_cost, 4 * get_thread_count())
        task_count = max(preferred_task_count, total_cost // max_task_cost, 1)
        cost_bounds = np.arange(task_count + 1) * cumulative_costs[-1] / task_count
        node_bounds = np.interp(cost_bounds, cumulative_costs, np.arange(len(cumulative_costs)))
        job_bounds = dict.fromkeys(round(bound * jobs_per_node) for bound in node_bounds.tolist())
        return list(pairwise(job_bounds))

    def _search_splits(
        self,
        node_indices: Int64Array,
        attribute_indices: Int64Array,
        output_bin_to_branch_offsets: Int64Array,
    ) -> SplitCandidates:
        """Return the best split for each node and each of its `attribute_indices`."""
        jobs = SplitJobs(node_indices, attribute_indices, output_bin_to_branch_offsets)
        # Transposed, because numpy compares a few long rows faster than many short ones.
        shape = attribute_indices.shape[::-1]
        integer_buffers = np.empty((2, *shape), np.int64)
        float_buffers = np.zeros((3, *shape))
        candidates = SplitCandidates(
            split_types=integer_buffers[0],
            gains=float_buffers[0],
            split_information=float_buffers[1],
            cut_bins=integer_buffers[1],
            mdl_penalties=float_buffers[2],
        )

        def search_splits_in_range(job_range: tuple[int, int]) -> None:
            workspace = create_split_workspace(self.arrays, self._xlogx_table)
            search_splits(
                self.arrays, self.nodes, jobs, *job_range, self.split_config, workspace, candidates
            )

        job_ranges = self.divide_node_jobs_into_balanced_ranges(
            node_indices, attribute_indices.shape[1]
        )
        map_in_parallel(search_splits_in_range, job_ranges, is_jit_enabled())
        return SplitCandidates._make(array.T for array in candidates)

    def _split_nodes(
        self,
        node_indices: Int64Array,
        attribute_indices: Int64Array,
        split_types: Int64Array,
        cut_bins: Int64Array,
    ) -> Int64Array:
        """Apply one split to each of `node_indices`, and return the indices of the new children."""
        bin_counts = self.arrays.bin_counts[attribute_indices]
        binary_layout = np.array((0, 2, UNASSIGNED_BRANCH))
        route_offsets, branch_counts, missing_branches = np.where(
            split_types == MULTIWAY_SPLIT,
            self._multiway_layouts[:, attribute_indices],
            binary_layout[:, None],
        )
        missing_branches[split_types == NULL_SPLIT] = 1
        is_subset = split_types == SUBSET_SPLIT
        if is_subset.any():
            # Allocate a routing table for each subset split, and repeat its search to fill it.
            route_sizes = bin_counts[is_subset]
            route_offsets[is_subset] = len(self.nodes.routes) + np.cumsum(route_sizes) - route_sizes
            routes = np.concatenate([self.nodes.routes, np.zeros(route_sizes.sum(), np.int16)])
            self.nodes = self.nodes._replace(routes=routes)
            self._search_splits(
                node_indices[is_subset],
                attribute_indices[is_subset, None],
                route_offsets[is_subset],
            )

        children = np.arange(self.node_count, self.node_count + branch_counts.sum())
        self._ensure_node_capacity(len(children))
        first_children = self.node_count + np.cumsum(branch_counts) - branch_counts
        is_threshold = split_types == THRESHOLD_SPLIT
        fields = self.nodes.fields
        fields[node_indices, SPLIT_ATTRIBUTE] = attribute_indices
        fields[node_indices, SPLIT_TYPE] = split_types
        fields[node_indices, CUT_BIN] = np.where(is_threshold, cut_bins, bin_counts)
        fields[node_indices, ROUTE_OFFSET] = route_offsets
        fields[node_indices, MISSING_BRANCH] = missing_branches
        fields[node_indices, FIRST_CHILD] = first_children
        fields[node_indices, BRANCH_COUNT] = branch_counts
        self.node_count += len(children)

        def partition_nodes_in_range(job_range: tuple[int, int]) -> None:
            start, end = job_range
            workspace = create_partition_workspace(self.arrays, self.row_buffer)
            partition_nodes(self.arrays, self.nodes, node_indices[start:end], workspace)

        job_ranges = self.divide_node_jobs_into_balanced_ranges(node_indices)
        map_in_parallel(partition_nodes_in_range, job_ranges, is_jit_enabled())
        return children

    def _ensure_node_capacity(self, new_node_count: int) -> None:
        required_capacity = self.node_count + new_node_count
        if required_capacity > len(self.nodes.fields):
            # Capacity that is never written uses no memory, whereas each reallocation copies all.
            expected_node_count = len(self.nodes.row_indices) // self.arrays.class_count
            capacity = max(2 * required_capacity, min(expected_node_count, _MAX_RESERVED_NODES))
            fields = np.zeros((capacity, FIELD_COUNT), np.int32)
            class_weights = np.zeros((capacity, self.arrays.class_count))
            fields[: self.node_count] = self.nodes.fields[: self.node_count]
            class_weights[: self.node_count] = self.nodes.class_weights[: self.node_count]
            self.nodes = self.nodes._replace(fields=fields, class_weights=class_weights)


@jit_kernel
def _copy_bin_codes_at_row_indices(
    source_codes: BinCodeArray, output_codes: BinCodeArray, row_indices: RowIndexArray
) -> None:
    for i in range(len(row_indices)):
        output_codes[i] = source_codes[row_indices[i]]


def _build_multiway_layouts_and_branch_tables(
    binned_dataset: BinnedDataset, split_config: SplitConfig
) -> tuple[Int64Array, RouteArray]:
    """Build the bin-to-branch table of the multiway split on each nominal attribute.

    The branches are the values in order, then `OTHER_BIN` and `MISSING_BIN` if they have rows.

    Returns:
        An array of shape (3, attribute_count) with each attribute's route offset, branch count and
        missing-value branch; and the concatenated tables.
    """
    layouts = np.zeros((3, len(binned_dataset.attribute_bins)), np.int64)
    routes = [0]
    for attribute_index, bins in enumerate(binned_dataset.attribute_bins):
        if isinstance(bins, NominalBins) and not split_config.uses_subset_splits:
            route = [0] * FIRST_VALUE_BIN + list(range(len(bins.values)))
            if bins.has_other:
                route[OTHER_BIN] = max(route) + 1
            if binned_dataset.has_missing[attribute_index]:
                route[MISSING_BIN] = max(route) + 1
            layouts[:, attribute_index] = len(routes), max(route) + 1, route[MISSING_BIN]
            routes += route
    return layouts, np.array(routes, np.int16)
