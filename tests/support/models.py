"""Helpers that convert learned models and trees to values that tests can compare."""

from inducer.syntax.formatter import format_if_then


def format_model_logic(model):
    """Format each rule of `model` without its name and counts."""
    return [format_if_then(rule) for rule in model.rules]


def format_model_body(model):
    """Format a learned `model` without its header line, which names the table and options."""
    return str(model).split("\n", 1)[1]


def predict_tree_labels(tree, columns):
    """Return the class index of each row of `columns` by traversing `tree`.

    A row that matches no branch gets the label of the root.
    """
    labels = [tree.root.class_index] * columns.row_count
    for node, row_indices, _ in tree.iter_nodes_with_reaching_and_unmatched_rows(columns):
        if not node.children:
            for row_index in row_indices:
                labels[row_index] = node.class_index
    return labels
