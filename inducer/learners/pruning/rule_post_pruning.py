"""Rule post-pruning: generalize each rule of a tree separately, then sort them by accuracy."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from inducer.learners.dataset import Dataset, compute_cost_sensitive_weights
from inducer.learners.pruning.condition_removal import (
    iter_remaining_and_removed_conditions,
    remove_conditions,
)
from inducer.learners.pruning.coverage import CoverageCache
from inducer.learners.pruning.losses import PruningLosses
from inducer.learners.tree.pessimistic_pruning import (
    compute_upper_tail_z_score,
    estimate_pessimistic_errors,
)
from inducer.syntax.formatter import format_condition, format_if_then
from inducer.syntax.nodes import Condition, Range, Rule, get_conjuncts


class _AccuracyEstimate(NamedTuple):
    """A rule's estimated accuracy, and the row counts that the trace shows."""

    accuracy: float  # -inf if the rule matches no row
    correct_count: float
    matched_count: float
    is_from_training: bool = False  # for a rule that matches no row of the pruning set

    def __str__(self) -> str:
        if not self.matched_count:
            return "no estimate, as it matches no row"
        if self.is_from_training:
            return f"matches no held-out row; in training {self._replace(is_from_training=False)}"
        return f"{self.accuracy:.4f}, correct on {self.correct_count} of {self.matched_count}"


def apply_rule_post_pruning_with_trace(
    rules: Sequence[Rule], pruning_set: Dataset, confidence: float | None
) -> tuple[list[Rule], str]:
    """Remove conditions from `rules` while accuracy does not fall; return the rules and a trace.

    Accuracy is measured on `pruning_set`; with a `confidence`, its pessimistic estimate is used.
    The rules are then sorted by accuracy and pruned as a list. The default rule stays last.
    """
    coverage = CoverageCache(pruning_set.columns)
    weights = compute_cost_sensitive_weights(pruning_set)
    z_score = compute_upper_tail_z_score(confidence) if confidence else 0.0

    def estimate_accuracy(condition: Condition, class_index: int) -> _AccuracyEstimate:
        row_indices = coverage.to_row_indices(coverage(condition))
        is_wrong = pruning_set.true_labels.codes[row_indices] != class_index
        total_weight = float(weights[row_indices].sum())
        error_weight = float(weights[row_indices][is_wrong].sum())
        if confidence:
            error_weight = estimate_pessimistic_errors(
                total_weight, error_weight, confidence, z_score
            )
        accuracy = round(1 - error_weight / total_weight, 12) if total_weight else -math.inf
        return _AccuracyEstimate(accuracy, len(row_indices) - int(is_wrong.sum()), len(row_indices))

    trace_lines = ["Rule post-pruning, with each rule's estimated accuracy"]
    accuracies: dict[Rule, float] = {}
    for rule in rules[:-1]:
        assert rule.condition
        condition = rule.condition
        class_index = pruning_set.classes.index(rule.value)
        estimate = estimate_accuracy(condition, class_index)
        if not estimate.matched_count:
            estimate = _estimate_training_accuracy(rule)
        trace_lines.append(f"{format_if_then(rule)}: {estimate}")
        while candidates := [
            (estimate_accuracy(remaining, class_index), remaining, removed)
            for remaining, removed in _iter_generalized_and_removed_conditions(condition)
        ]:
            best_estimate, remaining, removed = max(
                candidates, key=lambda candidate: candidate[0].accuracy
            )
            if best_estimate.accuracy < estimate.accuracy or not estimate.matched_count:
                break
            condition = remaining
            estimate = best_estimate
            trace_lines.append(f"  without {format_condition(removed)}: {estimate}")
        accuracies[replace(rule, condition=condition, class_counts=None)] = estimate.accuracy

    sorted_rules = [*sorted(accuracies, key=lambda rule: -accuracies[rule]), rules[-1]]
    rule_outcomes = [pruning_set.classes.index(rule.value) for rule in sorted_rules]
    losses = PruningLosses.from_cost_matrix(
        pruning_set.true_labels.codes, pruning_set.weights, pruning_set.cost_matrix
    )
    pruned_rules, _ = remove_conditions(
        sorted_rules, rule_outcomes, pruning_set.columns, losses, condition_penalty=0
    )
    trace_lines.append("Sorted by estimated accuracy; redundant rules and conditions removed")
    for rule, pruned_rule in zip(sorted_rules[:-1], pruned_rules, strict=False):
        if pruned_rule is rule:
            change_text = ""
        elif pruned_rule:
            change_text = f": becomes {format_if_then(pruned_rule)}"
        else:
            change_text = ": removed"
        accuracy_text = f"{accuracies[rule]:.4f}" if math.isfinite(accuracies[rule]) else "  none"
        trace_lines.append(f"  {accuracy_text}  {format_if_then(rule)}{change_text}")
    return [rule for rule in pruned_rules if rule], "\n  ".join(trace_lines)


def _estimate_training_accuracy(rule: Rule) -> _AccuracyEstimate:
    class_counts = dict(rule.class_counts or ())
    correct_count = class_counts.get(rule.value, 0)
    matched_count = sum(class_counts.values())
    accuracy = round(correct_count / matched_count, 12) if matched_count else -math.inf
    return _AccuracyEstimate(accuracy, correct_count, matched_count, is_from_training=True)


def _iter_generalized_and_removed_conditions(
    condition: Condition,
) -> Iterator[tuple[Condition, Condition]]:
    """Yield (remaining, removed) for each removal of a conjunct or range bound from `condition`.

    Operands of an `or` are not removed, because the rule would then match fewer rows.
    """
    conjuncts = get_conjuncts(condition)
    range_bounds = [
        bound
        for conjunct in conjuncts
        if isinstance(conjunct, Range)
        for bound in (conjunct.lower, conjunct.upper)
    ]
    return (
        (remaining, removed)
        for remaining, removed in iter_remaining_and_removed_conditions(condition)
        if removed in (*conjuncts, *range_bounds)
    )
