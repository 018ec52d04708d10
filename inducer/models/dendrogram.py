"""The merge tree of a hierarchical clustering: cuts, outlier detection and text rendering."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inducer._util.text import format_count, format_repr, format_rounded_number, format_text_table
from inducer.data.columns import FloatArray, IndexArray

MAX_PRINTED_ROWS = 30
_MAX_OUTLIER_BRANCH_FRACTION = 0.02  # of all rows
_TOP_MERGE_COUNT = 10  # the last merges, among which a cut and outliers are searched for
_TEXT_WIDTH = 40  # characters that represent the height of the root


@dataclass(frozen=True)
class Dendrogram:
    """The binary merge tree of a hierarchical clustering of n rows.

    Nodes are numbered as in scipy: 0 to n - 1 are the rows, and merge i creates node n + i.

    Attributes:
        merges: The scipy linkage matrix, of shape (n - 1, 4), in order of increasing height. Its
            columns are the two child nodes, the height and the number of rows merged.

    Example:
        >>> import inducer
        >>> model = inducer.learn("examples/points.csv", learner="hierarchy", k=2)
        >>> model.dendrogram.merges.shape
        (7, 4)
    """

    merges: FloatArray

    @property
    def row_count(self) -> int:
        """The number of clustered rows, which are the leaves."""
        return len(self.merges) + 1

    @property
    def heights(self) -> FloatArray:
        """The height (linkage distance) of each merge, in increasing order."""
        return self.merges[:, 2]

    @cached_property
    def children(self) -> IndexArray:
        """The two child nodes of each merge, of shape (row_count - 1, 2)."""
        return self.merges[:, :2].astype(np.int64)

    def _find_root_node_of_each_row(self, merge_mask: np.ndarray) -> IndexArray:
        """Return each row's highest ancestor when only the merges in `merge_mask` are applied."""
        ancestors = np.arange(2 * self.row_count - 1)
        ancestors[self.children[merge_mask]] = self.row_count + np.flatnonzero(merge_mask)[:, None]
        while True:  # pointer jumping
            next_ancestors = ancestors[ancestors]
            if np.array_equal(ancestors, next_ancestors):
                return ancestors[: self.row_count]
            ancestors = next_ancestors

    def find_cluster_root_node_of_each_row(self, k: int) -> IndexArray:
        """Return the root node of each row's cluster after undoing the last `k` - 1 merges."""
        return self._find_root_node_of_each_row(np.arange(len(self.merges)) < self.row_count - k)

    def count_clusters_at_height(self, height: float) -> int:
        """Return the number of clusters that remain after all merges at or below `height`."""
        return int(self.row_count - np.count_nonzero(self.heights <= height * (1 + 1e-9)))

    def compute_cut_height(self, k: int) -> float:
        """Return a height that gives `k` clusters, midway between the merges on either side."""
        padded_heights = [0.0, *self.heights[-k:], 1.1 * self.heights.max(initial=0)]
        return float(np.mean(padded_heights[-k - 1 : len(padded_heights) - k + 1]))

    def choose_cluster_count(self) -> int:
        """Return the cluster count, from 2 to 10, at the largest gap between merge heights.

        Return 1 if all of those gaps are 0.
        """
        max_cluster_count = min(_TOP_MERGE_COUNT, max(2, self.row_count // 2))
        gaps = np.diff(self.heights, prepend=0)[::-1][: max_cluster_count - 1]
        return int(gaps.argmax()) + 2 if gaps.any() else 1

    @cached_property
    def outliers(self) -> IndexArray:
        """The indices of rows in small branches that merge late and far higher than the others."""
        if self.row_count < 4:
            return np.empty(0, np.int64)
        parent_merges = np.empty(2 * self.row_count - 1, np.int64)  # by node
        parent_merges[self.children] = np.arange(len(self.merges))[:, None]
        node_sizes = np.append(np.ones(self.row_count), self.merges[:, 3])
        is_small = node_sizes <= max(1, _MAX_OUTLIER_BRANCH_FRACTION * self.row_count)
        # For each row, the merge at which its largest small branch joins the rest.
        join_merges = parent_merges[self._find_root_node_of_each_row(is_small[self.row_count :])]
        join_heights = self.heights[join_merges]
        if not join_heights.any():
            return np.empty(0, np.int64)
        lower_quartile, median, upper_quartile = np.quantile(
            join_heights[join_heights > 0], [0.25, 0.5, 0.75]
        )
        tukey_fence = upper_quartile + 3 * (upper_quartile - lower_quartile)
        max_large_merge_height = self.heights[~is_small[self.children].any(axis=1)].max(initial=0)
        height_threshold = max(tukey_fence, 2 * median, max_large_merge_height / 2)
        late_merge_count = min(_TOP_MERGE_COUNT, max(1, self.row_count // 4))
        is_late = join_merges >= len(self.merges) - late_merge_count
        return np.flatnonzero(is_late & (join_heights > height_threshold))

    def list_cluster_root_nodes_in_plot_order(self, k: int) -> list[int]:
        """Return the root nodes of the `k` clusters, ordered so that no drawn branches cross."""
        leaves = []
        stack = [2 * self.row_count - 2]
        while stack:
            node = stack.pop()
            if node < 2 * self.row_count - k:
                leaves.append(node)
            else:
                stack += self.children[node - self.row_count][::-1].tolist()
        return leaves

    def format_text(self, row_names: Sequence[str], cluster_indices: IndexArray) -> str:
        """Draw the dendrogram as text, with a line for each of `row_names` and its cluster number.

        Each line ends where its branch joins the one above it.
        """
        leaf_order = self.list_cluster_root_nodes_in_plot_order(self.row_count)
        line_by_node = {row: line for line, row in enumerate(leaf_order)}
        column_by_node = dict.fromkeys(leaf_order, -1)
        canvas = [[" "] * (_TEXT_WIDTH + self.row_count) for _ in leaf_order]
        height_labels = [""] * self.row_count
        merges = zip(self.children.tolist(), self.heights, strict=True)
        for node, ((upper, lower), height) in enumerate(merges, self.row_count):
            scaled_height = round(_TEXT_WIDTH * height / (self.heights[-1] or 1))
            column = max(scaled_height, column_by_node[upper] + 1, column_by_node[lower] + 1)
            column_by_node[node] = column
            line_by_node[node] = line_by_node[upper]
            height_labels[line_by_node[lower]] = format_rounded_number(height)
            for line in range(line_by_node[upper] + 1, line_by_node[lower]):
                canvas[line][column] = "│"
            for child, corner in ((upper, "┬"), (lower, "┘")):
                child_column = column_by_node[child]
                segment = corner.rjust(column - child_column, "─")
                canvas[line_by_node[child]][child_column + 1 : column + 1] = segment
        table_rows = [
            [row_names[row], str(cluster_indices[row] + 1), "".join(characters).rstrip(), label]
            for row, characters, label in zip(leaf_order, canvas, height_labels, strict=True)
        ]
        return format_text_table([["row", "cluster", "", "merge height"], *table_rows], "<><>")

    def __repr__(self) -> str:
        return format_repr(self, format_count(self.row_count, "row"))
