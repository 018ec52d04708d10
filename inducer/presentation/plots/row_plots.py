"""Plots of individual rows: dendrograms, scatter plots, k-means iterations and kNN queries."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from inducer._util.text import format_count, format_rounded_number
from inducer.data.columns import FloatArray, IndexArray
from inducer.data.splits import draw_stratified_sample
from inducer.datatypes.attribute_types import Value, format_label
from inducer.errors import InducerError
from inducer.models.distances.centroid_search import assign_to_centroids
from inducer.models.distances.feature_encoder import FeatureEncoder
from inducer.models.hierarchical import HierarchicalModel
from inducer.models.kmeans import KMeansModel
from inducer.models.neighbors import KnnModel
from inducer.presentation.plots.canvas import (
    FOREGROUND_COLOR,
    MUTED_COLOR,
    format_plot_label,
    get_series_color,
    get_series_marker,
)
from inducer.presentation.plots.charts import (
    add_legend,
    compute_panel_grid_shape,
    configure_numeric_axis,
)

MAX_PLOTTED_ROWS = 3000
MAX_ANNOTATED_ROWS = 30
_MAX_DENDROGRAM_LEAVES = 60
_MAX_ONE_HOT_CATEGORIES = 100
_MAX_SVD_ELEMENTS = 600_000
_MAX_ITERATION_PANELS = 8
_MIN_ROWS_AROUND_QUERY = 60


def plot_dendrogram(figure: Figure, model: HierarchicalModel) -> None:
    """Draw the dendrogram of `model` on `figure`, horizontally so that each label has a line.

    A large dendrogram is truncated to its top merges.
    """
    dendrogram = model.dendrogram
    axes = figure.subplots()
    row_count = dendrogram.row_count
    leaf_count = row_count if row_count <= _MAX_DENDROGRAM_LEAVES else _MAX_DENDROGRAM_LEAVES // 2
    leaves = dendrogram.list_cluster_root_nodes_in_plot_order(leaf_count)
    leaf_by_row = dendrogram.find_cluster_root_node_of_each_row(leaf_count)
    rows_by_leaf = {leaf: np.flatnonzero(leaf_by_row == leaf) for leaf in leaves}
    positions = {leaf: (0.0, float(line_index)) for line_index, leaf in enumerate(leaves)}
    clusters_by_node = {
        leaf: set(model._leaves.cluster_indices[row_indices].tolist())
        for leaf, row_indices in rows_by_leaf.items()
    }
    for merge_index in range(row_count - leaf_count, row_count - 1):
        left, right = dendrogram.children[merge_index]
        height = dendrogram.heights[merge_index]
        node = row_count + merge_index
        left_y, right_y = positions[left][1], positions[right][1]
        positions[node] = (height, (left_y + right_y) / 2)
        clusters_by_node[node] = clusters_by_node[left] | clusters_by_node[right]
        for child in (left, right):
            x, y = positions[child]
            axes.plot(
                [x, height], [y, y], color=_get_dendrogram_branch_color(clusters_by_node[child])
            )
        axes.plot(
            [height] * 2,
            [left_y, right_y],
            color=_get_dendrogram_branch_color(clusters_by_node[node]),
        )

    def format_leaf_label(row_indices: IndexArray) -> str:
        if len(row_indices) > 1:
            label = f"({format_count(len(row_indices), 'row')})"
        else:
            label = format_plot_label(model._leaves.row_names[row_indices[0]])
        return label + (" *" if np.isin(row_indices, dendrogram.outliers).all() else "")

    leaf_labels = [format_leaf_label(rows_by_leaf[leaf]) for leaf in leaves]
    figure.set_size_inches(7, max(2.5, 1.3 + 0.2 * leaf_count))
    axes.axvline(model.height, color=MUTED_COLOR, linestyle="--")
    axes.set_yticks(range(leaf_count), leaf_labels)
    axes.tick_params(left=False)
    axes.spines["left"].set_visible(False)
    axes.set(
        ylim=(leaf_count - 0.3, -0.7), xlim=(0, None), xlabel=f"height ({model._feature_encoder})"
    )
    title = f"By {model._linkage_description}; cut at {format_rounded_number(model.height)}"
    if any(label.endswith(" *") for label in leaf_labels):
        title += "; * is an outlier"
    axes.set_title(title, size="medium")
    add_legend(figure, [str(index + 1) for index in range(model.k)], "cluster")


def _get_dendrogram_branch_color(cluster_indices: set[int]) -> str:
    """Return the color of a dendrogram branch: its cluster's, or gray if it spans several."""
    return get_series_color(min(cluster_indices)) if len(cluster_indices) == 1 else MUTED_COLOR


def plot_grouped_rows(
    figure: Figure,
    encoder: FeatureEncoder,
    feature_matrix: FloatArray,
    group_indices: IndexArray,
    group_names: Sequence[str],
    legend_title: str,
    centroids: FloatArray | None = None,
    row_names: Sequence[str] = (),
) -> None:
    """Plot a sample of the rows in `feature_matrix`, colored by their class or cluster.

    One numeric attribute gives a stacked histogram, and two give a scatter plot. Other data is
    projected onto two principal components, without the centroids. `feature_matrix` has shape
    (attribute_count, row_count), and `centroids` has shape (group_count, attribute_count).
    """
    axes = figure.subplots()
    sampled_rows = draw_stratified_sample(group_indices, MAX_PLOTTED_ROWS, 0)
    row_summary = format_count(len(group_indices), "row")
    if len(sampled_rows) < len(group_indices):
        row_summary = f"{len(sampled_rows):,} of {row_summary}"
    sample_matrix = encoder.impute_means(feature_matrix[:, sampled_rows])
    sample_groups = group_indices[sampled_rows]
    is_unprojected = _can_plot_without_projection(encoder)
    drawn_centroids = centroids if is_unprojected else None
    title = f"{row_summary}, by {format_plot_label(legend_title)}"
    if drawn_centroids is not None:
        title += "; × is a centroid" if len(sample_matrix) > 1 else "; dashed: centroids"
    axes.set_title(title, size="medium")
    if is_unprojected:
        _configure_attribute_axes(axes, encoder)
    if is_unprojected and len(sample_matrix) == 1:
        _draw_stacked_histogram(axes, sample_matrix[0], sample_groups, len(group_names))
        if drawn_centroids is not None:
            for centroid_x in drawn_centroids[:, 0]:
                axes.axvline(centroid_x, color=FOREGROUND_COLOR, linestyle="--", lw=1)
    else:
        if is_unprojected:
            points = sample_matrix
        else:
            points = _project_features_with_pca_and_label_axes(axes, encoder, sample_matrix)
        draw_scatter(axes, points, sample_groups)
        _annotate_points(axes, row_names, points)
        if drawn_centroids is not None:
            centroid_xs, centroid_ys = drawn_centroids[:, 0], drawn_centroids[:, 1]
            axes.scatter(centroid_xs, centroid_ys, 90, FOREGROUND_COLOR, marker="x")
    add_legend(figure, group_names, legend_title)


def draw_scatter(axes: Axes, points: FloatArray, group_indices: IndexArray) -> None:
    """Scatter `points`, of shape (2, point_count), on `axes` with a color and marker per group."""
    marker_size = float(np.clip(6000 / max(len(group_indices), 1), 6, 45))
    for group_index in np.unique(group_indices).tolist():
        xs, ys = points[:, group_indices == group_index]
        color = get_series_color(group_index)
        marker = get_series_marker(group_index)
        axes.scatter(xs, ys, marker_size, color, marker=marker, alpha=0.7, lw=0)


def _draw_stacked_histogram(
    axes: Axes, values: FloatArray, group_indices: IndexArray, group_count: int
) -> None:
    bin_count = int(np.clip(2 * len(values) ** 0.5, 5, 40))
    bin_edges = np.histogram_bin_edges(values, bin_count)
    values_by_group = [values[group_indices == index] for index in range(group_count)]
    colors = [get_series_color(index) for index in range(group_count)]
    axes.hist(values_by_group, bin_edges.tolist(), stacked=True, color=colors, rwidth=0.92)
    axes.set_ylabel("rows")
    axes.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]


def _project_features_with_pca_and_label_axes(
    axes: Axes, encoder: FeatureEncoder, feature_matrix: FloatArray
) -> FloatArray:
    """Encode `feature_matrix` as Euclidean vectors, project them to 2D, and label `axes`."""
    vectors = encoder.to_euclidean_encoder_for_plotting(
        feature_matrix, _MAX_ONE_HOT_CATEGORIES
    ).scale_and_one_hot_encode(feature_matrix)
    return _project_with_pca_and_label_plot_axes(axes, vectors)


def _project_with_pca_and_label_plot_axes(axes: Axes, vectors: FloatArray) -> FloatArray:
    """Project `vectors` onto two principal components, and label `axes` with their variance.

    `vectors` has shape (dimension_count, point_count), and the result has shape (2, point_count).
    """
    # Zero padding gives the SVD at least two dimensions and two points.
    centered = np.pad(vectors - vectors.mean(axis=1, keepdims=True), (0, 1))
    # With hundreds of dimensions, a sample of the points estimates the components well enough.
    sample = centered[:, :: 1 + centered.size // _MAX_SVD_ELEMENTS]
    components = np.linalg.svd(sample, full_matrices=False).U[:, :2]
    # The SVD's signs are arbitrary, so make each component's largest loading positive.
    components *= np.sign(components[np.abs(components).argmax(axis=0), [0, 1]])
    points: FloatArray = components.T @ centered[:, :-1]
    variance_ratios = np.square(points).sum(axis=1) / (np.square(centered).sum() or 1)
    axes.set_xlabel(f"first principal component ({variance_ratios[0]:.0%} of the variance)")
    axes.set_ylabel(f"second ({variance_ratios[1]:.0%})")
    return points


def _annotate_points(axes: Axes, labels: Sequence[str], points: FloatArray) -> None:
    for label, point in zip(labels, points.T, strict=False):
        axes.annotate(
            format_plot_label(label, 16), point, (5, 5), textcoords="offset points", size="small"
        )


def _can_plot_without_projection(encoder: FeatureEncoder) -> bool:
    return len(encoder.attributes) <= 2 and not encoder.is_nominal.any()


def _configure_attribute_axes(axes: Axes, encoder: FeatureEncoder) -> None:
    """Set the labels and ticks of the x and y axes for the one or two attributes of `encoder`."""
    for attribute, axis_name in zip(encoder.attributes, "xy", strict=False):
        axes.set(**{f"{axis_name}label": format_plot_label(attribute.name, 50)})
        configure_numeric_axis(axes, attribute, axis_name)


def _label_axes_and_build_unprojected_xy_points(
    axes: Axes, encoder: FeatureEncoder, feature_matrix: FloatArray, fallback_ys: FloatArray
) -> FloatArray:
    """Configure `axes` for one or two numeric attributes, and return their values as 2D points.

    With one attribute, `fallback_ys` gives the y coordinates and the y axis is hidden.
    """
    _configure_attribute_axes(axes, encoder)
    if len(feature_matrix) == 1:
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
    return feature_matrix if len(feature_matrix) == 2 else np.vstack([feature_matrix, fallback_ys])


def count_earlier_items_with_same_key(group_keys: IndexArray | FloatArray) -> FloatArray:
    """Return, for each item of `group_keys`, the number of earlier items with the same key."""
    order = np.argsort(group_keys, kind="stable")
    sorted_keys = group_keys[order]
    ranks = np.empty(len(group_keys))
    ranks[order] = np.arange(len(group_keys)) - np.searchsorted(sorted_keys, sorted_keys)
    return ranks


def _compute_dot_plot_heights(values: FloatArray) -> FloatArray:
    """Return each value's height in a dot plot, where nearly equal `values` are stacked from 1."""
    bin_indices = np.round(60 * (values - values.min()) / (np.ptp(values) or 1))
    return count_earlier_items_with_same_key(bin_indices) + 1


def plot_kmeans_iterations(
    figure: Figure, model: KMeansModel, feature_matrix: FloatArray, row_names: Sequence[str]
) -> None:
    """Draw a panel per k-means iteration, with the rows' assignments and the centroids' moves.

    A long run shows its first iterations and its last. With several restarts, a final panel
    compares their inertias.
    """
    encoder = model._feature_encoder
    centroid_history = [*model._centroid_history, model._centroid_vectors]
    k = model.k
    feature_matrix = encoder.impute_means(feature_matrix)
    vectors = encoder.scale_and_one_hot_encode(feature_matrix)
    single_stratum = np.zeros(feature_matrix.shape[1], np.int32)
    sampled_rows = draw_stratified_sample(single_stratum, MAX_PLOTTED_ROWS, 0)
    iteration_count = len(centroid_history) - 1
    first_iterations = range(iteration_count)[: _MAX_ITERATION_PANELS - 1]
    drawn_iterations = sorted({*first_iterations, iteration_count - 1})
    has_restarts = len(model._restart_inertias) > 1
    panel_count = len(drawn_iterations) + (1 if has_restarts else 0)
    grid_rows, grid_columns = compute_panel_grid_shape(panel_count)
    figure.set_size_inches(max(5, 3.8 * grid_columns), 0.4 + 3 * grid_rows)
    figure.suptitle("k-means: × is a centroid; the arrow is its update", size="medium")
    centroid_vectors = np.vstack(centroid_history).T  # k columns per iteration
    for panel_number, iteration in enumerate(drawn_iterations, 1):
        axes = figure.add_subplot(grid_rows, grid_columns, panel_number)
        # The columns of `all_points` are the sampled rows, then the centroids of every iteration.
        if _can_plot_without_projection(encoder) and encoder.distance != "cosine":
            scale_factors = np.where(encoder.scale_factors == 0, 1, encoder.scale_factors)
            raw_centroids = centroid_vectors / scale_factors[:, None] + encoder.offsets[:, None]
            row_ys = _compute_dot_plot_heights(feature_matrix[0, sampled_rows])
            fallback_ys = np.append(row_ys, np.zeros(centroid_vectors.shape[1]))
            raw_values = np.hstack([feature_matrix[:, sampled_rows], raw_centroids])
            all_points = _label_axes_and_build_unprojected_xy_points(
                axes, encoder, raw_values, fallback_ys
            )
        else:
            all_vectors = np.hstack([vectors[:, sampled_rows], centroid_vectors])
            all_points = _project_with_pca_and_label_plot_axes(axes, all_vectors)
        row_points = all_points[:, : len(sampled_rows)]
        centroid_points = all_points[:, len(sampled_rows) + iteration * k :]
        assignment = assign_to_centroids(
            vectors, centroid_history[iteration], encoder.distance_term_type
        )
        draw_scatter(axes, row_points, assignment.cluster_indices[sampled_rows])
        _annotate_points(axes, row_names, row_points)
        for cluster_index in range(k):
            start = tuple(centroid_points[:, cluster_index])
            end = tuple(centroid_points[:, k + cluster_index])
            color = get_series_color(cluster_index)
            axes.scatter(
                start[0], start[1], 110, color, marker="X", edgecolors=FOREGROUND_COLOR, zorder=3
            )
            if not np.allclose(start, end):
                arrow_properties = {"arrowstyle": "-|>", "color": FOREGROUND_COLOR, "shrinkB": 0}
                axes.annotate("", end, start, arrowprops=arrow_properties, zorder=4)
        axes.update_datalim(all_points.T)
        inertia = format_rounded_number(encoder.compute_inertia(assignment.distance_sums))
        axes.set_title(f"Iteration {iteration + 1}: inertia {inertia}", size="medium")
    if has_restarts:
        restart_axes = figure.add_subplot(grid_rows, grid_columns, panel_count)
        _plot_restart_inertias(restart_axes, model._restart_inertias)
    add_legend(figure, [str(number) for number in range(1, k + 1)], "cluster")


def _plot_restart_inertias(axes: Axes, inertias: Sequence[float]) -> None:
    best_index = inertias.index(min(inertias))
    colors = [MUTED_COLOR] * len(inertias)
    colors[best_index] = FOREGROUND_COLOR
    axes.bar(range(1, len(inertias) + 1), inertias, color=colors)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="run", ylabel="inertia", xlim=(0.4, len(inertias) + 0.6))
    axes.set_title(f"Best run (plotted): {best_index + 1}", size="medium")


def plot_neighbors(figure: Figure, model: KnnModel, facts: Mapping[str, Value | None]) -> None:
    """Plot the query `facts` among nearby training rows, circling the neighbors that vote."""
    axes = figure.subplots()
    training_set = model._training_set
    encoder = model._feature_encoder
    query, neighbors = model._encode_query_and_find_neighbors(facts)
    if np.isnan(query).all():
        raise InducerError("every input of the query is missing, so it has no neighbours to plot.")
    distance_order = np.argsort(neighbors.distance_sums, kind="stable")
    voter_rows = neighbors.row_indices[distance_order][:MAX_ANNOTATED_ROWS]
    # At the scale of thousands of rows the neighbors would overlap, so plot only nearby rows.
    training_row_count = len(training_set.class_codes)
    nearby_count = min(training_row_count, max(_MIN_ROWS_AROUND_QUERY, 2 * model.k))
    (nearby,) = model._neighbor_index.map_neighbors(lambda batch: batch, query, nearby_count)
    other_rows = np.setdiff1d(nearby.row_indices, voter_rows)[:MAX_PLOTTED_ROWS]
    plotted_rows = np.append(voter_rows, other_rows)

    # The columns are the voters, then the other rows, then the query.
    matrix = encoder.impute_means(np.hstack([training_set.feature_matrix[:, plotted_rows], query]))
    if _can_plot_without_projection(encoder):
        fallback_ys = np.append(_compute_dot_plot_heights(matrix[0, :-1]), 0)
        points = _label_axes_and_build_unprojected_xy_points(axes, encoder, matrix, fallback_ys)
    else:
        points = _project_features_with_pca_and_label_axes(axes, encoder, matrix)
    if encoder.scale == "none" and len(matrix) > 1:
        axes.set_aspect("equal", "datalim")  # so that the nearest rows also look nearest
    query_x, query_y = points[:, -1]
    voter_xs, voter_ys = points[:, : len(voter_rows)]
    for voter_x, voter_y in zip(voter_xs, voter_ys, strict=True):
        axes.plot((query_x, voter_x), (query_y, voter_y), color=MUTED_COLOR, lw=1, zorder=0)
    draw_scatter(axes, points[:, :-1], training_set.class_codes[plotted_rows])
    axes.scatter(voter_xs, voter_ys, 170, "none", edgecolors=FOREGROUND_COLOR)
    axes.scatter(query_x, query_y, 220, FOREGROUND_COLOR, marker="*")
    labeled_rows = plotted_rows if len(plotted_rows) <= MAX_ANNOTATED_ROWS else voter_rows
    _annotate_points(axes, [training_set.get_row_name(row) for row in labeled_rows], points)

    predicted_label = format_label(model._answer_query(facts).value)
    prediction = f"{format_plot_label(model.target)} = {format_plot_label(predicted_label)}"
    is_subset = len(plotted_rows) < training_row_count
    quantifier = f"The nearest {len(plotted_rows):,} of" if is_subset else "All"
    subtitle = f"{quantifier} {format_count(training_row_count, 'row')}, by {encoder}"
    title = f"★ is the query; the circled neighbours vote: {prediction}\n{subtitle}"
    axes.set_title(title, size="medium")
    add_legend(figure, model.classes, model.target)
