"""Reduced-error pruning: a subtree becomes a leaf if that lowers the cost on holdout rows."""

import heapq
from typing import NamedTuple

from inducer.backends.vectorized import BatchEvaluator
from inducer.data.columns import FloatArray, IndexArray
from inducer.models.tree import Tree, TreeNode


class ReducedErrorResult(NamedTuple):
    """A tree after reduced-error pruning, with the holdout costs behind the decisions.

    Attributes:
        node_errors: Each inner node's cost before any pruning, as a subtree and as a leaf.
        pruned_node_gains: The decrease in cost from each node that became a leaf.
    """

    tree: Tree
    node_errors: dict[TreeNode, tuple[float, float]]
    pruned_node_gains: dict[TreeNode, float]


def apply_reduced_error_pruning(
    tree: Tree,
    holdout_columns: BatchEvaluator,
    true_labels: IndexArray,
    weights: FloatArray,
    cost_matrix: FloatArray,
) -> ReducedErrorResult:
    """Greedily replace subtrees of `tree` with leaves while that strictly lowers the holdout cost.

    A tie goes to the node that comes first in preorder.
    """

    def compute_prediction_cost(row_indices: IndexArray, predicted_class: int) -> float:
        return float(weights[row_indices] @ cost_matrix[true_labels[row_indices], predicted_class])

    routed_nodes = list(tree.iter_nodes_with_reaching_and_unmatched_rows(holdout_columns))
    preorder_indices = {node: index for index, (node, _, _) in enumerate(routed_nodes)}
    parents = {child: node for node in preorder_indices for child in node.children}
    leaf_costs = {
        node: compute_prediction_cost(rows, node.class_index) for node, rows, _ in routed_nodes
    }
    subtree_costs: dict[TreeNode, float] = {}
    for node, _, unmatched_rows in reversed(routed_nodes):
        children_cost = sum(subtree_costs[child] for child in node.children)
        unmatched_cost = compute_prediction_cost(unmatched_rows, tree.root.class_index)
        subtree_costs[node] = children_cost + unmatched_cost if node.children else leaf_costs[node]

    def build_pruning_cost_heap_entry(node: TreeNode) -> tuple[float, int]:
        """Return the change in holdout cost if `node` becomes a leaf, and its preorder index."""
        return round(leaf_costs[node] - subtree_costs[node], 9), preorder_indices[node]

    node_errors = {
        node: (subtree_costs[node], leaf_costs[node]) for node in preorder_indices if node.children
    }
    heap = sorted(map(build_pruning_cost_heap_entry, node_errors))
    pruned_node_gains: dict[TreeNode, float] = {}
    while heap and heap[0][0] < 0:
        cost_change, preorder_index = heapq.heappop(heap)
        node = routed_nodes[preorder_index][0]
        path_to_root = [node]
        while path_to_root[-1] in parents:
            path_to_root.append(parents[path_to_root[-1]])
        if any(ancestor in pruned_node_gains for ancestor in path_to_root):
            continue
        if (
            build_pruning_cost_heap_entry(node)[0] != cost_change
        ):  # a pruned descendant took part of the gain
            heapq.heappush(heap, build_pruning_cost_heap_entry(node))
            continue
        pruned_node_gains[node] = -cost_change
        for ancestor in path_to_root:
            subtree_costs[ancestor] += cost_change
    pruned_tree = tree.collapse_nodes(pruned_node_gains)
    return ReducedErrorResult(pruned_tree, node_errors, pruned_node_gains)
