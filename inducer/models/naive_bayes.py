"""The naive Bayes classifier."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple, override

import numpy as np

from inducer._util.text import (
    format_count,
    format_percent,
    format_rounded_number,
    format_text_table,
)
from inducer._util.threads import MIN_PARALLEL_ROW_COUNT, map_in_parallel
from inducer.backends.vectorized import BatchEvaluator
from inducer.data.columns import FloatArray
from inducer.datatypes.attribute_types import Value
from inducer.datatypes.quoting import format_name
from inducer.ir.answers import Answer, BatchPredictions
from inducer.models.costs import select_min_cost_class
from inducer.models.fitted import (
    FittedModel,
    compute_two_sigma_range_covering_all_means,
    format_line_listing_unknown_attributes,
    validate_stored_floats,
)
from inducer.models.schema import Attribute, ModelState, Schema, format_row_fact
from inducer.syntax.formatter import format_fact

_BATCH_ELEMENT_COUNT = 1 << 16  # rows times classes in one prediction batch
_MAX_DISPLAYED_VALUES = 20
_MAX_EXPLAINED_CLASSES = 6
_MAX_FORMULA_FACTORS = 9


@dataclass(frozen=True)
class Smoothing:
    """The pseudocounts that smooth P(value | class): additive (Laplace) or an m-estimate.

    Attributes:
        strength: Pseudocount in each class: per value or, for an m-estimate, in total (m).
        is_m_estimate: Whether `strength` is the m of an m-estimate.
        prior: The m-estimate's prior probability of each value; None for 1 / value_count.
    """

    strength: float
    is_m_estimate: bool = False
    prior: float | None = None

    def compute_value_pseudocount(self, value_count: int) -> float:
        """Return the pseudocount added to each of an attribute's `value_count` values."""
        if self.prior is not None:
            return self.strength * self.prior
        return self.strength / max(value_count, 1) if self.is_m_estimate else self.strength

    def compute_total_pseudocount(self, value_count: int) -> float:
        """Return the pseudocount added to a class total, for `value_count` attribute values."""
        return self.strength if self.is_m_estimate else self.strength * value_count

    def __str__(self) -> str:
        if self.is_m_estimate:
            prior_text = f" and p = {self.prior:.4g}" if self.prior else ""
            return f"an m-estimate of {self.strength:g}{prior_text}"
        return f"smoothing {self.strength:g}" if self.strength else "no smoothing"


class GaussianParameters(NamedTuple):
    """A numeric attribute's distribution in each class: a Gaussian with an optional point mass.

    Attributes:
        means: Mean in each class.
        standard_deviations: Standard deviation in each class; 0 for a constant attribute.
        point_mass_values: The value that is counted separately, the same in each class; NaN if
            there is none.
        point_mass_weights: Total weight of the rows that have that value, by class.
        continuous_weights: Total weight of the rows that have other values, by class.
    """

    means: FloatArray
    standard_deviations: FloatArray
    point_mass_values: FloatArray
    point_mass_weights: FloatArray
    continuous_weights: FloatArray

    @property
    def point_mass_value(self) -> float | None:
        """The value that is modeled as a point mass outside the Gaussian, or None."""
        return None if np.isnan(self.point_mass_values[0]) else float(self.point_mass_values[0])


class NaiveBayesModel(FittedModel):
    """A naive Bayes classifier with categorical and Gaussian likelihoods.

    Attributes:
        priors: Prior probability of each class, in the order of `classes`.
        smoothing: The pseudocounts that are added to the value counts.

    Example:
        >>> import inducer
        >>> model = inducer.learn("examples/tenis.csv", learner="bayes")
        >>> model.classes, model.priors.round(2).tolist()
        (('+', '-'), [0.64, 0.36])
    """

    learner = "bayes"

    def __init__(
        self,
        schema: Schema,
        class_weights: FloatArray,
        attribute_statistics: Sequence[FloatArray],
        smoothing: Smoothing,
    ) -> None:
        """Create a model from `class_weights` and one array of statistics per attribute.

        Each array has a row per class, which holds the value counts of a nominal attribute or the
        fields of `GaussianParameters` of a numeric one.
        """
        super().__init__(schema)
        self._class_weights = class_weights
        self._attribute_statistics = attribute_statistics
        self.smoothing = smoothing
        self.priors: FloatArray = class_weights / class_weights.sum()
        self._unbalanced_class_weights = class_weights  # before any class balancing

    @cached_property
    @override
    def class_sizes(self) -> Mapping[str, float]:
        return dict(zip(self.classes, self._unbalanced_class_weights.tolist(), strict=True))

    def _iter_attribute_statistics(self) -> Iterator[tuple[Attribute, FloatArray]]:
        return zip(self._schema.attributes, self._attribute_statistics, strict=True)

    @cached_property
    @override
    def size(self) -> Mapping[str, int]:
        parameters_per_class = 1  # the prior
        for attribute, statistics in self._iter_attribute_statistics():
            if attribute.categories is not None:
                parameters_per_class += statistics.shape[1]
            else:
                has_point_mass = GaussianParameters(*statistics.T).point_mass_value is not None
                parameters_per_class += 3 if has_point_mass else 2
        return {"parameter": len(self.priors) * parameters_per_class}

    @cached_property
    def _typical_ranges(self) -> Mapping[str, tuple[float, float]]:
        """The (low, high) range that covers most training values of each numeric attribute."""
        gaussians_by_name = {
            attribute.name: GaussianParameters(*statistics.T)
            for attribute, statistics in self._iter_attribute_statistics()
            if attribute.categories is None
        }
        return {
            name: compute_two_sigma_range_covering_all_means(
                gaussians.means, gaussians.standard_deviations
            )
            for name, gaussians in gaussians_by_name.items()
        }

    def _compute_likelihoods(self, value_counts: FloatArray) -> FloatArray:
        """Return the smoothed P(value | class) from `value_counts`, indexed [class, value].

        A class with no observed value gets the uniform distribution.
        """
        value_count = value_counts.shape[1]
        smoothed_counts = value_counts + self.smoothing.compute_value_pseudocount(value_count)
        totals = value_counts.sum(axis=1) + self.smoothing.compute_total_pseudocount(value_count)
        is_empty = totals == 0
        smoothed_counts[is_empty] = 1
        totals[is_empty] = value_count
        likelihoods: FloatArray = smoothed_counts / totals[:, None]
        return likelihoods

    @cached_property
    def _log_likelihoods_by_nominal_attribute(self) -> dict[str, FloatArray]:
        """The array of log P(value | class) of each nominal attribute, indexed [class, value].

        Two extra columns of zeros make unseen and missing values contribute nothing.
        """
        return {
            attribute.name: np.pad(
                _compute_log(self._compute_likelihoods(statistics)), ((0, 0), (0, 2))
            )
            for attribute, statistics in self._iter_attribute_statistics()
            if attribute.categories is not None
        }

    def _compute_point_mass_likelihood_per_class(self, gaussians: GaussianParameters) -> FloatArray:
        """Return the smoothed probability of the point mass of `gaussians` in each class."""
        counts = np.column_stack([gaussians.point_mass_weights, gaussians.continuous_weights])
        return self._compute_likelihoods(counts)[:, 0]

    def _compute_log_densities(
        self, values: FloatArray, gaussians: GaussianParameters
    ) -> FloatArray:
        """Return the log density of `values` under `gaussians`, indexed [class, row].

        The result is 0 for a missing value and for a constant attribute.
        """
        if not gaussians.standard_deviations.all():
            return np.zeros((len(self.priors), len(values)))
        log_normalizers = -np.log(gaussians.standard_deviations * math.sqrt(2 * math.pi))
        # Computed in place, to avoid temporary arrays.
        with np.errstate(over="ignore"):
            log_densities: FloatArray = values - gaussians.means[:, None]
            log_densities *= math.sqrt(0.5) / gaussians.standard_deviations[:, None]
            log_densities *= log_densities
        np.subtract(log_normalizers[:, None], log_densities, out=log_densities)
        if gaussians.point_mass_value is not None:
            point_mass_probabilities = self._compute_point_mass_likelihood_per_class(gaussians)[
                :, None
            ]
            log_densities = np.where(
                values == gaussians.point_mass_value,
                _compute_log(point_mass_probabilities),
                log_densities + _compute_log(1 - point_mass_probabilities),
            )
        is_missing = np.isnan(values)
        if is_missing.any():
            log_densities[:, is_missing] = 0
        return log_densities

    def _iter_attribute_log_likelihoods(
        self, encoded_columns: Sequence[np.ndarray]
    ) -> Iterator[FloatArray]:
        """Yield log P(value | class) for each of `encoded_columns`, indexed [class, row]."""
        for attribute, statistics, values in zip(
            self._schema.attributes, self._attribute_statistics, encoded_columns, strict=True
        ):
            if attribute.categories is None:
                yield self._compute_log_densities(values, GaussianParameters(*statistics.T))
            else:
                yield self._log_likelihoods_by_nominal_attribute[attribute.name].take(
                    values, axis=1, mode="wrap"
                )

    def _compute_joint_log_likelihoods(self, encoded_columns: Sequence[np.ndarray]) -> FloatArray:
        """Return the log prior plus the log likelihoods of all attributes, indexed [class, row]."""
        totals = np.repeat(_compute_log(self.priors)[:, None], len(encoded_columns[0]), axis=1)
        for log_likelihoods in self._iter_attribute_log_likelihoods(encoded_columns):
            totals += log_likelihoods
        return totals

    def _compute_posteriors(self, joint_log_likelihoods: FloatArray) -> FloatArray:
        """Normalize `joint_log_likelihoods` to class probabilities, indexed [class, row].

        A row whose likelihood is 0 in every class gets the priors.
        """
        row_maxima = joint_log_likelihoods.max(axis=0)
        is_impossible = np.isneginf(row_maxima)
        if is_impossible.any():
            log_priors = _compute_log(self.priors)[:, None]
            joint_log_likelihoods = np.where(is_impossible, log_priors, joint_log_likelihoods)
            row_maxima[is_impossible] = 0
        posteriors: FloatArray = np.exp(joint_log_likelihoods - row_maxima)
        posteriors /= posteriors.sum(axis=0)
        return posteriors

    @override
    def _predict_rows(self, columns: BatchEvaluator) -> BatchPredictions:
        encoded_columns = [
            attribute.encode_column(columns) for attribute in self._schema.attributes
        ]
        batch_size = max(256, _BATCH_ELEMENT_COUNT // len(self.classes))
        probabilities = np.empty((columns.row_count, len(self.classes)))
        class_indices = np.empty(columns.row_count, np.int32)

        def fill_posteriors_and_classes_for_row_batch(start_row: int) -> None:
            rows = slice(start_row, start_row + batch_size)
            batch = [values[rows] for values in encoded_columns]
            joint_log_likelihoods = self._compute_joint_log_likelihoods(batch)
            probabilities[rows] = self._compute_posteriors(joint_log_likelihoods).T
            class_indices[rows] = select_min_cost_class(
                probabilities[rows], self._schema.cost_matrix
            )

        start_rows = range(0, columns.row_count, batch_size)
        map_in_parallel(
            fill_posteriors_and_classes_for_row_batch,
            start_rows,
            columns.row_count > MIN_PARALLEL_ROW_COUNT,
        )
        outcome_indices = np.arange(len(class_indices), dtype=np.uint32)
        labels = self._build_label_column(class_indices)
        return BatchPredictions(outcome_indices, labels, probabilities)

    @override
    def _answer_query(self, facts: Mapping[str, Value | None]) -> Answer:
        row = self._schema.convert_facts_to_one_row_batch(facts)
        predictions = self._predict_rows(row)
        class_index = int(predictions.outcome_labels.codes[0])
        probabilities = predictions.probabilities[0]
        unknown_names = self._schema.find_features_missing_from_facts(facts)
        return self._build_answer(
            class_index,
            probabilities,
            lambda: self._format_explanation(row, unknown_names, class_index, probabilities),
        )

    def _format_explanation(
        self,
        row: BatchEvaluator,
        unknown_names: list[str],
        predicted_class: int,
        probabilities: FloatArray,
    ) -> list[str]:
        """Explain the prediction for `row` with priors, likelihoods and posteriors.

        Only `predicted_class` and the `_MAX_EXPLAINED_CLASSES - 1` most probable classes are shown.
        """
        encoded_columns = [attribute.encode_column(row) for attribute in self._schema.attributes]
        top_classes = np.argsort(-probabilities, kind="stable")[: _MAX_EXPLAINED_CLASSES - 1]
        class_indices = sorted({predicted_class, *top_classes.tolist()})

        def format_probability_row(title: str, log_probabilities: FloatArray) -> list[str]:
            return [
                title,
                *map(_format_exp_without_underflow, log_probabilities.ravel()[class_indices]),
            ]

        table_rows = [
            ["", *(self.classes[index] for index in class_indices)],
            format_probability_row("prior", _compute_log(self.priors)),
        ]
        skipped_notes = []
        total_weight = self._class_weights.sum()
        factors_by_class = {
            index: [_format_fraction(self._class_weights[index], total_weight)]
            for index in class_indices
        }
        for attribute, statistics, values, log_likelihoods in zip(
            self._schema.attributes,
            self._attribute_statistics,
            encoded_columns,
            self._iter_attribute_log_likelihoods(encoded_columns),
            strict=True,
        ):
            fact = format_row_fact(attribute.name, row)
            skip_reason = _explain_why_attribute_value_is_ignored(attribute, statistics, values[0])
            if skip_reason is None:
                table_rows.append(format_probability_row(fact, log_likelihoods))
                for index, factors in factors_by_class.items():
                    factor = self._format_likelihood(
                        attribute, statistics[index], values[0], log_likelihoods[index, 0]
                    )
                    factors.append(factor)
            elif attribute.name not in unknown_names:
                skipped_notes.append(f"left out: {fact}{skip_reason}")
        joint_log_likelihoods = self._compute_joint_log_likelihoods(encoded_columns)
        log_sums = joint_log_likelihoods.ravel()[class_indices]
        table_rows += [
            ["sum of ln", *(f"{log_sum:.4f}" for log_sum in log_sums)],
            format_probability_row("product", joint_log_likelihoods),
            ["share", *map(format_percent, probabilities[class_indices])],
        ]

        reasons = [
            f"by naive Bayes, with confidence {format_percent(probabilities[predicted_class])}",
            format_text_table(table_rows, "<>"),
        ]
        for index, factors in factors_by_class.items():
            if len(factors) <= _MAX_FORMULA_FACTORS:
                product = _format_exp_without_underflow(joint_log_likelihoods[index, 0])
                reasons.append(f"{self.classes[index]}: {' · '.join(factors)} = {product}")
        if np.isneginf(joint_log_likelihoods).all():
            reasons.append("every product is 0, so the priors decide; --smoothing prevents this")
        if probabilities[predicted_class] < probabilities.max() and self.costs:
            reasons.append("it is not the likeliest class, but the one that costs least")
        return [*reasons, *skipped_notes, *format_line_listing_unknown_attributes(unknown_names)]

    def _format_likelihood(
        self,
        attribute: Attribute,
        value_counts: FloatArray,
        encoded_value: float,
        log_likelihood: float,
    ) -> str:
        """Format P(value | class) as a fraction of counts, or as a density if it is numeric."""
        value_count = len(value_counts)
        denominator = value_counts.sum() + self.smoothing.compute_total_pseudocount(value_count)
        if attribute.categories is None or not denominator:
            return f"{math.exp(log_likelihood):.4g}"
        pseudocount = self.smoothing.compute_value_pseudocount(value_count)
        return _format_fraction(value_counts[int(encoded_value)] + pseudocount, denominator)

    def __str__(self) -> str:
        row_count_text = format_count(round(self._class_weights.sum()), "row")
        heading = (
            f"Naive Bayes for {format_name(self.target)}, trained on {row_count_text}, "
            f"with {self.smoothing}."
        )
        table_rows = [["", *self.classes], ["prior", *(f"{prior:.4f}" for prior in self.priors)]]
        for attribute, statistics in self._iter_attribute_statistics():
            if attribute.categories is None:
                gaussians = GaussianParameters(*statistics.T)
                table_rows += self._format_gaussian_rows(attribute, gaussians)
                continue
            likelihoods = self._compute_likelihoods(statistics)
            displayed_codes = select_most_frequent_value_codes(statistics)
            for code in displayed_codes:
                fact = format_fact(attribute.name, attribute.categories[code])
                cells = (f"{likelihood:.4f}" for likelihood in likelihoods[:, code])
                table_rows.append([fact, *cells])
            if omitted_count := len(attribute.categories) - len(displayed_codes):
                name = format_name(attribute.name)
                title = f"{name}: {format_count(omitted_count, 'rarer value')}"
                empty_cells = [""] * len(statistics)
                table_rows.append([title, *empty_cells])
        table_text = format_text_table(table_rows, "<>")
        return "\n".join([heading, *self._format_read_let_and_cost_statements(), "", table_text])

    def _format_gaussian_rows(
        self, attribute: Attribute, gaussians: GaussianParameters
    ) -> Iterator[list[str]]:
        """Yield table rows with any point mass and the mean ± standard deviation in each class."""
        title = format_name(attribute.name)
        if gaussians.point_mass_value is not None:
            value_text = attribute.format_encoded_value(gaussians.point_mass_value)
            probabilities = self._compute_point_mass_likelihood_per_class(gaussians)
            yield [
                format_fact(attribute.name, value_text),
                *(f"{probability:.4f}" for probability in probabilities),
            ]
            title += ", otherwise"
        cells = (
            f"{attribute.format_statistic(mean)} ± {format_rounded_number(deviation)}"
            for mean, deviation in zip(gaussians.means, gaussians.standard_deviations, strict=True)
        )
        yield [f"{title} (mean ± sd)", *cells]

    @override
    def _to_state(self) -> ModelState:
        state: ModelState = {}
        is_balanced = not np.array_equal(self._unbalanced_class_weights, self._class_weights)
        if is_balanced:
            state["class_rows"] = self._unbalanced_class_weights
        state |= {
            "class_weights": self._class_weights,
            "tables": self._attribute_statistics,
            "smoothing": self.smoothing.strength,
            "is_m_estimate": self.smoothing.is_m_estimate,
        }
        if self.smoothing.prior is not None:
            state["p"] = self.smoothing.prior
        return state


def select_most_frequent_value_codes(value_counts: FloatArray) -> list[int]:
    """Return the sorted codes of the most frequent values in `value_counts`, to print in a table.

    `value_counts` has shape (class_count, value_count).
    """
    codes_by_frequency = np.argsort(-value_counts.sum(axis=0), kind="stable")
    return sorted(codes_by_frequency[:_MAX_DISPLAYED_VALUES].tolist())


def _format_fraction(numerator: float, denominator: float) -> str:
    return f"{round(numerator, 3):.10g}/{round(denominator, 3):.10g}"


def _compute_log(probabilities: FloatArray) -> FloatArray:
    """Return the natural logarithm of `probabilities`, with -inf and no warning for 0."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def _explain_why_attribute_value_is_ignored(
    attribute: Attribute, statistics: FloatArray, encoded_value: float
) -> str | None:
    """Return the text that says why naive Bayes ignores an attribute's value, or None if used.

    The clause is empty for a missing value.
    """
    if attribute.categories is not None:
        reasons_by_code = {-1: "", len(attribute.categories): ", which was never seen"}
        return reasons_by_code.get(int(encoded_value))
    if np.isnan(encoded_value):
        return ""
    if GaussianParameters(*statistics.T).standard_deviations.all():
        return None
    return ", as the attribute never varied"


def _format_exp_without_underflow(log_value: float) -> str:
    """Format exp(`log_value`), even if it underflows a float, as a product of many factors can."""
    if -7 < log_value < 14:
        return f"{math.exp(log_value):.6f}"
    return f"{Decimal(log_value).exp():.3e}" if log_value > -2e6 else "0"


def restore_model(schema: Schema, state: ModelState) -> NaiveBayesModel:
    """Rebuild a naive Bayes model from the `schema` and `state` of a `.model` file."""
    class_count = len(schema.classes)
    column_counts = (
        len(GaussianParameters._fields if attribute.categories is None else attribute.categories)
        for attribute in schema.attributes
    )
    attribute_statistics = [
        validate_stored_floats(statistics, class_count, column_count)
        for statistics, column_count in zip(state["tables"], column_counts, strict=True)
    ]
    prior = float(state["p"]) if "p" in state else None
    smoothing = Smoothing(float(state["smoothing"]), bool(state["is_m_estimate"]), prior)
    class_weights = validate_stored_floats(state["class_weights"], class_count)
    model = NaiveBayesModel(schema, class_weights, attribute_statistics, smoothing)
    model._unbalanced_class_weights = validate_stored_floats(
        state.get("class_rows", class_weights), class_count
    )
    return model
