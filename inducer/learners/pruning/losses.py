"""The loss functions by which a rule list is pruned."""

from dataclasses import dataclass

import numpy as np

from inducer.data.columns import CategoricalColumn, FloatArray, IndexArray
from inducer.datatypes.attribute_types import parse_percentage_as_fraction
from inducer.models.costs import append_no_prediction_cost_column
from inducer.semantics.program import Program

type _LossesAndRuleOutcomeIndices = tuple[PruningLosses, list[int]]


@dataclass(frozen=True)
class PruningLosses:
    """The pruning rows, and the loss of each outcome for each true class.

    An outcome is what a rule concludes: a class or a probability. The last one is "undecided".

    Attributes:
        class_codes: True class of each row.
        weights: Weight of each row.
        loss_tables: Losses of shape (loss_function_count, class_count, outcome_count).
    """

    class_codes: IndexArray
    weights: FloatArray
    loss_tables: FloatArray

    @staticmethod
    def from_program(
        program: Program,
        target: str,
        true_labels: CategoricalColumn,
        weights: FloatArray,
        cost_matrix: FloatArray,
    ) -> _LossesAndRuleOutcomeIndices:
        """Build the loss tables for pruning `target`'s rules, and each rule's prediction index."""
        if target in program.cutoffs:
            return PruningLosses._build_brier_losses_and_rule_outcome_indices(
                program, target, true_labels, weights
            )
        losses = PruningLosses.from_cost_matrix(true_labels.codes, weights, cost_matrix)
        rule_outcomes = [
            true_labels.codes_by_label[program.canonicalize_value(target, rule.value)]
            for rule in program.rule_sets[target]
        ]
        return losses, rule_outcomes

    @staticmethod
    def from_cost_matrix(
        class_codes: IndexArray, weights: FloatArray, cost_matrix: FloatArray
    ) -> PruningLosses:
        """Build losses whose only loss function is the misclassification cost in `cost_matrix`."""
        return PruningLosses(
            class_codes, weights, append_no_prediction_cost_column(cost_matrix)[None]
        )

    @staticmethod
    def _build_brier_losses_and_rule_outcome_indices(
        program: Program, target: str, true_labels: CategoricalColumn, weights: FloatArray
    ) -> _LossesAndRuleOutcomeIndices:
        """Build the pruning loss tables for probability rules, and each rule's prediction index.

        The two loss functions are the squared error of the probability and the cost of the
        predicted class. The misclassification costs are those that break even at the cutoff.
        """
        cutoff = program.cutoffs[target]
        identity = np.eye(len(true_labels.labels))

        def encode_one_hot(label: str) -> FloatArray:
            class_code = true_labels.codes_by_label[program.canonicalize_value(target, label)]
            one_hot: FloatArray = identity[class_code]
            return one_hot

        threshold = parse_percentage_as_fraction(cutoff.percentage)
        is_positive = encode_one_hot(cutoff.positive_class)
        class_costs = 2 * np.where(is_positive, 1 - threshold, threshold)
        rule_conclusions = [
            (program.get_predicted_class_after_cutoff(rule), rule.probability_percent)
            for rule in program.rule_sets[target]
        ]
        outcome_indices = {
            conclusion: index for index, conclusion in enumerate(dict.fromkeys(rule_conclusions))
        }
        outcome_losses = []
        for predicted_label, percentage in outcome_indices:
            is_predicted = encode_one_hot(predicted_label)
            probabilities = is_predicted
            if percentage is not None:
                probability = parse_percentage_as_fraction(percentage)
                is_negative = encode_one_hot(cutoff.negative_class)
                probabilities = probability * is_positive + (1 - probability) * is_negative
            squared_errors = ((probabilities - identity) ** 2).sum(axis=1) / 2
            outcome_losses.append([squared_errors, class_costs * (1 - is_predicted)])
        undecided_losses = [np.ones(len(class_costs)), class_costs]
        loss_tables = np.array([*outcome_losses, undecided_losses]).transpose(1, 2, 0)
        rule_outcomes = [outcome_indices[conclusion] for conclusion in rule_conclusions]
        return PruningLosses(true_labels.codes, weights, loss_tables), rule_outcomes
