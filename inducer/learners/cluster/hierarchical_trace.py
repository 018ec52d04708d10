"""The step-by-step trace of hierarchical clustering: the distances, and each merge or split."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from inducer._util.text import format_rounded_number, format_text_table
from inducer.data.columns import FloatArray
from inducer.learners.cluster.divisive import iter_diana_splinter_group_rows
from inducer.models.dendrogram import MAX_PRINTED_ROWS, Dendrogram

_MAX_DETAILED_ROWS = 8


def iter_hierarchy_trace(
    row_names: Sequence[str],
    dendrogram: Dendrogram,
    linkage: str,
    distance_matrix: FloatArray | None,
) -> Iterator[str]:
    """Yield text sections that show the distance matrix and each merge or split of `dendrogram`.

    `distance_matrix` is None if there are too many rows to print it.
    """
    if distance_matrix is None:
        yield f"The distance matrix is printed for up to {MAX_PRINTED_ROWS} rows."
    else:
        yield f"The distance matrix:\n{_format_distance_matrix(row_names, distance_matrix)}"

    row_count = len(row_names)
    is_divisive = linkage == "divisive"
    first_merge_index = max(0, row_count - 1 - MAX_PRINTED_ROWS)
    node_by_row = dendrogram.find_cluster_root_node_of_each_row(row_count - first_merge_index)
    rows_by_node = {
        node: np.flatnonzero(node_by_row == node).tolist()
        for node in np.unique(node_by_row).tolist()
    }
    table_rows = []
    split_sections: list[str] = []
    for merge_index in range(first_merge_index, row_count - 1):
        left_rows, right_rows = (
            rows_by_node.pop(child) for child in dendrogram.children[merge_index]
        )
        merged_rows = sorted(left_rows + right_rows)
        rows_by_node[row_count + merge_index] = merged_rows
        step_number = row_count - 1 - merge_index if is_divisive else merge_index + 1
        height_text = format_rounded_number(dendrogram.heights[merge_index])
        child_labels = (_format_cluster(rows, row_names) for rows in (left_rows, right_rows))
        table_rows.append([step_number, height_text, *child_labels])
        if distance_matrix is None or row_count > _MAX_DETAILED_ROWS:
            continue
        if is_divisive:
            split_sections.append(
                _format_divisive_split(step_number, merged_rows, distance_matrix, row_names)
            )
        elif len(rows_by_node) > 1:
            clusters = sorted(rows_by_node.values())
            labels = [_format_cluster(rows, row_names) for rows in clusters]
            distances = _compute_cluster_linkage_distances(clusters, distance_matrix, linkage)
            yield f"After merge {step_number}:\n{_format_distance_matrix(labels, distances)}"
    yield from reversed(split_sections)
    if is_divisive:
        header = ["split", "diameter", "into", "and"]
        table_rows.reverse()
    else:
        header = ["merge", "height", "of", "and"]
    yield format_text_table([header, *table_rows], ">><")


def _format_divisive_split(
    step_number: int, row_indices: list[int], distance_matrix: FloatArray, row_names: Sequence[str]
) -> str:
    """Explain which of `row_indices` move to the splinter group when their cluster is split."""
    cluster_label = _format_cluster(row_indices, row_names)
    distances = distance_matrix[np.ix_(row_indices, row_indices)]
    if len(row_indices) > 2 and distances.any():
        (first_name, mean_distance), *followers = (
            (row_names[row_indices[position]], format_rounded_number(margin))
            for position, margin in iter_diana_splinter_group_rows(distances)
        )
        lines = [
            f"Split {step_number}, of {cluster_label}:",
            f"  {first_name} starts the splinter group: it has the maximum mean distance to the "
            "others, "
            f"{mean_distance}",
        ]
        for name, margin in followers:
            lines.append(f"  {name} joins: on average it is {margin} nearer to the splinter group")
        return "\n".join(lines)
    reason = (
        "the two rows are separated"
        if len(row_indices) == 2
        else "the rows are identical, so the cluster is halved"
    )
    return f"Split {step_number}, of {cluster_label}: {reason}"


def _compute_cluster_linkage_distances(
    clusters: Sequence[list[int]], distance_matrix: FloatArray, linkage: str
) -> FloatArray:
    """Return the lower-triangular matrix of `linkage` distances between `clusters` of rows."""

    def compute_cluster_scatter(row_indices: list[int]) -> float:
        """Return the sum of the squared distances among `row_indices`, divided by their number."""
        squared_distances = distance_matrix[np.ix_(row_indices, row_indices)] ** 2
        return float(squared_distances.sum()) / len(row_indices)

    cluster_distances = np.zeros((len(clusters), len(clusters)))
    for (i, left_rows), (j, right_rows) in combinations(enumerate(clusters), 2):
        pair_distances = distance_matrix[np.ix_(left_rows, right_rows)]
        scatter_increase = (
            compute_cluster_scatter(left_rows + right_rows)
            - compute_cluster_scatter(left_rows)
            - compute_cluster_scatter(right_rows)
        )
        ward_distance = max(scatter_increase, 0) ** 0.5
        distance_by_linkage = {
            "single": pair_distances.min(),
            "complete": pair_distances.max(),
            "average": pair_distances.mean(),
        }
        cluster_distances[j, i] = distance_by_linkage.get(linkage, ward_distance)
    return cluster_distances


def _format_distance_matrix(labels: Sequence[str], distance_matrix: FloatArray) -> str:
    """Format the lower triangle of `distance_matrix` as a table with `labels` on both axes."""
    table = [["", *labels[:-1]]]
    for i in range(1, len(labels)):
        cells = (
            format_rounded_number(distance) if j < i else ""
            for j, distance in enumerate(distance_matrix[i, :-1])
        )
        table.append([labels[i], *cells])
    return format_text_table(table, "<>")


def _format_cluster(row_indices: Sequence[int], row_names: Sequence[str]) -> str:
    """Format a cluster as the set of its row names, abbreviated if it has more than 8 rows."""
    if len(row_indices) == 1:
        return row_names[row_indices[0]]
    suffix = f" and {len(row_indices) - 6:,} more" if len(row_indices) > 8 else ""
    listed_rows = row_indices[: 6 if suffix else 8]
    return f"{{{', '.join(row_names[row] for row in listed_rows)}{suffix}}}"
