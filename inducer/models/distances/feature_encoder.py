"""Encoding of rows as numeric vectors, between which distances are defined.

Numeric attributes are scaled and nominal ones are one-hot encoded. The neighbor search compares
category codes instead, which gives the same distances.

All arrays have one column per table row. A `matrix` has shape (attribute_count, row_count) and
holds unscaled numbers and category codes. `points` are scaled, with category codes where the
metric allows them, and `vectors` are scaled and one-hot encoded. A distance sum is the sum of one
term per coordinate; it orders rows as the distance does.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
lazy from scipy.spatial import distance
lazy from scipy.spatial.distance import pdist

from inducer.data.columns import BoolArray, FloatArray
from inducer.errors import InducerError
from inducer.models.fitted import validate_stored_floats
from inducer.models.schema import Attribute, ModelState

# Term types: what the difference in one coordinate adds to a distance sum.
SQUARED_TERM = 0
ABSOLUTE_TERM = 1
MISMATCH_TERM = 2
_TERM_TYPES_BY_METRIC = {
    "manhattan": ABSOLUTE_TERM,
    "hamming": MISMATCH_TERM,
    "euclidean": SQUARED_TERM,
    "cosine": SQUARED_TERM,
    "given": SQUARED_TERM,
}
# The other metrics have the same name in SciPy.
_SCIPY_METRICS = {"cosine": "sqeuclidean", "manhattan": "cityblock"}
_METRIC_DISPLAY_NAMES = {"euclidean": "Euclidean", "manhattan": "Manhattan", "hamming": "Hamming"}
_SCALE_DESCRIPTIONS = {
    "z-score": " on z-scores",
    "range": " on numbers scaled from 0 to 1",
    "none": "",
}
_MAX_PDIST_COORDINATE_COUNT = 100  # above it, squared distances come from matrix products
_ROWS_PER_MATRIX_PRODUCT = 256
_MAX_COORDINATE_MAGNITUDE = 1e120  # its square does not overflow


@dataclass(frozen=True)
class FeatureEncoder:
    """The scaling, one-hot encoding and distance metric of a distance-based model.

    Attributes:
        attributes: The input attributes, in the order of a matrix's first axis.
        distance: The name of the metric; "given" means precomputed distances.
        scale: The name of the scaling method.
        offsets: Per attribute; a coordinate is (value - offset) × scale factor.
        scale_factors: Per attribute; see `offsets`.
        means: Per attribute, the value that is imputed for a missing number.
        category_codes: Per nominal attribute, the codes that occur in the training rows.
    """

    attributes: Sequence[Attribute]
    distance: str
    scale: str
    offsets: FloatArray
    scale_factors: FloatArray
    means: FloatArray
    category_codes: Sequence[Sequence[int]]

    @cached_property
    def is_nominal(self) -> BoolArray:
        """A boolean mask of the nominal attributes."""
        return np.array([attribute.categories is not None for attribute in self.attributes])

    @property
    def uses_precomputed_distances(self) -> bool:
        """Whether the input is a distance matrix, where each coordinate is a distance to a row."""
        return self.distance == "given"

    @property
    def distance_term_type(self) -> int:
        """The code of the metric's per-coordinate difference: squared, absolute or 0/1 mismatch."""
        return _TERM_TYPES_BY_METRIC[self.distance]

    def __str__(self) -> str:
        scale = "" if self.is_nominal.all() else _SCALE_DESCRIPTIONS[self.scale]
        return f"{_METRIC_DISPLAY_NAMES.get(self.distance, self.distance)} distance{scale}"

    def impute_means(self, matrix: FloatArray) -> FloatArray:
        """Return `matrix` with each NaN replaced by the training mean of its attribute."""
        is_missing = np.isnan(matrix)
        return np.where(is_missing, self.means[:, None], matrix) if is_missing.any() else matrix

    def set_unknown_attributes_to_nan(
        self, matrix: FloatArray, unknown_names: Collection[str]
    ) -> FloatArray:
        """Return a copy of `matrix` with NaN for every attribute in `unknown_names`."""
        unknown_names = set(unknown_names)
        is_unknown = np.array([attribute.name in unknown_names for attribute in self.attributes])
        return np.where(is_unknown[:, None], np.nan, matrix)

    def _scale_and_clip_values(self, matrix: FloatArray) -> FloatArray:
        with np.errstate(over="ignore"):
            scaled: FloatArray = matrix - self.offsets[:, None]
            scaled *= self.scale_factors[:, None]
        scaled.clip(-_MAX_COORDINATE_MAGNITUDE, _MAX_COORDINATE_MAGNITUDE, out=scaled)
        return scaled

    def scale_and_one_hot_encode(self, matrix: FloatArray) -> FloatArray:
        """Scale and one-hot encode `matrix` into an array of shape (coordinate_count, row_count).

        Every coordinate adds a term of `distance_term_type` to a distance.
        NaN marks one to be ignored.
        """
        return self.expand_one_hot(self.scale_features_keeping_category_codes(matrix))

    def scale_features_keeping_category_codes(self, matrix: FloatArray) -> FloatArray:
        """Scale `matrix`, keeping nominal attributes as category codes unless the metric is cosine.

        `build_axis_distance_types_and_mismatch_cost` gives the term that each coordinate of the
        result adds to a distance.
        """
        scaled = self._scale_and_clip_values(matrix)
        if self.distance == "cosine":
            return _normalize_and_append_zero_vector_indicator(
                self._encode_nominals_as_one_hot(scaled)
            )
        return scaled

    def expand_one_hot(self, points: FloatArray) -> FloatArray:
        """One-hot encode the category codes in `points`, whose features are scaled already.

        Cosine points are expanded already and Hamming distance compares codes, so those are
        returned unchanged.
        """
        if self.distance in ("cosine", "hamming"):
            return points
        return self._encode_nominals_as_one_hot(points)

    def _encode_nominals_as_one_hot(self, scaled: FloatArray) -> FloatArray:
        if not self.is_nominal.any():
            return scaled
        blocks = [
            values[None] if attribute.categories is None else _encode_one_hot(values, codes)
            for attribute, values, codes in zip(
                self.attributes, scaled, self.category_codes, strict=True
            )
        ]
        return np.concatenate(blocks)

    def build_axis_distance_types_and_mismatch_cost(
        self, coordinate_count: int
    ) -> tuple[np.ndarray, float]:
        """Return each coordinate's distance function code, and the cost of a category mismatch.

        Two different categories differ in two one-hot coordinates, so a mismatch costs 2 except
        under Hamming distance.
        """
        term_types = np.full(coordinate_count, self.distance_term_type, np.int8)
        if self.distance != "cosine":
            term_types[self.is_nominal] = MISMATCH_TERM
        mismatch_cost = 1.0 if self.distance_term_type == MISMATCH_TERM else 2.0
        return term_types, mismatch_cost

    def convert_sums_to_distances(self, distance_sums: FloatArray) -> FloatArray:
        """Convert `distance_sums`, such as squared Euclidean distances, to the metric's values."""
        if self.distance == "euclidean":
            return np.sqrt(distance_sums)
        return distance_sums / 2 if self.distance == "cosine" else distance_sums

    def compute_condensed_pairwise_distances(self, vectors: FloatArray) -> FloatArray:
        """Return the distance between each pair of rows of `vectors`, in SciPy's condensed form.

        Raises:
            InducerError: If the model uses precomputed distances.
        """
        if self.uses_precomputed_distances:
            raise InducerError("with given distances, those between new rows are not known.")
        # The result can fill the memory, so it is always modified in place.
        if self.distance_term_type == SQUARED_TERM and len(vectors) > _MAX_PDIST_COORDINATE_COUNT:
            squares = _compute_squared_distances_from_dot_products(vectors)
            if self.distance == "euclidean":
                return np.sqrt(squares, squares)
            return np.divide(squares, 2, squares)
        metric = _SCIPY_METRICS.get(self.distance, self.distance)
        distances: FloatArray = pdist(np.ascontiguousarray(vectors.T), metric)
        if self.distance == "hamming":  # SciPy returns the fraction of coordinates that differ
            np.round(np.multiply(distances, len(vectors), out=distances), out=distances)
        return np.divide(distances, 2, out=distances) if self.distance == "cosine" else distances

    def compute_inertia(self, distance_sums: FloatArray) -> float:
        """Return the clustering objective: the total of the rows' `distance_sums` to centroids."""
        return float(distance_sums.sum()) / (2 if self.distance == "cosine" else 1)

    def to_euclidean_encoder_for_plotting(
        self, feature_matrix: FloatArray, max_one_hot_values_per_attribute: int
    ) -> FeatureEncoder:
        """Return a Euclidean encoder to plot `feature_matrix`; a cosine encoder returns itself.

        Only the `max_one_hot_values_per_attribute` most frequent values of each nominal attribute
        get coordinates.
        """

        def find_top_category_codes_by_frequency(values: FloatArray) -> list[int]:
            codes, counts = np.unique(values.astype(np.int64), return_counts=True)
            return list(
                codes[
                    np.argsort(-counts, kind="stable")[:max_one_hot_values_per_attribute]
                ].tolist()
            )

        if self.distance == "cosine":
            return self
        category_codes = [
            find_top_category_codes_by_frequency(values) if self.is_nominal[attribute_index] else []
            for attribute_index, values in enumerate(feature_matrix)
        ]
        return replace(self, distance="euclidean", category_codes=category_codes)

    def to_state(self) -> ModelState:
        """Return the encoder's parameters as a dictionary to store in a model file."""
        return {
            "distance": self.distance,
            "scale": self.scale,
            "origins": self.offsets,
            "factors": self.scale_factors,
            "means": self.means,
            "codes": self.category_codes,
        }

    @staticmethod
    def from_state(attributes: Sequence[Attribute], state: ModelState) -> FeatureEncoder:
        """Restore the encoder of `attributes` from `state`; raise ValueError if it is invalid."""
        metric, scale, codes = state["distance"], state["scale"], state["codes"]
        if (
            metric not in _TERM_TYPES_BY_METRIC
            or scale not in _SCALE_DESCRIPTIONS
            or len(codes) != len(attributes)
        ):
            raise ValueError("not a space")
        offsets = validate_stored_floats(state["origins"], len(attributes))
        scale_factors = validate_stored_floats(state["factors"], len(attributes))
        means = validate_stored_floats(state["means"], len(attributes))
        return FeatureEncoder(attributes, metric, scale, offsets, scale_factors, means, codes)


def _compute_squared_distances_from_dot_products(vectors: FloatArray) -> FloatArray:
    """Return the squared distance |a|² + |b|² - 2 a·b of each pair of rows, in condensed form.

    Pairs for which that formula loses precision to cancellation are recomputed from differences.
    """
    rows = np.ascontiguousarray(vectors.T) - vectors.mean(axis=1)
    squared_norms = np.einsum("ij,ij->i", rows, rows)
    row_count = len(rows)
    condensed = np.empty(row_count * (row_count - 1) // 2)
    offset = 0
    for start in range(0, row_count, _ROWS_PER_MATRIX_PRODUCT):
        block = rows[start : start + _ROWS_PER_MATRIX_PRODUCT]
        for i, dot_products in enumerate(block @ rows[start:].T, start):
            norm_sums = squared_norms[i] + squared_norms[i + 1 :]
            squares = norm_sums - 2 * dot_products[i + 1 - start :]
            imprecise = np.flatnonzero(squares < 1e-4 * norm_sums)
            squares[imprecise] = np.square(rows[i + 1 + imprecise] - rows[i]).sum(axis=1)
            condensed[offset : offset + len(squares)] = squares
            offset += len(squares)
    return condensed


def _encode_one_hot(values: FloatArray, category_codes: Sequence[int]) -> FloatArray:
    """Return one indicator array per code in `category_codes`, with NaN where `values` is NaN."""
    indicators: FloatArray = (values == np.array(category_codes)[:, None]).astype(np.float64)
    indicators[:, np.isnan(values)] = np.nan
    return indicators


def _normalize_and_append_zero_vector_indicator(vectors: FloatArray) -> FloatArray:
    """Scale `vectors` to length 1, so that their squared distance is 2 × (1 - cosine similarity).

    A zero vector has no direction, so an extra coordinate makes it orthogonal to nonzero ones.
    """
    is_all_missing = np.isnan(vectors).all(axis=0)
    vectors = np.nan_to_num(vectors)
    max_magnitudes = np.abs(vectors).max(axis=0)
    divisors = np.where(max_magnitudes > 0, max_magnitudes, 1)
    vectors = np.vstack([vectors / divisors, max_magnitudes == 0])
    vectors /= np.sqrt((vectors**2).sum(axis=0))
    vectors[:, is_all_missing] = np.nan
    return vectors


def convert_between_condensed_and_square_form(distances: FloatArray) -> FloatArray:
    """Convert `distances` from SciPy's condensed form to a square matrix, or the reverse."""
    return np.asarray(distance.squareform(distances))
