"""Format the validation results from which a hyperparameter was selected."""

from collections.abc import Mapping
from typing import Any

from inducer._util.text import format_percent, format_text_table
from inducer.learners.dataset import Dataset


def format_validation_table(
    parameter_name: str, costs: Mapping[Any, float], best_value: float, validation_set: Dataset
) -> str:
    """Format a table of each hyperparameter value's accuracy, with `best_value` marked.

    `costs` maps each value to its total cost on `validation_set`. If that declares
    misclassification costs, the table shows the mean cost per row instead of the accuracy.
    """
    has_costs = bool(validation_set.declared_costs)
    rows = [[parameter_name, "cost per row" if has_costs else "accuracy", ""]]
    for value, cost in costs.items():
        mean_cost = cost / validation_set.weights.sum()
        metric = f"{mean_cost:.3f}" if has_costs else format_percent(1 - mean_cost)
        rows.append([f"{value:g}", metric, "<- best" if value == best_value else ""])
    return format_text_table(rows, ">><")
