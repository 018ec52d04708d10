"""Assignment of each row to its nearest centroid: the inner loop of k-means.

As in Hamerly's algorithm, a row's distances are recomputed only once the centroids have moved far
enough that its second-nearest centroid could have become the nearest. The result equals that of
recomputing every row.

Throughout, `vectors` has shape (coordinate_count, row_count), `centroids` has shape
(cluster_count, coordinate_count), and `distance_term_type` is a `*_TERM` constant of
`feature_encoder`.
"""

from typing import Any, NamedTuple

import numpy as np

from inducer._util.jit import (
    Array,
    IntegerLike,
    enable_jit_for_workload,
    is_jit_enabled,
    jit_helper,
    jit_kernel,
)
from inducer._util.threads import map_in_parallel
from inducer.data.columns import FloatArray, IndexArray
from inducer.models.distances.feature_encoder import ABSOLUTE_TERM, SQUARED_TERM

_BATCH_SIZE = 256  # rows whose distances are computed together
_ROWS_PER_TASK = 1 << 17
# The earlier centroid wins a tie, and rounding error must not break one.
_STRICTLY_NEARER_FACTOR = 1 - 1e-12
_DRIFT_SAFETY_FACTOR = 1 - 1e-9


type _MovedRowCount = int
type _CollectedRowCount = int
type _NextStartRow = IntegerLike
type _ClusterTotalsDelta = ClusterAssignment


class ClusterAssignment(NamedTuple):
    """The cluster of each row, with running totals that change only when a row changes cluster.

    Attributes:
        cluster_indices: Each row's cluster; `cluster_count` means unassigned.
        distance_sums: Each row's sum of distance terms to its centroid, when last computed.
        drift_thresholds: For each row, the cumulative drift of its cluster at which its distances
            must be recomputed.
        cumulative_drifts: For each cluster, an upper bound on the distance that any other centroid
            has gained on this cluster's centroid so far. A last entry, always 0, is for
            unassigned rows.
        coordinate_sums: The sum of each cluster's vectors, of shape
            (cluster_count, coordinate_count).
        cluster_sizes: The number of rows in each cluster.
    """

    cluster_indices: IndexArray
    distance_sums: FloatArray
    drift_thresholds: FloatArray
    cumulative_drifts: FloatArray
    coordinate_sums: FloatArray
    cluster_sizes: IndexArray

    @staticmethod
    def create_unassigned(
        vectors: FloatArray, cluster_count: int, track_coordinate_sums: bool = True
    ) -> ClusterAssignment:
        """Create an assignment in which no row of `vectors` belongs to a cluster yet."""
        row_count = vectors.shape[1]
        summed_coordinate_count = len(vectors) if track_coordinate_sums else 0
        return ClusterAssignment(
            cluster_indices=np.full(row_count, cluster_count, np.uint32),  # unsigned indexes faster
            distance_sums=np.empty(row_count),
            drift_thresholds=np.zeros(row_count),
            cumulative_drifts=np.zeros(cluster_count + 1),
            coordinate_sums=np.zeros((cluster_count, summed_coordinate_count)),
            cluster_sizes=np.zeros(cluster_count, np.int64),
        )

    def reassign_rows(
        self, vectors: FloatArray, centroids: FloatArray, distance_term_type: int
    ) -> _MovedRowCount:
        """Move each row to the nearest of `centroids`, and return how many rows changed cluster.

        Rows whose drift threshold has not been reached cannot change cluster, and are skipped.
        """
        assert centroids.shape == (len(self.cluster_sizes), len(vectors))
        row_count = len(self.cluster_indices)

        def reassign_row_block(start: int) -> tuple[_MovedRowCount, _ClusterTotalsDelta]:
            # The per-row arrays are shared. Each task accumulates changes to the totals separately.
            delta = self._replace(
                coordinate_sums=0 * self.coordinate_sums, cluster_sizes=0 * self.cluster_sizes
            )
            stop = min(start + _ROWS_PER_TASK, row_count)
            buffers = (
                np.empty(_BATCH_SIZE, np.uint64),
                np.empty((len(centroids), _BATCH_SIZE)),
                np.empty((4, _BATCH_SIZE)),
            )
            moved_count = _reassign_rows_to_nearest_centroids(
                vectors, start, stop, centroids, distance_term_type, delta, *buffers
            )
            return moved_count, delta

        with enable_jit_for_workload(vectors.size * len(centroids)):
            block_starts = range(0, row_count, _ROWS_PER_TASK)
            results = map_in_parallel(reassign_row_block, block_starts, is_jit_enabled())
        for _, delta in results:
            self.coordinate_sums[:] += delta.coordinate_sums
            self.cluster_sizes[:] += delta.cluster_sizes
        return sum(moved_count for moved_count, _ in results)

    def record_centroid_shifts(self, shifts: FloatArray, distance_term_type: int) -> None:
        """Add the centroids' displacements `shifts` to each cluster's cumulative drift.

        A cluster's drift grows by the length of its own shift plus that of the longest other one.
        """
        norm_orders = {SQUARED_TERM: 2, ABSOLUTE_TERM: 1}
        lengths = np.linalg.norm(shifts, norm_orders.get(distance_term_type, 0), axis=1)
        second_longest, longest = np.sort([0, *lengths])[-2:]
        longest_other = np.where(lengths < longest, longest, second_longest)
        self.cumulative_drifts[:-1] += lengths + longest_other

    def move_row(self, vectors: FloatArray, row_index: int, cluster_index: int) -> None:
        """Force row `row_index` into cluster `cluster_index`; the next pass recomputes that row."""
        _move_row_to_cluster(vectors, row_index, cluster_index, self)
        self.drift_thresholds[row_index] = 0


def assign_to_centroids(
    vectors: FloatArray, centroids: FloatArray, distance_term_type: int
) -> ClusterAssignment:
    """Assign each row of `vectors` to the nearest of `centroids`, without coordinate sums."""
    assignment = ClusterAssignment.create_unassigned(
        vectors, len(centroids), track_coordinate_sums=False
    )
    assignment.reassign_rows(
        np.ascontiguousarray(vectors), np.ascontiguousarray(centroids), distance_term_type
    )
    return assignment


@jit_kernel
def _reassign_rows_to_nearest_centroids(
    vectors: Array,
    start: IntegerLike,
    stop: IntegerLike,
    centroids: Array,
    distance_term_type: int,
    assignment: Any,
    row_index_buffer: Array,
    distance_sum_buffer: Array,
    scratch: Array,
) -> _MovedRowCount:
    """Reassign the rows `start` to `stop` to their nearest centroids; return how many moved.

    `row_index_buffer`, `distance_sum_buffer` and `scratch` are buffers with one column per row of a
    batch.
    """
    cluster_indices = assignment.cluster_indices
    thresholds = assignment.drift_thresholds
    drifts = assignment.cumulative_drifts
    margins = scratch[0]  # also the buffer for coordinates, while distances are computed
    nearest_sums = scratch[1]
    second_sums = scratch[2]
    nearest_clusters = scratch[3]
    moved_count = 0
    while start < stop:
        count, start = _collect_rows_that_may_change_cluster(
            cluster_indices[start:stop], thresholds[start:stop], drifts, row_index_buffer, start
        )
        _compute_centroid_distance_sums(
            vectors,
            row_index_buffer[:count],
            centroids,
            distance_term_type,
            scratch[0, :count],
            distance_sum_buffer,
        )
        _find_two_nearest_centroids(distance_sum_buffer, count, scratch)
        for i in range(count):
            near, far = nearest_sums[i], second_sums[i]
            margins[i] = (
                np.sqrt(far) - np.sqrt(near) if distance_term_type == SQUARED_TERM else far - near
            )
        for i in range(count):
            row_index = row_index_buffer[i]
            cluster_index = np.uint32(nearest_clusters[i])
            assignment.distance_sums[row_index] = nearest_sums[i]
            thresholds[row_index] = (drifts[cluster_index] + margins[i]) * _DRIFT_SAFETY_FACTOR
            if cluster_indices[row_index] != cluster_index:
                _move_row_to_cluster(vectors, row_index, cluster_index, assignment)
                moved_count += 1
    return moved_count


@jit_helper
def _collect_rows_that_may_change_cluster(
    cluster_indices: Array,
    drift_thresholds: Array,
    cumulative_drifts: Array,
    batch_rows: Array,
    start: IntegerLike,
) -> tuple[_CollectedRowCount, _NextStartRow]:
    """Fill `batch_rows` with the next rows whose nearest k-means centroid may have changed.

    `cluster_indices` and `drift_thresholds` begin at row `start`. Return the number of rows
    collected and the row index at which to resume.
    """
    count = 0
    for i in range(len(cluster_indices)):
        if cumulative_drifts[cluster_indices[i]] >= drift_thresholds[i]:
            batch_rows[count] = start + i
            count += 1
            if count == _BATCH_SIZE:
                return count, start + i + 1
    return count, start + len(cluster_indices)


@jit_helper
def _compute_centroid_distance_sums(
    vectors: Array,
    row_indices: Array,
    centroids: Array,
    distance_term_type: int,
    coordinate_buffer: Array,
    distance_sums: Array,
) -> None:
    """Set `distance_sums[cluster, i]` to the distance sum from row `row_indices[i]` to a centroid.

    One coordinate is processed at a time, so that it stays in the CPU cache for all centroids.
    """
    for cluster_index in range(len(centroids)):
        for i in range(len(row_indices)):
            distance_sums[cluster_index, i] = 0.0
    for axis in range(len(vectors)):
        coordinates = vectors[axis]
        for i in range(len(row_indices)):
            coordinate_buffer[i] = coordinates[row_indices[i]]
        for cluster_index in range(len(centroids)):
            _add_coordinate_distances_to_sums(
                coordinate_buffer,
                centroids[cluster_index, axis],
                distance_term_type,
                distance_sums[cluster_index],
            )


@jit_helper
def _find_two_nearest_centroids(
    distance_sums_by_centroid: Array, row_count: int, output_buffers: Array
) -> None:
    """Find the two smallest `distance_sums_by_centroid` in each of the first `row_count` columns.

    Write the smallest to `scratch[1]`, the second to `scratch[2]` and the cluster index of the
    smallest to `scratch[3]`.
    """
    nearest_sums, second_sums, nearest_clusters = (
        output_buffers[1],
        output_buffers[2],
        output_buffers[3],
    )
    for i in range(row_count):
        nearest_sums[i] = np.inf
        second_sums[i] = np.inf
        nearest_clusters[i] = 0
    for cluster_index in range(len(distance_sums_by_centroid)):
        cluster_sums = distance_sums_by_centroid[cluster_index]
        for i in range(row_count):
            candidate_sum = cluster_sums[i]
            nearest_sum = nearest_sums[i]
            second_sum = second_sums[i]
            nearest_cluster = nearest_clusters[i]
            is_nearer = candidate_sum < nearest_sum * _STRICTLY_NEARER_FACTOR
            displaced_sum = nearest_sum if is_nearer else candidate_sum
            nearest_sums[i] = candidate_sum if is_nearer else nearest_sum
            second_sums[i] = displaced_sum if displaced_sum < second_sum else second_sum
            nearest_clusters[i] = float(cluster_index) if is_nearer else nearest_cluster


@jit_helper
def _add_coordinate_distances_to_sums(
    coordinates: Array, center: float, distance_term_type: int, sums: Array
) -> None:
    """Add to `sums` the squared, absolute or 0/1 difference of `coordinates` from `center`."""
    if distance_term_type == SQUARED_TERM:
        for i in range(len(coordinates)):
            sums[i] += (coordinates[i] - center) * (coordinates[i] - center)
    elif distance_term_type == ABSOLUTE_TERM:
        for i in range(len(coordinates)):
            sums[i] += abs(coordinates[i] - center)
    else:
        for i in range(len(coordinates)):
            sums[i] += 1.0 if coordinates[i] != center else 0.0


@jit_helper
def _move_row_to_cluster(
    vectors: Array, row_index: IntegerLike, cluster_index: IntegerLike, assignment: Any
) -> None:
    """Set the row's cluster in `assignment`, and update the totals of its old and new clusters."""
    old_cluster_index = assignment.cluster_indices[row_index]
    if old_cluster_index < len(assignment.cluster_sizes):
        assignment.cluster_sizes[old_cluster_index] -= 1
        for axis in range(assignment.coordinate_sums.shape[1]):
            assignment.coordinate_sums[old_cluster_index, axis] -= vectors[axis, row_index]
    assignment.cluster_indices[row_index] = cluster_index
    assignment.cluster_sizes[cluster_index] += 1
    for axis in range(assignment.coordinate_sums.shape[1]):
        assignment.coordinate_sums[cluster_index, axis] += vectors[axis, row_index]
