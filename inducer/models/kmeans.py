"""The k-means model and its elbow curve."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import override

import numpy as np

from inducer._util.text import (
    PrintableResult,
    format_percent,
    format_repr,
    format_rounded_number,
    format_text_table,
)
from inducer.backends.vectorized import BatchEvaluator
from inducer.data.columns import FloatArray, IndexArray
from inducer.models.clusters import ClusterModel, ClusterProfile
from inducer.models.distances.centroid_search import assign_to_centroids
from inducer.models.distances.feature_encoder import FeatureEncoder
from inducer.models.distances.neighbor_kernels import compute_max_tied_distance
from inducer.models.fitted import validate_stored_floats
from inducer.models.schema import ModelState, Schema

_MAX_LISTED_CENTROIDS = 8


@dataclass(frozen=True, repr=False)
class ElbowCurve(PrintableResult):
    """The k-means inertia for each number of clusters, from which the elbow method selects k.

    Attributes:
        inertias: Inertia for k = 1, 2, and so on.
        row_count: Number of clustered rows.

    Example:
        >>> import inducer
        >>> elbow = inducer.learn("examples/points.csv", learner="kmeans").elbow
        >>> elbow.k, elbow.has_distinct_elbow
        (2, False)
    """

    inertias: tuple[float, ...]
    row_count: int

    @property
    def min_elbow_reduction_ratio(self) -> int:
        """The minimum ratio of inertia reductions at which the elbow method accepts a k.

        Rows spread uniformly on a line reach 5.4 at k = 2, and small tables reach more at random.
        """
        return 7 + 100 // self.row_count

    @property
    def inertia_reduction_ratios_by_k(self) -> dict[int, float]:
        """The inertia reduction at each k, divided by the largest reduction at any greater k."""
        gains = -np.diff(self.inertias)
        min_denominator = self.inertias[0] * 1e-9
        return {
            k: float(max(gains[k - 2], 0) / max(gains[k - 1 :].max(), min_denominator))
            for k in range(2, len(gains) + 1)
        }

    @property
    def k(self) -> int:
        """The number of clusters that the elbow method selects from the k-means inertia curve."""
        inertia_reduction_ratios_by_k = self.inertia_reduction_ratios_by_k
        return max(
            inertia_reduction_ratios_by_k,
            key=inertia_reduction_ratios_by_k.__getitem__,
            default=len(self.inertias),
        )

    @property
    def has_distinct_elbow(self) -> bool:
        """Whether the k-means inertia curve bends sharply enough to indicate a cluster count."""
        return self.inertia_reduction_ratios_by_k.get(self.k, 0) >= self.min_elbow_reduction_ratio

    @property
    def summary(self) -> str:
        """A sentence giving the cluster count that the elbow method selects, if it is clear."""
        if self.has_distinct_elbow:
            return f"The elbow is at k = {self.k}."
        return f"No clear elbow up to k = {len(self.inertias)}; the best candidate is k = {self.k}."

    def to_dict(self) -> dict[str, object]:
        """Return the inertias and the row count as a JSON-serializable dictionary."""
        return {
            "inertias": self.inertias,
            "rows": self.row_count,
        }

    def __repr__(self) -> str:
        return format_repr(self, f"k = {self.k} of {len(self.inertias)} tried")

    def __str__(self) -> str:
        inertia_reduction_ratios_by_k = self.inertia_reduction_ratios_by_k
        table_rows = [["k", "inertia", "remaining", "elbow score", ""]]
        for k, inertia in enumerate(self.inertias, 1):
            remaining_percent = format_percent(inertia / self.inertias[0] if k > 1 else 1)
            ratio_text = ""
            if k in inertia_reduction_ratios_by_k:
                ratio_text = (
                    f"{inertia_reduction_ratios_by_k[k]:.1f}"
                    if inertia_reduction_ratios_by_k[k] < 1000
                    else "1000+"
                )
            marker = "<- chosen" if k == self.k else ""
            table_rows.append(
                [str(k), format_rounded_number(inertia), remaining_percent, ratio_text, marker]
            )
        return (
            f"{format_text_table(table_rows, '>>>><')}\n"
            f"{self.summary} A clear elbow scores at least {self.min_elbow_reduction_ratio}."
        )


@dataclass(eq=False, repr=False)
class KMeansModel(ClusterModel):
    """A k-means clustering, which assigns a row to the cluster with the nearest centroid.

    Attributes:
        inertia: Sum of the distances (squared, if Euclidean) of the training rows to their
            centroids.
        elbow: The curve from which k was selected; None if k was specified.

    Example:
        >>> import inducer
        >>> inducer.learn("examples/points.csv", learner="kmeans", k=2)
        <KMeansModel: target 'Cluster', 2 clusters>
    """

    learner = "kmeans"
    _centroid_vectors: FloatArray  # shape (k, dimension_count), in the encoded feature space
    inertia: float
    elbow: ElbowCurve | None
    # Not serialized: the centroids at the start of each iteration, and each restart's inertia.
    _centroid_history: Sequence[FloatArray] = ()
    _restart_inertias: Sequence[float] = ()

    @override
    def _assign_clusters(self, feature_matrix: FloatArray) -> IndexArray:
        encoder = self._feature_encoder
        vectors = encoder.scale_and_one_hot_encode(feature_matrix)
        assignment = assign_to_centroids(
            vectors, self._centroid_vectors, encoder.distance_term_type
        )
        return assignment.cluster_indices

    def _compute_inertia(self, columns: BatchEvaluator) -> float:
        """Return the inertia of the rows of `columns`, each assigned to its nearest centroid."""
        encoder = self._feature_encoder
        feature_matrix = encoder.impute_means(self._schema.build_feature_matrix(columns))
        vectors = encoder.scale_and_one_hot_encode(feature_matrix)
        assignment = assign_to_centroids(
            vectors, self._centroid_vectors, encoder.distance_term_type
        )
        return encoder.compute_inertia(assignment.distance_sums)

    @override
    def _compute_membership_weights_and_explanation(
        self, query: FloatArray
    ) -> tuple[FloatArray, str]:
        encoder = self._feature_encoder
        vector = encoder.scale_and_one_hot_encode(query)[:, 0]
        is_known = ~np.isnan(vector)
        # The query acts as the only centroid, which gives its distance to every real centroid.
        distance_sums = assign_to_centroids(
            self._centroid_vectors.T[is_known], vector[None, is_known], encoder.distance_term_type
        ).distance_sums
        nearest_clusters = np.argsort(distance_sums, kind="stable")[:_MAX_LISTED_CENTROIDS]
        distances = encoder.convert_sums_to_distances(distance_sums)
        table_rows = [
            [str(cluster_index + 1), format_rounded_number(distances[cluster_index])]
            for cluster_index in nearest_clusters
        ]
        table_text = format_text_table([["cluster", "distance"], *table_rows], ">")
        is_nearest = distance_sums <= compute_max_tied_distance(distance_sums.min())
        return self._profile.sizes * is_nearest, f"by the nearest centre ({encoder})\n{table_text}"

    def __str__(self) -> str:
        is_euclidean = self._feature_encoder.distance == "euclidean"
        summands = "squared distances" if is_euclidean else "distances"
        inertia_text = format_rounded_number(self.inertia)
        text = (
            f"k-means: {self._format_cluster_and_row_counts()}, using {self._feature_encoder}.\n"
            f"Inertia, the sum of {summands} to the centroids: {inertia_text}.\n"
            f"{self._format_profile_table()}"
        )
        return f"{text}\n\n{self.elbow}" if self.elbow else text

    @override
    def _to_state(self) -> ModelState:
        return super()._to_state() | {
            "vectors": self._centroid_vectors,
            "inertia": self.inertia,
            "elbow": self.elbow.inertias if self.elbow else None,
        }


def restore_model(schema: Schema, state: ModelState) -> KMeansModel:
    """Rebuild a k-means model from the `schema` and `state` of a `.model` file."""
    encoder = FeatureEncoder.from_state(schema.attributes, state["space"])
    profile = ClusterProfile.from_state(schema, state["profile"])
    dimension_count = len(encoder.scale_and_one_hot_encode(encoder.means[:, None]))
    centroid_vectors = validate_stored_floats(state["vectors"], len(profile.sizes), dimension_count)
    inertias = tuple(map(float, state["elbow"] or ()))
    elbow = ElbowCurve(inertias, int(profile.sizes.sum())) if inertias else None
    return KMeansModel(schema, encoder, profile, centroid_vectors, float(state["inertia"]), elbow)
