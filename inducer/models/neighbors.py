"""The k-nearest neighbors classifier."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import override

import numpy as np

from inducer._util.text import (
    format_count,
    format_percent,
    format_rounded_number,
    format_text_table,
)
from inducer.backends.vectorized import BatchEvaluator
from inducer.data.columns import CategoricalColumn, FloatArray, IndexArray, build_column
from inducer.datatypes.attribute_types import DataType, Value
from inducer.datatypes.quoting import format_name
from inducer.ir.answers import Answer, BatchPredictions
from inducer.models.distances.feature_encoder import FeatureEncoder
from inducer.models.distances.neighbor_kernels import (
    DISTANCE_TIE_TOLERANCE,
    compute_max_tied_distance,
)
from inducer.models.distances.neighbor_search import NeighborIndex, NeighborPairs
from inducer.models.fitted import (
    FittedModel,
    format_line_listing_unknown_attributes,
    validate_stored_codes,
    validate_stored_floats,
)
from inducer.models.rule_counts import sum_weights_by_class
from inducer.models.schema import Attribute, ModelState, Schema

_MAX_LISTED_NEIGHBORS = 25
_MAX_LISTED_ATTRIBUTES = 8


@dataclass(frozen=True)
class TrainingSet:
    """The training rows that a k-nearest neighbors model stores.

    Attributes:
        feature_matrix: Shape (attribute_count, row_count).
        class_codes: Class index of each row.
        weights: Weight of each row.
        row_numbers: Position of each row in the original table, from 1.
        tie_break_ranks: Rank of each class. The lowest wins a tie that distance does not break.
        row_names: Name of each row, if the table has them.
    """

    feature_matrix: FloatArray
    class_codes: IndexArray
    weights: FloatArray
    row_numbers: IndexArray
    tie_break_ranks: IndexArray
    row_names: CategoricalColumn | None = None

    def get_row_name(self, row_index: int) -> str:
        """Return the name of the training row `row_index`, or its row number if it has none."""
        name = self.row_names.get_label(row_index) if self.row_names else None
        return name or str(self.row_numbers[row_index])


@dataclass(eq=False, repr=False)
class KnnModel(FittedModel):
    """A k-nearest neighbors classifier.

    Attributes:
        k: Number of neighbors that vote.
        votes: The voting scheme: "plain", or "weighted" by inverse distance or cosine similarity.

    Example:
        >>> import inducer
        >>> model = inducer.learn("examples/tenis.csv", learner="knn", k=3)
        >>> model, model.k
        (<KnnModel: target 'JugarTenis', 14 rows>, 3)
    """

    learner = "knn"
    _feature_encoder: FeatureEncoder
    _training_set: TrainingSet
    k: int
    votes: str

    @cached_property
    @override
    def size(self) -> Mapping[str, int]:
        return {"row": len(self._training_set.class_codes)}

    @cached_property
    @override
    def class_sizes(self) -> Mapping[str, float]:
        counts = np.bincount(self._training_set.class_codes, minlength=len(self.classes))
        return dict(zip(self.classes, counts.tolist(), strict=True))

    @cached_property
    def _neighbor_index(self) -> NeighborIndex:
        return NeighborIndex(self._feature_encoder, self._training_set.feature_matrix)

    @cached_property
    def _typical_ranges(self) -> Mapping[str, tuple[float, float]]:
        """The 1st and 99th percentiles of each numeric attribute in the training set."""
        feature_matrix = self._feature_encoder.impute_means(self._training_set.feature_matrix)
        percentiles = np.quantile(feature_matrix, [0.01, 0.99], axis=1).T.tolist()
        return {
            attribute.name: (low, high)
            for attribute, (low, high) in zip(self._schema.attributes, percentiles, strict=True)
            if attribute.categories is None
        }

    def _compute_vote_weights(self, neighbors: NeighborPairs, k: int) -> FloatArray:
        """Return the weight of the vote of each (query, training row) pair in `neighbors`."""
        row_weights = self._training_set.weights[neighbors.row_indices]
        plain_votes = neighbors.compute_tie_adjusted_weight_per_neighbor(k) * row_weights
        if self.votes == "plain":
            return plain_votes
        query_indices = neighbors.query_indices
        distances = self._feature_encoder.convert_sums_to_distances(neighbors.distance_sums)
        if self._feature_encoder.distance == "cosine":
            similarities = np.where(distances < 1 - DISTANCE_TIE_TOLERANCE, 1 - distances, 0)
        else:  # if any rows equal the query, only they vote
            is_exact_match = neighbors.distance_sums <= compute_max_tied_distance(0)
            has_exact_match = neighbors.top_k_sums[:, 0] <= compute_max_tied_distance(0)
            inverses = 1 / np.where(is_exact_match, 1, distances)
            similarities = np.where(has_exact_match[query_indices], is_exact_match, inverses)
        weighted_votes = plain_votes * similarities
        has_votes = np.bincount(query_indices, weighted_votes) > 0
        return np.where(has_votes[query_indices], weighted_votes, plain_votes)

    def _vote_class_indices_and_probabilities(
        self, neighbors: NeighborPairs, k: int
    ) -> tuple[IndexArray, FloatArray]:
        """Return each query's class index and class probabilities, by a vote of `k` neighbors.

        Among tied classes, the one whose voters have the lowest mean distance wins.
        """
        query_count = len(neighbors.top_k_sums)
        class_count = len(self.classes)
        shape = query_count, class_count
        neighbor_classes = self._training_set.class_codes[neighbors.row_indices]
        flat_indices = neighbors.query_indices * class_count + neighbor_classes

        def sum_by_query_and_class(pair_values: FloatArray) -> FloatArray:
            sums = sum_weights_by_class(flat_indices, pair_values, query_count * class_count)
            return sums.reshape(shape)

        vote_weights = self._compute_vote_weights(neighbors, k)
        class_votes = sum_by_query_and_class(vote_weights)
        probabilities = class_votes / class_votes.sum(axis=1, keepdims=True)
        losses = probabilities @ self._schema.cost_matrix if self.costs else 1 - probabilities
        is_best = losses <= losses.min(axis=1, keepdims=True) + DISTANCE_TIE_TOLERANCE
        if is_best.sum() > len(is_best):  # some query has a tie
            distances = self._feature_encoder.convert_sums_to_distances(neighbors.distance_sums)
            mean_distances = np.divide(
                sum_by_query_and_class(vote_weights * distances),
                class_votes,
                out=np.full(shape, np.inf),
                where=is_best & (class_votes > 0),
            )
            tie_limits = compute_max_tied_distance(mean_distances.min(axis=1, keepdims=True))
            is_best &= mean_distances <= tie_limits
        ranks = np.where(is_best, self._training_set.tie_break_ranks, class_count)
        return ranks.argmin(axis=1), probabilities

    @override
    def _predict_rows(self, columns: BatchEvaluator) -> BatchPredictions:
        query_matrix = self._schema.build_feature_matrix(columns)
        outcome_indices = np.arange(columns.row_count)
        if self._feature_encoder.is_nominal.all():
            # Deduplicate: all-nominal rows repeat, and each has very many tied neighbors.
            query_matrix, outcome_indices = np.unique(query_matrix, axis=1, return_inverse=True)
        batches = self._neighbor_index.map_neighbors(
            lambda neighbors: self._vote_class_indices_and_probabilities(neighbors, self.k),
            query_matrix,
            self.k,
        )
        class_batches = [class_batch for class_batch, _ in batches]
        probability_batches = [probability_batch for _, probability_batch in batches]
        class_indices = np.concatenate([np.empty(0, np.int32), *class_batches])
        probabilities = np.concatenate([np.empty((0, len(self.classes))), *probability_batches])
        labels = self._build_label_column(class_indices)
        return BatchPredictions(outcome_indices.ravel(), labels, probabilities)

    def _encode_query_and_find_neighbors(
        self, facts: Mapping[str, Value | None]
    ) -> tuple[FloatArray, NeighborPairs]:
        """Return `facts` encoded as one query, with NaN where unknown, and its `k` neighbors."""
        query = self._feature_encoder.set_unknown_attributes_to_nan(
            self._schema.build_feature_matrix(self._schema.convert_facts_to_one_row_batch(facts)),
            self._schema.find_features_missing_from_facts(facts),
        )
        (neighbors,) = self._neighbor_index.map_neighbors(lambda batch: batch, query, self.k)
        return query, neighbors

    @override
    def _answer_query(self, facts: Mapping[str, Value | None]) -> Answer:
        unknown_names = self._schema.find_features_missing_from_facts(facts)
        query, neighbors = self._encode_query_and_find_neighbors(facts)
        (class_index,), (probabilities,) = self._vote_class_indices_and_probabilities(
            neighbors, self.k
        )
        confidence = probabilities[class_index]
        if np.isnan(query).all():
            reasons = [
                "nothing is known, so every row votes",
                self._format_vote_percentages(probabilities),
            ]
        else:
            reasons = [
                f"by the {self._method_description}, with confidence {format_percent(confidence)}",
                self._format_neighbor_table(neighbors, query),
                self._format_vote_percentages(probabilities),
                *format_line_listing_unknown_attributes(unknown_names),
            ]
        is_tied = np.isclose(probabilities, confidence, rtol=0, atol=DISTANCE_TIE_TOLERANCE)
        if is_tied.sum() > 1 and not self.costs:
            reasons.append(
                "the vote is tied: the class with the nearer voters wins, then the larger"
            )
        elif confidence < probabilities.max():
            reasons.append("it is not the class with most votes, but the one that costs least")
        return self._build_answer(int(class_index), probabilities, lambda: reasons)

    @property
    def _method_description(self) -> str:
        """A phrase that names k, the distance metric and the voting scheme."""
        neighbors_text = "nearest row" if self.k == 1 else f"{self.k:,} nearest rows"
        weighting_text = ", weighted votes" if self.votes == "weighted" else ""
        return f"{neighbors_text} ({self._feature_encoder}{weighting_text})"

    def _format_vote_percentages(self, probabilities: FloatArray) -> str:
        return "votes: " + ", ".join(
            f"{self.classes[class_index]} {format_percent(probabilities[class_index])}"
            for class_index in np.argsort(-probabilities, kind="stable")
            if probabilities[class_index]
        )

    def _format_neighbor_table(self, neighbors: NeighborPairs, query: FloatArray) -> str:
        """Format the distance, vote, class and attribute values of `neighbors`, nearest first."""
        training_set = self._training_set
        attribute_indices = np.flatnonzero(~np.isnan(query))[:_MAX_LISTED_ATTRIBUTES]
        attributes = [self._schema.attributes[index] for index in attribute_indices]
        distances = self._feature_encoder.convert_sums_to_distances(neighbors.distance_sums)
        vote_weights = self._compute_vote_weights(neighbors, self.k)
        attribute_names = [attribute.name for attribute in attributes]
        table_rows = [["row", "distance", "vote", self.target, *attribute_names]]
        rounded_distances = (distances / (distances.max() or 1)).round(9)
        pair_order = np.lexsort((neighbors.row_indices, rounded_distances))
        for pair_index in pair_order[:_MAX_LISTED_NEIGHBORS]:
            row_index = neighbors.row_indices[pair_index]
            encoded_values = training_set.feature_matrix[attribute_indices, row_index]
            table_rows.append(
                [
                    training_set.get_row_name(row_index),
                    format_rounded_number(distances[pair_index]),
                    f"{vote_weights[pair_index]:.3g}",
                    self.classes[training_set.class_codes[row_index]],
                    *map(Attribute.format_encoded_value, attributes, encoded_values, strict=True),
                ]
            )
        attribute_alignments = "".join(
            ">" if attribute.categories is None else "<" for attribute in attributes
        )
        text = format_text_table(table_rows, ">>><" + attribute_alignments)
        if omitted_count := len(neighbors.row_indices) - len(table_rows) + 1:
            text += f"\nand {omitted_count:,} more"
        if len(neighbors.row_indices) > self.k:
            text += "\nrows that tie for the last place share its vote"
        return text

    def __str__(self) -> str:
        class_sizes_text = ", ".join(
            f"{label}: {count:,}" for label, count in self.class_sizes.items() if count
        )
        table_rows = [["attribute", "encoding"]]
        for index, attribute in enumerate(self._schema.attributes):
            offset = self._feature_encoder.offsets[index]
            scale_factor = self._feature_encoder.scale_factors[index]
            if attribute.categories is not None:
                encoding = f"categorical, {format_count(len(attribute.categories), 'value')}"
            elif self._feature_encoder.scale == "none":
                encoding = "unscaled"
            elif scale_factor:
                divisor_text = format_rounded_number(1 / scale_factor)
                encoding = f"(x - {attribute.format_statistic(offset)}) / {divisor_text}"
            else:
                encoding = "constant"
            table_rows.append([attribute.name, encoding])
        row_count_text = format_count(len(self._training_set.class_codes), "row")
        heading = (
            f"{format_name(self.target)} by a vote of the {self._method_description}.\n"
            f"Training set: {row_count_text} [{class_sizes_text}]."
        )
        table_text = format_text_table(table_rows, "<")
        return "\n".join([heading, *self._format_read_let_and_cost_statements(), "", table_text])

    @override
    def _to_state(self) -> ModelState:
        state: ModelState = {
            "space": self._feature_encoder.to_state(),
            "k": self.k,
            "votes": self.votes,
            "matrix": self._training_set.feature_matrix,
            "classes": self._training_set.class_codes,
            "weights": self._training_set.weights,
            "numbers": self._training_set.row_numbers,
            "ranks": self._training_set.tie_break_ranks,
        }
        if self._training_set.row_names:
            state["names"] = self._training_set.row_names.to_series().to_list()
        return state


def restore_model(schema: Schema, state: ModelState) -> KnnModel:
    """Rebuild a k-nearest neighbors model from the `schema` and `state` of a `.model` file."""
    feature_matrix = validate_stored_floats(state["matrix"], len(schema.attributes), -1)
    row_count = feature_matrix.shape[1]
    class_count = len(schema.classes)
    if not 1 <= state["k"] <= row_count or len(state.get("names", range(row_count))) != row_count:
        raise ValueError("k or the number of row names is inconsistent with the row count")
    training_set = TrainingSet(
        feature_matrix,
        validate_stored_codes(state["classes"], row_count, class_count),
        validate_stored_floats(state["weights"], row_count),
        validate_stored_codes(state["numbers"], row_count, 2**31),
        validate_stored_codes(state["ranks"], class_count, class_count),
        build_column(DataType.TEXT, state["names"]).to_categorical() if "names" in state else None,
    )
    encoder = FeatureEncoder.from_state(schema.attributes, state["space"])
    return KnnModel(schema, encoder, training_set, int(state["k"]), state["votes"])
