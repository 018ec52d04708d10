"""Divisive clustering (Kaufman and Rousseeuw's DIANA), which always splits the widest cluster."""

import heapq
from collections.abc import Iterator

import numpy as np

from inducer._util.progress import report_progress
from inducer.data.columns import FloatArray, IndexArray

type _RowIndexAndDistanceMargin = tuple[int, float]


def compute_divisive_linkage(distance_matrix: FloatArray) -> FloatArray:
    """Cluster the rows of the square `distance_matrix` top-down; return a SciPy linkage matrix.

    Each split is recorded as a merge whose height is the diameter of the cluster that was split.
    """
    row_count = len(distance_matrix)
    merges = np.empty((row_count - 1, 4))
    # An entry has a cluster's negated diameter, first row, rows and distance matrix, and a view of
    # the cell in its parent's merge that receives its node index.
    heap: list[tuple[float, int, IndexArray, FloatArray, FloatArray]] = [
        (-distance_matrix.max(), 0, np.arange(row_count), distance_matrix, np.empty(1))
    ]
    for merge_index in reversed(range(row_count - 1)):
        report_progress(f"divisive clustering: {merge_index:,} splits remaining")
        negated_diameter, _, rows, distances, parent_cell = heapq.heappop(heap)
        parent_cell[0] = row_count + merge_index
        merges[merge_index, 2:] = (-negated_diameter + 0.0, len(rows))
        is_splinter = np.zeros(len(rows), np.bool_)
        if negated_diameter:
            is_splinter[[row for row, _ in iter_diana_splinter_group_rows(distances)]] = True
        else:  # the rows are identical, so split them in half
            is_splinter[len(rows) // 2 :] = True
        side_masks = (is_splinter == is_splinter[0], is_splinter != is_splinter[0])
        for side, mask in enumerate(side_masks):
            members: IndexArray = rows[mask]
            merges[merge_index, side] = members[0]
            if len(members) > 1:
                submatrix = distances[np.ix_(mask, mask)]
                cell = merges[merge_index, side:]
                heapq.heappush(heap, (-submatrix.max(), members[0], members, submatrix, cell))
    return merges


def iter_diana_splinter_group_rows(
    distance_matrix: FloatArray,
) -> Iterator[_RowIndexAndDistanceMargin]:
    """Yield the index and margin of each row that DIANA moves out of a cluster, in order.

    The row that is farthest from the others moves first, followed by each row that is nearer to the
    splinter group than to the remainder. A row's margin is its mean distance to the remainder minus
    its mean distance to the splinter group.
    """
    row_count = len(distance_matrix)
    is_splinter = np.zeros(row_count, np.bool_)
    remainder_distance_sums = distance_matrix.sum(axis=1)
    splinter_distance_sums = np.zeros(row_count)
    for splinter_size in range(row_count - 1):
        remainder_means = remainder_distance_sums / (row_count - splinter_size - 1)
        margins = remainder_means - splinter_distance_sums / max(splinter_size, 1)
        margins[is_splinter] = -np.inf
        row = margins.argmax()
        if margins[row] <= 1e-12 * splinter_distance_sums[row]:
            break
        yield int(row), float(margins[row])
        is_splinter[row] = True
        remainder_distance_sums -= distance_matrix[row]
        splinter_distance_sums += distance_matrix[row]
