"""The inner loops of the exact nearest-neighbor search.

Rows are sorted in k-d tree order and packed into tiles of `LANE_COUNT` rows. Tiles are grouped
`LANE_COUNT` at a time under their bounding boxes, and so on up to the root. Each step therefore
computes `LANE_COUNT` distances in one SIMD loop. Those loops must not use the constant `LANE_COUNT`
as their bound: the compiler would unroll them, and then not vectorize them.

`tile_index`, `buffers` and `pairs` are the named tuples that `neighbor_search` defines.
"""

from typing import Any

import numpy as np

from inducer._util.jit import Array, IntegerLike, jit_helper, jit_kernel
from inducer.models.distances.feature_encoder import ABSOLUTE_TERM, SQUARED_TERM

LANE_COUNT = 32
# Distance sums within these relative and absolute tolerances tie: rounding must not break a tie.
DISTANCE_TIE_TOLERANCE = 1e-9
_ABSOLUTE_TIE_TOLERANCE = 1e-28
# The sample from which a split axis is chosen has fewer rows when there are many coordinates.
_MAX_SAMPLE_ROW_COUNT = 32
_SAMPLE_CELL_COUNT = 640


type _CompletedQueryCount = int
type _WrittenPairCount = int
type _ScannedTileCount = int
type _NewStackSize = IntegerLike


@jit_kernel
def sort_in_kd_order(
    points: Array,
    distance_term_type_per_axis: Array,
    row_order: Array,
    leaf_size: int,
    sort_key_buffer: Array,
    range_stack_buffer: Array,
) -> None:
    """Sort the row indices `row_order` in place into the leaf order of a k-d tree over `points`.

    Each block of `leaf_size` × 2ⁿ rows is split in two along its coordinate of greatest spread.
    `sort_key_buffer` and `range_stack_buffer` are scratch buffers.
    """
    range_stack_buffer[0, 0], range_stack_buffer[0, 1] = 0, len(row_order)
    stack_size = 1
    while stack_size:
        stack_size -= 1
        start, stop = range_stack_buffer[stack_size, 0], range_stack_buffer[stack_size, 1]
        if stop - start <= leaf_size:
            continue
        left_size = leaf_size
        while 2 * left_size < stop - start:
            left_size *= 2
        coordinates = points[
            _find_max_spread_axis(points, distance_term_type_per_axis, row_order, start, stop)
        ]
        for i in range(start, stop):
            sort_key_buffer[i] = coordinates[row_order[i]]
        _partition_by_quickselect(sort_key_buffer, row_order, start, stop - 1, start + left_size)
        range_stack_buffer[stack_size, 0], range_stack_buffer[stack_size, 1] = (
            start + left_size,
            stop,
        )
        range_stack_buffer[stack_size + 1, 0], range_stack_buffer[stack_size + 1, 1] = (
            start,
            start + left_size,
        )
        stack_size += 2


@jit_helper
def _find_max_spread_axis(
    points: Array,
    distance_term_type_per_axis: Array,
    row_order: Array,
    start: IntegerLike,
    stop: IntegerLike,
) -> int:
    """Return the axis with the greatest spread in a sample of the rows `row_order[start:stop]`.

    The spread is the variance or, for category codes, the fraction that differ from the first row.
    """
    sample_size = min(_MAX_SAMPLE_ROW_COUNT, 4 + _SAMPLE_CELL_COUNT // len(points))
    stride = max(1, (stop - start) // sample_size)
    best_axis = 0
    max_spread = -1.0
    for axis in range(len(points)):
        first_value = points[axis, row_order[start]]
        total = 0.0
        sum_of_squares = 0.0
        mismatch_count = 0
        count = 0
        for i in range(start, stop, stride):
            difference = points[axis, row_order[i]] - first_value
            total += difference
            sum_of_squares += difference * difference
            mismatch_count += difference != 0
            count += 1
        spread = sum_of_squares / count - (total / count) ** 2
        if (
            distance_term_type_per_axis[axis] != SQUARED_TERM
            and distance_term_type_per_axis[axis] != ABSOLUTE_TERM
        ):
            spread = mismatch_count / count
        if spread > max_spread:
            best_axis = axis
            max_spread = spread
    return best_axis


@jit_helper
def _partition_by_quickselect(
    keys: Array, row_order: Array, low: IntegerLike, high: IntegerLike, split_index: IntegerLike
) -> None:
    """Reorder `keys[low : high + 1]` so that no key before `split_index` exceeds one from it on.

    `row_order` is permuted in the same way. This is Hoare's selection algorithm.
    """
    while low < high:
        pivot = keys[split_index]
        i, j = low, high
        while i <= j:
            while keys[i] < pivot:
                i += 1
            while keys[j] > pivot:
                j -= 1
            if i <= j:
                keys[i], keys[j] = keys[j], keys[i]
                row_order[i], row_order[j] = row_order[j], row_order[i]
                i += 1
                j -= 1
        if j < split_index:
            low = i
        if split_index < i:
            high = j


@jit_kernel
def search_neighbors(
    tile_index: Any,
    queries: Array,
    excluded_rows: Array,
    candidate_tiles: Array,
    buffers: Any,
    pairs: Any,
) -> tuple[_CompletedQueryCount, _WrittenPairCount, _ScannedTileCount]:
    """Write to `pairs` the k nearest rows of each of `queries`, and all that tie with the k-th.

    A query skips its row in `excluded_rows`. `candidate_tiles` is a mask of shape
    (query_count, tile_count); a query with any tile set in it scans only those tiles. The search
    stops early when `pairs` could overflow.

    Returns:
        The numbers of queries completed, pairs written and tiles scanned.
    """
    node_count = len(tile_index.box_minimums)
    row_order = tile_index.row_order
    sums = buffers.distance_sums
    stack = buffers.node_stack
    lower_bounds = buffers.lower_bounds
    pair_count = 0
    scanned_tile_count = 0
    for query_index in range(len(queries)):
        if pair_count + len(row_order) > len(pairs.row_indices):
            return query_index, pair_count, scanned_tile_count
        query = queries[query_index]
        top_k_sums = pairs.top_k_sums[query_index]
        start = pair_count
        max_sum = np.inf
        for i in range(len(top_k_sums)):
            top_k_sums[i] = np.inf

        # Start from the candidate tiles or, if there are none, from the root.
        stack[0] = 0
        lower_bounds[0] = 0.0
        stack_size = 0
        for tile in range(candidate_tiles.shape[1]):
            if candidate_tiles[query_index, tile]:
                stack[stack_size] = node_count + tile
                lower_bounds[stack_size] = 0.0
                stack_size += 1
        stack_size = max(stack_size, 1)

        while stack_size:
            stack_size -= 1
            node = stack[stack_size]
            if lower_bounds[stack_size] > max_sum:
                continue
            if node < node_count:
                minimums, maximums = tile_index.box_minimums[node], tile_index.box_maximums[node]
                _compute_min_distances_to_bounding_boxes(
                    minimums, maximums, tile_index, query, sums
                )
                stack_size = _push_kd_children_within_distance(
                    tile_index, node, sums, max_sum, stack, lower_bounds, stack_size
                )
                continue
            offset = (node - node_count) * LANE_COUNT
            scanned_tile_count += 1
            _compute_query_distances_to_tile_rows(
                tile_index.tiles[node - node_count], tile_index, query, sums
            )
            for lane in range(min(LANE_COUNT, len(row_order) - offset)):
                if sums[lane] <= max_sum and row_order[offset + lane] != excluded_rows[query_index]:
                    pairs.row_indices[pair_count] = row_order[offset + lane]
                    pairs.distance_sums[pair_count] = sums[lane]
                    pair_count += 1
                    max_sum = compute_max_tied_distance(
                        _insert_into_top_k_and_get_kth_smallest(top_k_sums, sums[lane])
                    )

        # Drop the pairs that nearer rows have since displaced.
        stop = pair_count
        pair_count = start
        for i in range(start, stop):
            if pairs.distance_sums[i] <= max_sum:
                pairs.row_indices[pair_count] = pairs.row_indices[i]
                pairs.distance_sums[pair_count] = pairs.distance_sums[i]
                pairs.query_indices[pair_count] = query_index
                pair_count += 1
    return len(queries), pair_count, scanned_tile_count


@jit_helper
def compute_max_tied_distance(distance_sum: Any) -> Any:
    """Return the largest distance that equals `distance_sum` within floating-point tolerance."""
    return distance_sum * (1 + DISTANCE_TIE_TOLERANCE) + _ABSOLUTE_TIE_TOLERANCE


@jit_helper
def _compute_query_distances_to_tile_rows(
    tile: Array, tile_index: Any, query: Array, sums: Array
) -> None:
    """Write to `sums` the distance sum from `query` to each row of `tile`, ignoring NaN axes."""
    for lane in range(len(sums)):
        sums[lane] = 0.0
    for axis in range(len(query)):
        value = query[axis]
        term_type = tile_index.term_types[axis]
        if value != value:  # NaN
            continue
        if term_type == SQUARED_TERM:
            for lane in range(len(sums)):
                sums[lane] += (tile[axis, lane] - value) * (tile[axis, lane] - value)
        elif term_type == ABSOLUTE_TERM:
            for lane in range(len(sums)):
                sums[lane] += abs(tile[axis, lane] - value)
        else:
            for lane in range(len(sums)):
                sums[lane] += tile_index.mismatch_cost if tile[axis, lane] != value else 0.0


@jit_helper
def _compute_min_distances_to_bounding_boxes(
    minimums: Array, maximums: Array, search_index: Any, query: Array, output_distance_sums: Array
) -> None:
    """Write the minimum distance sum from `query` to each box to `output_distance_sums`."""
    for lane in range(len(output_distance_sums)):
        output_distance_sums[lane] = 0.0
    for axis in range(len(query)):
        value = query[axis]
        term_type = search_index.term_types[axis]
        if value != value:  # NaN
            continue
        if term_type == SQUARED_TERM:
            for lane in range(len(output_distance_sums)):
                gap = _compute_interval_distance(value, minimums[axis, lane], maximums[axis, lane])
                output_distance_sums[lane] += gap * gap
        elif term_type == ABSOLUTE_TERM:
            for lane in range(len(output_distance_sums)):
                gap = _compute_interval_distance(value, minimums[axis, lane], maximums[axis, lane])
                output_distance_sums[lane] += gap
        else:
            for lane in range(len(output_distance_sums)):
                gap = _compute_interval_distance(value, minimums[axis, lane], maximums[axis, lane])
                output_distance_sums[lane] += search_index.mismatch_cost if gap > 0 else 0.0


@jit_helper
def _compute_interval_distance(value: float, low: float, high: float) -> float:
    """Return the distance from `value` to the interval from `low` to `high`; 0 if it is inside."""
    below, above = low - value, value - high
    distance = below if below > above else above
    return distance if distance > 0 else 0.0


@jit_helper
def _push_kd_children_within_distance(
    kd_tree: Any,
    node: IntegerLike,
    child_distance_lower_bounds: Array,
    max_distance_sum: float,
    stack: Array,
    stack_distance_lower_bounds: Array,
    stack_size: IntegerLike,
) -> _NewStackSize:
    """Push onto `stack` each child of `node` whose distance bound is within `max_distance_sum`.

    The nearest child ends up on top. Return the new stack size.
    """
    initial_size = stack_size
    for lane in range(kd_tree.child_counts[node]):
        if child_distance_lower_bounds[lane] <= max_distance_sum:
            position = stack_size
            while (
                position > initial_size
                and stack_distance_lower_bounds[position - 1] < child_distance_lower_bounds[lane]
            ):
                stack[position] = stack[position - 1]
                stack_distance_lower_bounds[position] = stack_distance_lower_bounds[position - 1]
                position -= 1
            stack[position] = kd_tree.first_children[node] + lane
            stack_distance_lower_bounds[position] = child_distance_lower_bounds[lane]
            stack_size += 1
    return stack_size


@jit_helper
def _insert_into_top_k_and_get_kth_smallest(top_k_sums: Array, distance_sum: float) -> Any:
    """Insert `distance_sum` into the sorted `top_k_sums` if it is smaller; return the k-th sum."""
    position = len(top_k_sums) - 1
    if distance_sum < top_k_sums[position]:
        while position and top_k_sums[position - 1] > distance_sum:
            top_k_sums[position] = top_k_sums[position - 1]
            position -= 1
        top_k_sums[position] = distance_sum
    return top_k_sums[len(top_k_sums) - 1]
