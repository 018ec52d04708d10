"""The step-by-step trace of k-means, with the clusters numbered as in the final model."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from inducer._util.text import format_count, format_rounded_number, format_text_table
from inducer.data.columns import FloatArray, IndexArray
from inducer.learners.cluster.common import CentroidInitialization, ClusteringInput, compute_inertia
from inducer.models.clusters import format_centroid
from inducer.models.distances.centroid_search import assign_to_centroids

_MAX_DETAILED_ITERATIONS = 20
_MAX_LISTED_ROWS = 30


class _IterationRecord(NamedTuple):
    moved_count: int  # the rows that changed cluster
    inertia: float
    centroids: FloatArray  # those that the rows were assigned to
    cluster_indices: IndexArray | None  # None after `_MAX_DETAILED_ITERATIONS` iterations


def _format_kmeans_restart_inertia_table(inertias: Sequence[float]) -> str:
    """Format a table of each restart's inertia, marking the lowest."""
    best_index = inertias.index(min(inertias))
    table_rows = (
        [index + 1, format_rounded_number(inertia), "<- best" if index == best_index else ""]
        for index, inertia in enumerate(inertias)
    )
    return format_text_table([["run", "inertia", ""], *table_rows], ">><")


class KMeansTrace:
    """A recorder of the iterations of one k-means run, which formats them as text."""

    def __init__(self, clustering_input: ClusteringInput) -> None:
        self.clustering_input = clustering_input
        self.row_names = np.array(clustering_input.dataset.build_row_names())
        self.iterations: list[_IterationRecord] = []

    def record_iteration(
        self, moved_count: int, centroids: FloatArray, cluster_indices: IndexArray
    ) -> None:
        """Store an iteration in which assignment to `centroids` reassigned `moved_count` rows."""
        inertia = compute_inertia(
            self.clustering_input.encoded_vectors, centroids, self.clustering_input.feature_encoder
        )
        is_detailed = len(self.iterations) < _MAX_DETAILED_ITERATIONS
        saved_indices = cluster_indices.copy() if is_detailed else None
        self.iterations.append(_IterationRecord(moved_count, inertia, centroids, saved_indices))

    def format_trace(
        self,
        initialization: CentroidInitialization,
        initialization_description: str,
        cluster_order: IndexArray,
        restart_inertias: Sequence[float],
    ) -> str:
        """Format `restart_inertias`, the `initialization` and the recorded iterations as text.

        `cluster_order` lists the run's cluster indices in the order of their final numbers.
        """
        sections = []
        if len(restart_inertias) > 1:
            sections.append(
                ["Each run's inertia:", _format_kmeans_restart_inertia_table(restart_inertias)]
            )
        start_tables = self._iter_initial_centroid_table_if_known(initialization, cluster_order)
        sections.append([f"Initial centroids: {initialization_description}", *start_tables])
        for number, iteration in enumerate(self.iterations, 1):
            if number == 1:
                change = "each row is assigned to its nearest centroid"
            else:
                moved_count = iteration.moved_count
                change = (
                    f"{format_count(moved_count, 'row') if moved_count else 'no row'} reassigned"
                )
            inertia_text = format_rounded_number(iteration.inertia)
            heading = f"Iteration {number}: {change}; inertia {inertia_text}"
            if iteration.cluster_indices is not None and iteration.moved_count:
                details = self._iter_iteration_text(
                    iteration.centroids, iteration.cluster_indices, cluster_order
                )
                sections.append([heading, *details])
            elif number == len(self.iterations):
                sections.append([heading])
        return "\n\n".join("\n".join(lines).replace("\n", "\n  ") for lines in sections)

    def _iter_initial_centroid_table_if_known(
        self, initialization: CentroidInitialization, cluster_order: IndexArray
    ) -> Iterator[str]:
        """Yield one table of the initial centroids, or none if their source is unknown."""
        if initialization.row_indices is not None:
            row_indices = initialization.row_indices[cluster_order]
            centroids = self.clustering_input.feature_matrix[:, row_indices].T
            row_names = self.row_names[row_indices].tolist()
            yield self._format_centroid_table("row", row_names, centroids)
        elif initialization.cluster_indices is not None:
            yield self._format_centroids_and_members(initialization.cluster_indices, cluster_order)
        elif initialization.provided_centroids is not None:
            centroids = initialization.provided_centroids[cluster_order]
            yield self._format_centroid_table("", [""] * len(cluster_order), centroids)

    def _iter_iteration_text(
        self, centroids: FloatArray, cluster_indices: IndexArray, cluster_order: IndexArray
    ) -> Iterator[str]:
        """Yield an iteration's row-to-centroid distances, refilled clusters and new centroids."""
        vectors = self.clustering_input.encoded_vectors
        encoder = self.clustering_input.feature_encoder
        if len(self.row_names) <= _MAX_LISTED_ROWS:
            distance_sums = [
                assign_to_centroids(
                    vectors, centroids[[cluster]], encoder.distance_term_type
                ).distance_sums
                for cluster in cluster_order
            ]
            distances = encoder.convert_sums_to_distances(np.array(distance_sums)).T
            cluster_numbers = np.argsort(cluster_order)[cluster_indices] + 1
            distance_headers = (f"to {number}" for number in range(1, len(cluster_order) + 1))
            header = ["row", *distance_headers, "cluster"]
            table_rows = (
                [row_name, *map(format_rounded_number, row_distances), cluster_number]
                for row_name, row_distances, cluster_number in zip(
                    self.row_names, distances, cluster_numbers, strict=True
                )
            )
            yield format_text_table([header, *table_rows], "<>")
        assignment = assign_to_centroids(vectors, centroids, encoder.distance_term_type)
        for rank in np.flatnonzero(assignment.cluster_sizes[cluster_order] == 0):
            moved_names = ", ".join(self.row_names[cluster_indices == cluster_order[rank]])
            yield (
                f"No row is nearest to centroid {rank + 1}, so the farthest row is assigned to it: "
                f"{moved_names}"
            )
        centroid_table = self._format_centroids_and_members(cluster_indices, cluster_order)
        yield f"The new centroids:\n{centroid_table}"

    def _format_centroids_and_members(
        self, cluster_indices: IndexArray, cluster_order: IndexArray
    ) -> str:
        """Format each cluster's centroid with its row names, or its size if the table is large."""
        ranked_indices = np.argsort(cluster_order)[cluster_indices]
        profile = self.clustering_input.compute_cluster_summary_statistics(
            ranked_indices, len(cluster_order)
        )
        if len(self.row_names) <= _MAX_LISTED_ROWS:
            member_cells = [
                ", ".join(self.row_names[cluster_indices == cluster]) for cluster in cluster_order
            ]
        else:
            member_cells = [f"{size:,.0f}" for size in profile.sizes]
        return self._format_centroid_table("rows", member_cells, profile.centroids)

    def _format_centroid_table(
        self, extra_header: str, extra_cells: Sequence[str], centroids: FloatArray
    ) -> str:
        """Format one line per centroid, with `extra_cells` as the last column."""
        attributes = self.clustering_input.schema.attributes
        table_rows = [
            [number, *map(format_centroid, attributes, centroid, strict=True), cell]
            for number, (cell, centroid) in enumerate(zip(extra_cells, centroids, strict=True), 1)
        ]
        header = ["cluster", *(attribute.name for attribute in attributes), extra_header]
        return format_text_table([header, *table_rows], ">" * (len(attributes) + 1) + "<")
