"""Decision trees as flat arrays, with the kernels that partition rows and route them to leaves."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from inducer._util.jit import IntegerLike, jit_helper, jit_kernel
from inducer.data.columns import BoolArray, FloatArray
from inducer.learners.tree.binning import MISSING_BIN, BinCodeArray, BinnedArrays, Int64Array
from inducer.learners.tree.histogram import (
    Histogram,
    RowIndexArray,
    clear_histogram,
    create_histogram,
    fill_histogram_and_count_present_bins,
    store_and_count_present_classes,
)

# The column indices of `NodeArrays.fields`.
FIELD_COUNT = 13
(
    SPLIT_ATTRIBUTE,
    SPLIT_TYPE,
    CUT_BIN,  # the last bin of a threshold split's first branch
    ROUTE_OFFSET,  # the start of the node's table in `NodeArrays.routes`, or 0 if CUT_BIN decides
    MISSING_BRANCH,  # the branch that rows with a missing value take
    FIRST_CHILD,  # a node's children have consecutive indices, greater than its own
    BRANCH_COUNT,  # 0 for a leaf
    ROW_START,  # the node's slice of `NodeArrays.row_indices`
    ROW_END,
    BIN_BELOW_CUT,  # the bins nearest to the cut that occur in the node's rows
    BIN_ABOVE_CUT,
    IS_STALE,  # whether the node has rows that are not yet partitioned among its children
    MULTIWAY_ANCESTOR,  # the nearest ancestor with a multiway split, or NO_NODE
) = range(FIELD_COUNT)
UNASSIGNED_BRANCH = NO_NODE = -1
# The values of SPLIT_TYPE.
NO_SPLIT, THRESHOLD_SPLIT, MULTIWAY_SPLIT, SUBSET_SPLIT, NULL_SPLIT = range(5)

RouteArray = NDArray[np.int16]


class NodeArrays(NamedTuple):
    """The nodes of one or more decision trees, stored as arrays that numba kernels can take."""

    fields: NDArray[np.int32]  # shape (node_count, FIELD_COUNT)
    class_weights: FloatArray  # shape (node_count, class_count)
    routes: RouteArray  # the concatenated bin-to-branch tables of the nominal splits
    row_indices: RowIndexArray  # the training rows, ordered so that each node's are contiguous


class PartitionWorkspace(NamedTuple):
    """Scratch buffers for partitioning a node's rows among its children.

    Threads can share `row_buffer`, because each node uses only its own slice of it.
    """

    row_buffer: RowIndexArray
    histogram: Histogram
    bin_branches: NDArray[np.uint16]  # the branch of each bin
    branch_ends: RowIndexArray  # per branch: first its row count, then its next write position


def create_partition_workspace(
    arrays: BinnedArrays, row_buffer: RowIndexArray
) -> PartitionWorkspace:
    """Allocate one thread's buffers for `partition_node`, around the shared `row_buffer`."""
    histogram = create_histogram(arrays)
    max_bin_count = len(histogram.present_bins)
    return PartitionWorkspace(
        row_buffer=row_buffer,
        histogram=histogram,
        bin_branches=np.zeros(max_bin_count, np.uint16),
        branch_ends=np.zeros(max_bin_count + 1, np.uint32),
    )


@jit_helper
def count_node_rows(nodes: NodeArrays, node_index: IntegerLike) -> IntegerLike:
    """Return the number of training rows at `node_index`, which may be an array of indices."""
    return nodes.fields[node_index, ROW_END] - nodes.fields[node_index, ROW_START]


@jit_helper
def is_attribute_used_by_multiway_ancestor(
    nodes: NodeArrays, node_index: IntegerLike, attribute_index: IntegerLike
) -> bool:
    """Return whether an ancestor of `node_index` has a multiway split on `attribute_index`.

    The attribute is then constant at the node, so it cannot split it.
    """
    ancestor = nodes.fields[node_index, MULTIWAY_ANCESTOR]
    while ancestor != NO_NODE and nodes.fields[ancestor, SPLIT_ATTRIBUTE] != attribute_index:
        ancestor = nodes.fields[ancestor, MULTIWAY_ANCESTOR]
    return bool(ancestor != NO_NODE)


@jit_helper
def _select_branch_for_non_missing_bin(
    nodes: NodeArrays,
    bin_to_branch_table_offset: IntegerLike,
    threshold_bin: IntegerLike,
    bin_code: IntegerLike,
) -> IntegerLike:
    """Return the branch of `bin_code`, from its bin-to-branch table or else by `threshold_bin`."""
    # No `if` is needed: routes[0] is 0, and no bin exceeds the `threshold_bin` of a routed split.
    route_index = np.uint64(
        bin_to_branch_table_offset + bin_code * (bin_to_branch_table_offset > 0)
    )
    return nodes.routes[route_index] + (bin_code > threshold_bin)


@jit_helper
def select_branch(nodes: NodeArrays, node_index: int, bin_code: IntegerLike) -> IntegerLike:
    """Return the index of the branch that a row with `bin_code` takes at `node_index`."""
    fields = nodes.fields
    branch = _select_branch_for_non_missing_bin(
        nodes, fields[node_index, ROUTE_OFFSET], fields[node_index, CUT_BIN], bin_code
    )
    return fields[node_index, MISSING_BRANCH] if bin_code == MISSING_BIN else branch


@jit_helper
def _choose_branch_for_missing_values(
    nodes: NodeArrays, first_child: int, missing_weights: FloatArray
) -> int:
    """Return the branch, 0 or 1, whose Gini impurity grows least by adding `missing_weights`.

    A tie goes to the branch with the greater weight.
    """
    best_branch = 0
    min_increase = math.inf
    for branch in range(2):
        total = merged_total = square_sum = merged_square_sum = 1e-12
        for class_index in range(len(missing_weights)):
            weight = nodes.class_weights[first_child + branch, class_index]
            missing_weight = missing_weights[class_index]
            total += weight
            merged_total = merged_total + weight + missing_weight
            square_sum += weight * weight
            merged_square_sum += (weight + missing_weight) * (weight + missing_weight)
        increase = square_sum / total - merged_square_sum / merged_total - 1e-9 * total
        if increase < min_increase:
            best_branch = branch
            min_increase = increase
    return best_branch


@jit_helper
def _fill_branch_row_counts_and_class_weights(
    arrays: BinnedArrays,
    nodes: NodeArrays,
    node_index: int,
    row_indices: RowIndexArray,
    workspace: PartitionWorkspace,
) -> None:
    """Compute the class weights of the children of `node_index` from its `row_indices`.

    Also set the node's bins nearest to the cut and its missing-value branch, and store each bin's
    branch and each branch's row count in `workspace`.
    """
    node_fields = nodes.fields[node_index]
    histogram = workspace.histogram
    first_child = node_fields[FIRST_CHILD]
    cut_bin = node_fields[CUT_BIN]
    present_bin_count = fill_histogram_and_count_present_bins(
        arrays, row_indices, node_fields[SPLIT_ATTRIBUTE], histogram
    )
    present_class_count = store_and_count_present_classes(
        nodes.class_weights[node_index], histogram
    )
    for branch in range(node_fields[BRANCH_COUNT]):
        workspace.branch_ends[branch] = 0
    for class_index in range(arrays.class_count):
        for branch in range(node_fields[BRANCH_COUNT]):
            nodes.class_weights[first_child + branch, class_index] = 0.0

    node_fields[BIN_BELOW_CUT] = 0
    node_fields[BIN_ABOVE_CUT] = 1 << 16
    for position in range(present_bin_count):
        bin_code = np.int64(histogram.present_bins[position])
        bin_branch = _select_branch_for_non_missing_bin(
            nodes, node_fields[ROUTE_OFFSET], cut_bin, bin_code
        )
        _add_bin_to_branch(nodes, first_child, bin_code, bin_branch, present_class_count, workspace)
        if bin_code <= cut_bin:
            node_fields[BIN_BELOW_CUT] = bin_code
        else:
            node_fields[BIN_ABOVE_CUT] = min(node_fields[BIN_ABOVE_CUT], bin_code)
    if node_fields[MISSING_BRANCH] == UNASSIGNED_BRANCH:
        node_fields[MISSING_BRANCH] = _choose_branch_for_missing_values(
            nodes, first_child, histogram.class_weights[MISSING_BIN]
        )
    _add_bin_to_branch(
        nodes, first_child, MISSING_BIN, node_fields[MISSING_BRANCH], present_class_count, workspace
    )
    clear_histogram(histogram, present_bin_count, present_class_count)


@jit_helper
def _add_bin_to_branch(
    nodes: NodeArrays,
    first_child: IntegerLike,
    bin_code: IntegerLike,
    branch: IntegerLike,
    present_class_count: int,
    workspace: PartitionWorkspace,
) -> None:
    """Assign `bin_code` to `branch`, and add the bin's row count and class weights to it."""
    histogram = workspace.histogram
    workspace.bin_branches[bin_code] = branch
    workspace.branch_ends[branch] += np.uint32(histogram.row_counts[bin_code])
    for i in range(present_class_count):
        class_index = histogram.present_classes[i]
        weight = histogram.class_weights[bin_code, class_index]
        nodes.class_weights[first_child + branch, class_index] += weight


@jit_helper
def partition_node(
    arrays: BinnedArrays, nodes: NodeArrays, node_index: int, workspace: PartitionWorkspace
) -> None:
    """Distribute the rows of `node_index` among its children, in place, with a counting sort.

    This sets the row range, class weights and multiway ancestor of each child.
    """
    node_fields = nodes.fields[node_index]
    branch_ends = workspace.branch_ends
    row_indices = nodes.row_indices[node_fields[ROW_START] : node_fields[ROW_END]]
    unsorted_rows = workspace.row_buffer[node_fields[ROW_START] : node_fields[ROW_END]]
    _fill_branch_row_counts_and_class_weights(arrays, nodes, node_index, row_indices, workspace)
    offset = 0
    for branch in range(node_fields[BRANCH_COUNT]):
        child_fields = nodes.fields[node_fields[FIRST_CHILD] + branch]
        child_row_count = int(branch_ends[branch])
        child_fields[ROW_START] = node_fields[ROW_START] + offset
        child_fields[ROW_END] = node_fields[ROW_START] + offset + child_row_count
        branch_ends[branch] = offset
        if node_fields[SPLIT_TYPE] == MULTIWAY_SPLIT:
            child_fields[MULTIWAY_ANCESTOR] = node_index
        else:
            child_fields[MULTIWAY_ANCESTOR] = node_fields[MULTIWAY_ANCESTOR]
        offset += child_row_count
    for i in range(len(row_indices)):
        unsorted_rows[i] = row_indices[i]
    bin_codes = arrays.bin_codes[node_fields[SPLIT_ATTRIBUTE]]
    for i in range(len(row_indices)):
        row = unsorted_rows[i]
        row_branch = workspace.bin_branches[bin_codes[row]]
        position = branch_ends[row_branch]
        branch_ends[row_branch] = position + 1
        row_indices[position] = row


@jit_kernel
def partition_nodes(
    arrays: BinnedArrays, nodes: NodeArrays, node_indices: Int64Array, workspace: PartitionWorkspace
) -> None:
    """Distribute the rows of each node in `node_indices` among its children, in place."""
    for i in range(len(node_indices)):
        partition_node(arrays, nodes, node_indices[i], workspace)


class TraversalWorkspace(NamedTuple):
    """Scratch buffers for routing a batch of rows from a node to the leaves below it."""

    node_indices: RowIndexArray  # the current node of each row in the batch
    active_indices: RowIndexArray  # the batch positions of the rows that are not yet at a leaf


def create_traversal_workspace(row_count: int) -> TraversalWorkspace:
    """Allocate the buffers that `route_rows_to_leaves` needs for up to `row_count` rows."""
    return TraversalWorkspace(np.empty(row_count, np.uint32), np.empty(row_count, np.uint32))


@jit_helper
def route_rows_to_leaves(
    nodes: NodeArrays,
    root_index: IntegerLike,
    bin_codes: BinCodeArray,
    row_indices: RowIndexArray,
    workspace: TraversalWorkspace,
) -> None:
    """Find each row's leaf below `root_index`, and store it in `workspace.node_indices`.

    `bin_codes` has shape (row_count, attribute_count). All of `row_indices` descend one level at a
    time, which avoids CPU branch mispredictions.
    """
    fields = nodes.fields
    current_nodes = workspace.node_indices
    active_indices = workspace.active_indices
    for i in range(len(row_indices)):
        current_nodes[i] = root_index
        active_indices[i] = i
    active_count = len(row_indices) if fields[root_index, BRANCH_COUNT] > 0 else 0
    while active_count > 0:
        next_active_count = 0
        for position in range(active_count):
            i = active_indices[position]
            active_indices[np.uint64(next_active_count)] = i
            node = current_nodes[i]
            bin_code = np.int64(bin_codes[row_indices[i], np.uint32(fields[node, SPLIT_ATTRIBUTE])])
            child = np.uint32(fields[node, FIRST_CHILD] + select_branch(nodes, node, bin_code))
            current_nodes[i] = child
            next_active_count += 1 if fields[child, BRANCH_COUNT] > 0 else 0
        active_count = next_active_count


@jit_kernel
def accumulate_votes(
    nodes: NodeArrays,
    voter_mask: BoolArray,
    node_probabilities: NDArray[np.float32],
    bin_codes: BinCodeArray,
    row_indices: RowIndexArray,
    workspace: TraversalWorkspace,
    votes: NDArray[np.float32],
) -> None:
    """Add to `votes` the class probabilities of the leaf that each row reaches in each tree.

    `voter_mask`, of shape (row_count, tree_count), selects the trees that vote on each row.
    """
    for tree_index in range(voter_mask.shape[1]):
        route_rows_to_leaves(nodes, tree_index, bin_codes, row_indices, workspace)
        for row in range(len(row_indices)):
            class_count = node_probabilities.shape[1] if voter_mask[row, tree_index] else 0
            for class_index in range(class_count):
                leaf = workspace.node_indices[row]
                votes[row, class_index] += node_probabilities[leaf, class_index]
