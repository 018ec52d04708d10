"""Pessimistic pruning, which estimates each leaf's errors by their upper confidence limit."""

import math
from functools import partial
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from inducer._util.jit import IntegerLike, is_jit_enabled, jit_helper, jit_kernel
from inducer._util.progress import raise_if_cancelled
from inducer._util.threads import map_in_parallel
from inducer.data.columns import BoolArray, FloatArray
from inducer.learners.tree.binning import BinnedArrays, Int64Array
from inducer.learners.tree.grower import TreeGrower
from inducer.learners.tree.histogram import RowIndexArray
from inducer.learners.tree.nodes import (
    BRANCH_COUNT,
    FIRST_CHILD,
    IS_STALE,
    ROW_END,
    ROW_START,
    NodeArrays,
    PartitionWorkspace,
    TraversalWorkspace,
    count_node_rows,
    create_partition_workspace,
    create_traversal_workspace,
    partition_node,
    route_rows_to_leaves,
)

_ERROR_TOLERANCE = 0.1  # the most that a simplification may add to the estimated errors
_MAX_ROWS_PER_CALL = 5_000_000  # between checks for cancellation
_ROUTING_BATCH_SIZE = 1024
_UPPER_NODE_COUNT = 32  # the nodes nearest to the root, which are pruned serially
# The pruning decisions for a node.
REPLACE_WITH_LEAF, RAISE_LARGEST_BRANCH, KEEP_SUBTREE = range(3)


def prune_tree_in_place_with_decision_log(
    grower: TreeGrower, nodes: NodeArrays, confidence: float, record_decisions: bool
) -> FloatArray:
    """Apply C4.5's pessimistic pruning to `nodes` in place, and return the decision log.

    The log is empty unless `record_decisions` is set. `PruningWorkspace` describes its columns.
    """
    node_count = len(nodes.fields)
    arrays = grower.arrays
    z_score = compute_upper_tail_z_score(confidence)
    estimated_errors = np.zeros(node_count)
    added_class_weights = np.zeros_like(nodes.class_weights)
    is_touched = np.zeros(node_count, np.bool_)
    log_capacity = 3 * node_count if record_decisions else 0

    def prune_subtrees_with_decision_log(stack_entries: Int64Array) -> FloatArray:
        """Prune subtrees bottom-up from the nodes in `stack_entries`; return the decision log."""
        workspace = PruningWorkspace(
            stack=np.zeros(node_count + 1, np.int64),
            estimated_errors=estimated_errors,
            added_class_weights=added_class_weights,
            touched_leaves=np.zeros(node_count, np.uint32),
            is_touched=is_touched,
            partition_workspace=create_partition_workspace(arrays, grower.row_buffer),
            traversal_workspace=create_traversal_workspace(_ROUTING_BATCH_SIZE),
            class_weights=np.zeros(arrays.class_count),
            decision_log=np.zeros((log_capacity, 7)),
            log_length=np.zeros(1, np.int64),
        )
        stack_size = len(stack_entries)
        workspace.stack[:stack_size] = stack_entries
        while stack_size:
            raise_if_cancelled()
            stack_size = prune_stacked_subtrees_and_count_remaining(
                arrays, nodes, float(confidence), z_score, stack_size, workspace
            )
        return workspace.decision_log[: workspace.log_length[0]]

    if record_decisions or node_count <= _UPPER_NODE_COUNT:
        return prune_subtrees_with_decision_log(np.zeros(1, np.int64))
    # Nodes are numbered level by level. The subtrees below the first few are pruned in parallel.
    upper_fields = nodes.fields[:_UPPER_NODE_COUNT]
    children_end = (upper_fields[:, FIRST_CHILD] + upper_fields[:, BRANCH_COUNT]).max()
    subtree_roots = np.arange(len(upper_fields), children_end)
    batches = [
        subtree_roots[start:end]
        for start, end in grower.divide_node_jobs_into_balanced_ranges(subtree_roots)
    ]
    map_in_parallel(prune_subtrees_with_decision_log, batches, is_jit_enabled())
    return prune_subtrees_with_decision_log(~np.arange(len(upper_fields)))


def compute_max_errors_to_skip_splitting(row_count: int, min_rows: int, confidence: float) -> int:
    """Return the error count, 0 or 1, up to which pruning would undo every split of a tree node.

    The grower can then skip those splits. The bound uses the facts that two branches have at least
    `min_rows` rows, and that the misclassified row is either alone in its leaf or shares it.
    """
    estimate_errors = partial(
        estimate_pessimistic_errors,
        confidence=confidence,
        z_score=compute_upper_tail_z_score(confidence),
    )
    errors_if_isolated = estimate_errors(1, 0) + estimate_errors(min_rows - 1, 0)
    errors_if_shared = estimate_errors(2, 1)
    min_split_errors = min(errors_if_isolated, errors_if_shared) + estimate_errors(min_rows, 0)
    grows_with_row_count = confidence <= 0.5
    return int(
        grows_with_row_count
        and estimate_errors(row_count, 1) <= min_split_errors + _ERROR_TOLERANCE
    )


def compute_upper_tail_z_score(confidence: float) -> float:
    """Return the z-score that a standard normal variable exceeds with probability `confidence`."""
    return NormalDist().inv_cdf(1 - confidence)


@jit_helper
def estimate_pessimistic_errors(
    row_count: float, error_count: float, confidence: float, z_score: float
) -> float:
    """Return C4.5's upper confidence limit on the errors of a leaf with `row_count` rows.

    `error_count` is the leaf's training errors, and `z_score` the normal deviate of `confidence`.
    """
    if row_count <= 0:
        return 0.0
    zero_error_limit = row_count * (1 - math.exp(math.log(confidence) / row_count))
    corrected_errors = max(error_count, 1.0) + 0.5  # with the continuity correction
    upper_limit = row_count
    if corrected_errors < row_count:
        z_squared = z_score * z_score
        variance = corrected_errors * (1 - corrected_errors / row_count)
        margin = z_score * math.sqrt(variance + z_squared / 4)
        upper_limit = (
            row_count * (corrected_errors + z_squared / 2 + margin) / (row_count + z_squared)
        )
    # Interpolate, because row weights can give an `error_count` between 0 and 1.
    return zero_error_limit + min(error_count, 1.0) * (upper_limit - zero_error_limit)


@jit_helper
def _count_leaf_rows_and_errors(class_weights: FloatArray) -> tuple[float, float]:
    """Return the sum of `class_weights`, and the part of it outside the majority class."""
    total_weight = max_weight = 0.0
    for class_index in range(len(class_weights)):
        total_weight += class_weights[class_index]
        max_weight = max(max_weight, class_weights[class_index])
    return total_weight, total_weight - max_weight


@jit_helper
def _estimate_leaf_errors(class_weights: FloatArray, confidence: float, z_score: float) -> float:
    row_count, error_count = _count_leaf_rows_and_errors(class_weights)
    return estimate_pessimistic_errors(row_count, error_count, confidence, z_score)


class PruningWorkspace(NamedTuple):
    """The traversal stack and scratch buffers of one pessimistic pruning task.

    Attributes:
        stack: Node indices to enter, and their bitwise complements for nodes to leave.
        estimated_errors: The pessimistic estimate for each node's subtree.
        added_class_weights: The weight that subtree raising would add, by node and class. It is
            all zero between uses.
        touched_leaves: The leaves that have added weight.
        is_touched: A mask of the nodes in `touched_leaves`.
        class_weights: A buffer for one leaf's class weights.
        decision_log: One row per decision, while capacity remains: the node index, row count, error
            count, estimates as a leaf, as a subtree and as the largest branch, and the decision.
        log_length: A one-element array with the number of rows used in `decision_log`.
    """

    stack: Int64Array
    estimated_errors: FloatArray
    added_class_weights: FloatArray
    touched_leaves: RowIndexArray
    is_touched: BoolArray
    partition_workspace: PartitionWorkspace
    traversal_workspace: TraversalWorkspace
    class_weights: FloatArray
    decision_log: FloatArray
    log_length: Int64Array


@jit_helper
def _estimate_errors_after_subtree_raising(
    arrays: BinnedArrays,
    nodes: NodeArrays,
    parent_index: IntegerLike,
    child_index: IntegerLike,
    confidence: float,
    z_score: float,
    workspace: PruningWorkspace,
) -> float:
    """Estimate the errors of the subtree at `child_index` if it replaced its parent node."""
    fields = nodes.fields
    touched_count = 0
    range_before_child = fields[parent_index, ROW_START], fields[child_index, ROW_START]
    range_after_child = fields[child_index, ROW_END], fields[parent_index, ROW_END]
    for start, end in (range_before_child, range_after_child):
        for batch_start in range(start, end, _ROUTING_BATCH_SIZE):
            rows = nodes.row_indices[batch_start : min(batch_start + _ROUTING_BATCH_SIZE, end)]
            route_rows_to_leaves(
                nodes, child_index, arrays.bin_codes.T, rows, workspace.traversal_workspace
            )
            for i in range(len(rows)):
                row = rows[i]
                leaf = workspace.traversal_workspace.node_indices[i]
                weight = arrays.weights[row] if arrays.is_weighted else 1.0
                workspace.added_class_weights[leaf, arrays.class_codes[row]] += weight
                if not workspace.is_touched[leaf]:
                    workspace.is_touched[leaf] = True
                    workspace.touched_leaves[touched_count] = leaf
                    touched_count += 1
    subtree_errors = float(workspace.estimated_errors[child_index])
    for i in range(touched_count):
        leaf = workspace.touched_leaves[i]
        for class_index in range(len(workspace.class_weights)):
            workspace.class_weights[class_index] = (
                workspace.added_class_weights[leaf, class_index]
                + nodes.class_weights[leaf, class_index]
            )
            workspace.added_class_weights[leaf, class_index] = 0.0
        leaf_errors = _estimate_leaf_errors(workspace.class_weights, confidence, z_score)
        subtree_errors += leaf_errors - float(workspace.estimated_errors[leaf])
        workspace.is_touched[leaf] = False
    return subtree_errors


@jit_kernel
def prune_stacked_subtrees_and_count_remaining(
    arrays: BinnedArrays,
    nodes: NodeArrays,
    confidence: float,
    z_score: float,
    stack_size: int,
    workspace: PruningWorkspace,
) -> int:
    """Prune the subtrees on `workspace.stack` bottom-up, and return the remaining stack size.

    A subtree is replaced by a leaf or by its largest branch if that adds at most `_ERROR_TOLERANCE`
    to the estimated errors. The call returns early after `_MAX_ROWS_PER_CALL` rows.
    """
    fields = nodes.fields
    processed_row_count = 0
    while stack_size > 0 and processed_row_count < _MAX_ROWS_PER_CALL:
        stack_size -= 1
        entry = workspace.stack[stack_size]
        node = entry if entry >= 0 else ~entry
        first_child = np.int64(fields[node, FIRST_CHILD])
        branch_count = fields[node, BRANCH_COUNT]
        leaf_errors = _estimate_leaf_errors(nodes.class_weights[node], confidence, z_score)
        workspace.estimated_errors[node] = leaf_errors
        if branch_count == 0:
            continue
        if entry >= 0:
            if fields[node, IS_STALE]:
                partition_node(arrays, nodes, node, workspace.partition_workspace)
            workspace.stack[stack_size] = ~node
            for branch in range(branch_count):
                workspace.stack[stack_size + 1 + branch] = first_child + branch
                fields[first_child + branch, IS_STALE] = fields[node, IS_STALE]
            stack_size += 1 + branch_count
            continue

        subtree_errors = 0.0
        largest_child = int(first_child)
        for child in range(first_child, first_child + branch_count):
            subtree_errors += workspace.estimated_errors[child]
            if count_node_rows(nodes, child) > count_node_rows(nodes, largest_child):
                largest_child = child
        raised_errors = leaf_errors
        if fields[largest_child, BRANCH_COUNT] > 0:
            raised_errors = _estimate_errors_after_subtree_raising(
                arrays, nodes, node, largest_child, confidence, z_score, workspace
            )
            processed_row_count += int(count_node_rows(nodes, node))
        if leaf_errors <= min(subtree_errors, raised_errors) + _ERROR_TOLERANCE:
            decision = REPLACE_WITH_LEAF
        elif raised_errors <= subtree_errors + _ERROR_TOLERANCE:
            decision = RAISE_LARGEST_BRANCH
        else:
            decision = KEEP_SUBTREE
        if workspace.log_length[0] < len(workspace.decision_log):
            log_row = workspace.decision_log[workspace.log_length[0]]
            log_row[0] = node
            log_row[1], log_row[2] = _count_leaf_rows_and_errors(nodes.class_weights[node])
            log_row[3] = leaf_errors
            log_row[4] = subtree_errors
            log_row[5] = raised_errors
            log_row[6] = decision
            workspace.log_length[0] += 1
        if decision == REPLACE_WITH_LEAF:
            fields[node, BRANCH_COUNT] = 0
        elif decision == RAISE_LARGEST_BRANCH:
            # Copy the child's split, then enter the node again to repartition its rows.
            for field_index in range(BRANCH_COUNT + 1):
                fields[node, field_index] = fields[largest_child, field_index]
            fields[node, IS_STALE] = 1
            workspace.stack[stack_size] = node
            stack_size += 1
        else:
            workspace.estimated_errors[node] = subtree_errors
    return stack_size
