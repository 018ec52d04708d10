"""The search for the best split of one attribute at one node, shared by all tree growers."""

import math
from typing import NamedTuple

import numpy as np

from inducer._util.jit import jit_helper, jit_kernel
from inducer.data.columns import FloatArray
from inducer.learners.tree.binning import (
    FIRST_VALUE_BIN,
    MISSING_BIN,
    OTHER_BIN,
    BinnedArrays,
    Int64Array,
)
from inducer.learners.tree.histogram import (
    Histogram,
    clear_histogram,
    create_histogram,
    fill_histogram_and_count_present_bins,
    store_and_count_present_classes,
)
from inducer.learners.tree.impurity import (
    TIE_TOLERANCE,
    compute_class_impurity_summand,
    compute_information_gain,
    compute_weighted_impurity,
)
from inducer.learners.tree.nodes import (
    MULTIWAY_SPLIT,
    NO_SPLIT,
    NULL_SPLIT,
    ROW_END,
    ROW_START,
    SUBSET_SPLIT,
    THRESHOLD_SPLIT,
    NodeArrays,
    RouteArray,
    is_attribute_used_by_multiway_ancestor,
)

# A subset split tries one ordering of the bins for each of this many most frequent classes.
_MAX_BIN_ORDERINGS = 4

type _ImpurityPositionLeftWeightAndCutCount = tuple[float, int, float, int]
type _ImpurityAndBranchWeightXLogXSum = tuple[float, float]


class SplitConfig(NamedTuple):
    """The impurity criterion and the constraints of the split search."""

    uses_gini: bool = False  # otherwise entropy
    uses_subset_splits: bool = False  # two groups of nominal values, not one branch per value
    min_rows: int = 1  # the row count that at least two branches must have
    has_mdl_penalty: bool = False  # C4.5's guards against splits that fit noise


class SplitJobs(NamedTuple):
    """The (node, attribute) pairs to search. Each pair is a job; jobs are numbered node by node."""

    node_indices: Int64Array
    attribute_indices: Int64Array  # shape (node_count, attributes per node)
    route_offsets: Int64Array  # per node: where to write a subset split's routes, or 0 to skip


class SplitCandidates(NamedTuple):
    """The best split of each (node, attribute) pair, as parallel two-dimensional arrays."""

    split_types: Int64Array
    gains: FloatArray
    split_information: FloatArray  # the entropy of the branch sizes: the gain ratio's divisor
    cut_bins: Int64Array  # the last bin of the first branch
    mdl_penalties: FloatArray  # already subtracted from `gains`


class SplitWorkspace(NamedTuple):
    """One thread's scratch buffers for the split search."""

    histogram: Histogram
    sort_keys: FloatArray  # per bin
    non_missing_weights: FloatArray  # per item of `histogram.present_classes`
    left_weights: FloatArray  # the same, for the bins before the current cut
    xlogx_table: FloatArray  # x·log2(x) for integer x; empty if weights can be fractional


def create_split_workspace(arrays: BinnedArrays, xlogx_table: FloatArray) -> SplitWorkspace:
    """Allocate the buffers that one thread needs to run `search_splits` on `arrays`."""
    histogram = create_histogram(arrays)
    non_missing_weights, left_weights = np.zeros((2, arrays.class_count))
    return SplitWorkspace(
        histogram=histogram,
        sort_keys=np.zeros(len(histogram.present_bins)),
        non_missing_weights=non_missing_weights,
        left_weights=left_weights,
        xlogx_table=xlogx_table[:0] if arrays.is_weighted else xlogx_table,
    )


@jit_helper
def _sort_present_bins_by_workspace_sort_keys(
    histogram: Histogram, workspace: SplitWorkspace, bin_count: int
) -> None:
    """Shell-sort `histogram.present_bins` in place by `workspace.sort_keys`, then by bin code."""
    gap = bin_count
    while gap > 1:
        gap = gap // 3 if gap > 12 else 1
        for i in range(gap, bin_count):
            inserted_bin = histogram.present_bins[i]
            j = i
            while j >= gap:
                previous_bin = histogram.present_bins[j - gap]
                if workspace.sort_keys[previous_bin] < workspace.sort_keys[inserted_bin] or (
                    workspace.sort_keys[previous_bin] == workspace.sort_keys[inserted_bin]
                    and previous_bin < inserted_bin
                ):
                    break
                histogram.present_bins[j] = previous_bin
                j -= gap
            histogram.present_bins[j] = inserted_bin


@jit_helper
def _find_best_binary_cut(
    histogram: Histogram,
    workspace: SplitWorkspace,
    bin_count: int,
    class_count: int,
    row_count: int,
    min_branch_rows: float,
    uses_gini: bool,
) -> _ImpurityPositionLeftWeightAndCutCount:
    """Find the position in `histogram.present_bins` that splits them with the lowest impurity.

    Returns:
        The weighted impurity after the cut (infinite if no cut is valid), the number of bins before
        the cut, their weight, and the number of valid cuts.
    """
    total_weight = left_weight = best_left_weight = 0.0
    for i in range(class_count):
        workspace.left_weights[i] = 0.0
        total_weight += workspace.non_missing_weights[i]
    best_impurity = math.inf
    best_position = left_row_count = valid_cut_count = 0
    for position in range(bin_count - 1):
        bin_code = histogram.present_bins[position]
        next_bin_code = histogram.present_bins[position + 1]
        left_row_count += histogram.row_counts[bin_code]
        adjacent_class_count = 0  # the classes in this bin and the next
        for i in range(class_count):
            class_index = histogram.present_classes[i]
            bin_weight = histogram.class_weights[bin_code, class_index]
            workspace.left_weights[i] += bin_weight
            left_weight += bin_weight
            adjacent_weight = bin_weight + histogram.class_weights[next_bin_code, class_index]
            adjacent_class_count += 1 if adjacent_weight > 0 else 0
        right_row_count = row_count - left_row_count
        if left_row_count < min_branch_rows or right_row_count < min_branch_rows:
            continue
        valid_cut_count += 1
        # The best cut is never inside a run of one class (Fayyad and Irani, 1992).
        if (
            adjacent_class_count < 2
            and valid_cut_count > 1
            and right_row_count - histogram.row_counts[next_bin_code] >= min_branch_rows
        ):
            continue
        left_terms = right_terms = 0.0
        for i in range(class_count):
            left_class_weight = workspace.left_weights[i]
            right_class_weight = workspace.non_missing_weights[i] - left_class_weight
            left_terms += compute_class_impurity_summand(
                left_class_weight, uses_gini, workspace.xlogx_table
            )
            right_terms += compute_class_impurity_summand(
                right_class_weight, uses_gini, workspace.xlogx_table
            )
        impurity = compute_weighted_impurity(
            left_weight, left_terms, uses_gini, workspace.xlogx_table
        )
        impurity += compute_weighted_impurity(
            total_weight - left_weight, right_terms, uses_gini, workspace.xlogx_table
        )
        if impurity < best_impurity - TIE_TOLERANCE * total_weight:
            best_impurity = impurity
            best_position = position + 1
            best_left_weight = left_weight
    return best_impurity, best_position, best_left_weight, valid_cut_count


@jit_helper
def _sort_bins_by_class_fraction(
    histogram: Histogram,
    workspace: SplitWorkspace,
    bin_count: int,
    class_count: int,
    class_index: int,
) -> None:
    for position in range(bin_count):
        bin_code = histogram.present_bins[position]
        bin_weight = TIE_TOLERANCE
        for i in range(class_count):
            bin_weight += histogram.class_weights[bin_code, histogram.present_classes[i]]
        workspace.sort_keys[bin_code] = histogram.class_weights[bin_code, class_index] / bin_weight
    _sort_present_bins_by_workspace_sort_keys(histogram, workspace, bin_count)


@jit_helper
def _evaluate_multiway_split(
    histogram: Histogram,
    workspace: SplitWorkspace,
    bin_count: int,
    class_count: int,
    config: SplitConfig,
) -> _ImpurityAndBranchWeightXLogXSum:
    """Return the weighted impurity of one branch per bin, and Σ w·log2(w) of the branch weights.

    The impurity is infinite unless two branches have at least `config.min_rows` rows.
    """
    impurity = size_terms = 0.0
    large_branch_count = 0
    for position in range(bin_count):
        bin_code = histogram.present_bins[position]
        bin_weight = class_terms = 0.0
        for i in range(class_count):
            class_weight = histogram.class_weights[bin_code, histogram.present_classes[i]]
            bin_weight += class_weight
            class_terms += compute_class_impurity_summand(
                class_weight, config.uses_gini, workspace.xlogx_table
            )
        impurity += compute_weighted_impurity(
            bin_weight, class_terms, config.uses_gini, workspace.xlogx_table
        )
        size_terms += compute_class_impurity_summand(bin_weight, False, workspace.xlogx_table)
        large_branch_count += 1 if histogram.row_counts[bin_code] >= config.min_rows else 0
    return (impurity if large_branch_count >= 2 else math.inf), size_terms


@jit_helper
def _fill_subset_split_bin_to_branch_table(
    histogram: Histogram,
    present_bin_count: int,
    cut_position: int,
    larger_branch: int,
    total_bin_count: int,
    route: RouteArray,
) -> None:
    """Write each bin's branch to `route`: 0 for the present bins before `cut_position`, else 1.

    Bins that do not occur at the node go to `larger_branch`.
    """
    for bin_code in range(OTHER_BIN, total_bin_count):
        route[bin_code] = larger_branch
    for position in range(present_bin_count):
        route[histogram.present_bins[position]] = 0 if position < cut_position else 1


@jit_kernel
def search_splits(
    arrays: BinnedArrays,
    nodes: NodeArrays,
    jobs: SplitJobs,
    start_job: int,
    end_job: int,
    config: SplitConfig,
    workspace: SplitWorkspace,
    output: SplitCandidates,
) -> None:
    """Write to `output` the best split of each (node, attribute) job in [`start_job`, `end_job`).

    The arrays of `output` are indexed by attribute, then node. Gain is measured on the rows with a
    non-missing value, and scaled by their fraction of the node's weight.
    """
    uses_gini = config.uses_gini
    histogram = workspace.histogram
    xlogx_table = workspace.xlogx_table
    for job_index in range(start_job, end_job):
        node_position, attribute_position = divmod(job_index, jobs.attribute_indices.shape[1])
        node_index = jobs.node_indices[node_position]
        attribute_index = jobs.attribute_indices[node_position, attribute_position]
        route_offset = jobs.route_offsets[node_position]
        output_index = (attribute_position, node_position)
        if is_attribute_used_by_multiway_ancestor(nodes, node_index, attribute_index):
            output.split_types[output_index] = NO_SPLIT
            output.gains[output_index] = -math.inf
            output.cut_bins[output_index] = 0
            continue

        # Count the node's rows. "Known" rows are those whose value is not missing.
        row_start, row_end = nodes.fields[node_index, ROW_START], nodes.fields[node_index, ROW_END]
        row_indices = nodes.row_indices[row_start:row_end]
        bin_count = fill_histogram_and_count_present_bins(
            arrays, row_indices, attribute_index, histogram
        )
        class_count = store_and_count_present_classes(nodes.class_weights[node_index], histogram)
        known_weight = missing_weight = known_terms = missing_terms = node_terms = 0.0
        for i in range(class_count):
            class_index = histogram.present_classes[i]
            class_missing_weight = histogram.class_weights[MISSING_BIN, class_index]
            class_known_weight = nodes.class_weights[node_index, class_index] - class_missing_weight
            workspace.non_missing_weights[i] = class_known_weight
            known_weight += class_known_weight
            missing_weight += class_missing_weight
            known_terms += compute_class_impurity_summand(
                class_known_weight, uses_gini, xlogx_table
            )
            missing_terms += compute_class_impurity_summand(
                class_missing_weight, uses_gini, xlogx_table
            )
            class_weight = class_known_weight + class_missing_weight
            node_terms += compute_class_impurity_summand(class_weight, uses_gini, xlogx_table)
        node_weight = known_weight + missing_weight
        nonzero_weight = node_weight + TIE_TOLERANCE * TIE_TOLERANCE  # safe as a divisor
        known_row_count = len(row_indices) - int(histogram.row_counts[MISSING_BIN])
        impurity_before = compute_weighted_impurity(
            known_weight, known_terms, uses_gini, xlogx_table
        )

        # Find the best split of the known rows.
        is_ordered = arrays.is_ordered[attribute_index]
        impurity_after = math.inf
        size_terms = mdl_penalty = 0.0
        cut_bin = 0
        if is_ordered:
            split_type = THRESHOLD_SPLIT
        elif config.uses_subset_splits:
            split_type = SUBSET_SPLIT
        else:
            split_type = MULTIWAY_SPLIT
        if bin_count > 1 and split_type == MULTIWAY_SPLIT:
            impurity_after, size_terms = _evaluate_multiway_split(
                histogram, workspace, bin_count, class_count, config
            )
        elif bin_count > 1:
            min_rows = float(config.min_rows)
            description_bits = 0.0
            if is_ordered and config.has_mdl_penalty:
                min_rows = max(min_rows, min(25.0, 0.1 * known_row_count / arrays.class_count))
            # For two classes, the best subset is a cut of the bins sorted by one class's fraction.
            needs_one_ordering = is_ordered or class_count <= 2 or bin_count == 2
            for i in range(1 if needs_one_ordering else min(class_count, _MAX_BIN_ORDERINGS)):
                if not is_ordered:
                    _sort_bins_by_class_fraction(
                        histogram, workspace, bin_count, class_count, histogram.present_classes[i]
                    )
                impurity, cut_position, left_weight, cut_count = _find_best_binary_cut(
                    histogram,
                    workspace,
                    bin_count,
                    class_count,
                    known_row_count,
                    min_rows,
                    uses_gini,
                )
                if impurity < impurity_after - TIE_TOLERANCE * nonzero_weight:
                    impurity_after = impurity
                    cut_bin = int(histogram.present_bins[cut_position - 1])
                    size_terms = compute_class_impurity_summand(left_weight, False, xlogx_table)
                    size_terms += compute_class_impurity_summand(
                        known_weight - left_weight, False, xlogx_table
                    )
                    description_bits = (
                        math.log2(cut_count) if is_ordered else float(bin_count - FIRST_VALUE_BIN)
                    )
                    if route_offset > 0:
                        larger_branch = int(left_weight * 2 < known_weight)
                        _fill_subset_split_bin_to_branch_table(
                            histogram,
                            bin_count,
                            cut_position,
                            larger_branch,
                            arrays.bin_counts[attribute_index],
                            nodes.routes[route_offset:],
                        )
            if config.has_mdl_penalty and not uses_gini:
                impurity_after += description_bits
                mdl_penalty = description_bits / nonzero_weight
        gain = compute_information_gain(impurity_before, impurity_after, nonzero_weight)

        # Compare it with the split of the known rows from the missing ones.
        if min(known_row_count, histogram.row_counts[MISSING_BIN]) >= config.min_rows:
            null_split_impurity = impurity_before + compute_weighted_impurity(
                missing_weight, missing_terms, uses_gini, xlogx_table
            )
            node_impurity = compute_weighted_impurity(
                node_weight, node_terms, uses_gini, xlogx_table
            )
            null_gain = compute_information_gain(node_impurity, null_split_impurity, nonzero_weight)
            if null_gain > gain + TIE_TOLERANCE:
                split_type = NULL_SPLIT
                gain = null_gain
                size_terms = compute_class_impurity_summand(known_weight, False, xlogx_table)
                mdl_penalty = 0.0
        size_terms += compute_class_impurity_summand(missing_weight, False, xlogx_table)
        output.split_types[output_index] = split_type if gain > -math.inf else NO_SPLIT
        output.gains[output_index] = gain
        output.cut_bins[output_index] = cut_bin
        output.mdl_penalties[output_index] = mdl_penalty
        output.split_information[output_index] = (
            compute_weighted_impurity(node_weight, size_terms, False, xlogx_table) / nonzero_weight
        )
        clear_histogram(histogram, bin_count, class_count)
