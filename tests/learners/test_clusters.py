"""Tests of k-means and hierarchical clustering."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from scipy.cluster import hierarchy as scipy_hierarchy
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_score
from support.paths import EXAMPLES_DIRECTORY

import inducer

PESOS = EXAMPLES_DIRECTORY / "pesos.csv"
RNG = np.random.default_rng(0)
GAUSSIAN_POINTS = RNG.normal(size=(120, 3))
BLOBS = RNG.normal(size=(90, 2)) + np.repeat([[0, 0], [12, 0], [6, 10]], [40, 30, 20], axis=0)


def learn_kmeans(table, **options):
    return inducer.learn(table, learner="kmeans", **options)


def learn_hierarchy(table, **options):
    return inducer.learn(table, learner="hierarchy", **options)


@pytest.mark.parametrize(
    "start", ["k-means++", "random", "partition", "rows 2,1", pl.DataFrame({"Peso": [40, 70]})]
)
def test_kmeans_matches_textbook_weights_example(start):
    model = learn_kmeans(PESOS, k=2, start=start)
    assert model.centres["Peso"].round(2).to_list() == [46.81, 63.63]
    assert (model.sizes, round(model.inertia, 2)) == ([32, 19], 457.30)
    weights = inducer.read_table(PESOS)["Peso"]
    assert model.spreads["Peso"][1] == pytest.approx(weights.filter(weights > 55).std(0))


@pytest.mark.parametrize("k", [1, 4, 9])
def test_kmeans_matches_sklearn_with_same_initial_centroids(k):
    points = np.random.default_rng(k).normal(50, [1, 10, 100], (3000, 3))
    z_scores = (points - points.mean(0)) / points.std(0)
    reference = KMeans(k, init=z_scores[:k], n_init=1, tol=0).fit(z_scores)
    model = learn_kmeans(pl.DataFrame(points), start=range(1, k + 1))
    assert model.inertia == pytest.approx(reference.inertia_)
    assert adjusted_rand_score(model.predict(pl.DataFrame(points)), reference.labels_) == 1
    unscaled_centroids = reference.cluster_centers_ * points.std(0) + points.mean(0)
    assert np.sort(model.centres.to_numpy(), 0) == pytest.approx(np.sort(unscaled_centroids, 0))


@pytest.mark.parametrize("distance", ["manhattan", "hamming", "cosine"])
def test_kmeans_non_euclidean_assigns_rows_to_nearest_centroid(distance):
    points = GAUSSIAN_POINTS.round() if distance == "hamming" else GAUSSIAN_POINTS
    model = learn_kmeans(pl.DataFrame(points), k=4, distance=distance, scale="none")
    distances = cdist(
        points, model._centroid_vectors[:, :3], distance.replace("manhattan", "cityblock")
    )
    if distance == "hamming":
        distances *= 3
    assigned_distances = distances[range(len(points)), model.predict(pl.DataFrame(points)) - 1]
    assert assigned_distances == pytest.approx(distances.min(axis=1))
    assert model.inertia == pytest.approx(assigned_distances.sum())
    if distance != "cosine":
        assert model.centres.to_numpy() == pytest.approx(model._centroid_vectors)


def test_kmeans_reseeds_empty_cluster(write_temp_csv):
    model = learn_kmeans(
        write_temp_csv("x / 1 / 2 / 10 / 11"), start=pl.DataFrame({"x": [0, 1000]}), steps=True
    )
    assert model.centres["x"].to_list() == [1.5, 10.5]
    assert "no row reassigned" in model.steps


def test_cluster_labels_are_stable_across_seeds_and_row_orders():
    expected = learn_kmeans(pl.DataFrame(BLOBS), k=3).predict(pl.DataFrame(BLOBS))
    assert expected.to_list() == [1] * 40 + [2] * 30 + [3] * 20
    for model in (
        learn_kmeans(pl.DataFrame(BLOBS[::-1]), k=3, seed=5),
        learn_hierarchy(pl.DataFrame(BLOBS)),
    ):
        assert model.predict(pl.DataFrame(BLOBS)).equals(expected)


@pytest.mark.slow
def test_kmeans_auto_k_finds_elbow_or_warns(caplog):
    elbow = learn_kmeans(pl.DataFrame(BLOBS), k="auto").elbow
    assert (elbow.k, elbow.has_distinct_elbow, caplog.text) == (3, True, "")
    assert "No clear elbow" in str(learn_kmeans(pl.DataFrame(GAUSSIAN_POINTS), k="auto"))
    assert "no clear elbow" in caplog.text


def test_clustering_rejects_k_above_distinct_row_count(write_temp_csv):
    for learn in (learn_kmeans, learn_hierarchy):
        with pytest.raises(inducer.InducerError, match="2 distinct rows"):
            learn(write_temp_csv("x / 1 / 2", 5), k=3)


def test_kmeans_with_target_predicts_cluster_majority_class(write_temp_csv):
    model = learn_kmeans(write_temp_csv("x,y / 1,a / 2,a / 3,b / 20,b"), target="y", k=2)
    answer = model.ask({"x": 3})
    assert (answer.value, answer.confidence, answer.rule) == ("a", 2 / 3, "cluster 1")


def test_silhouette_matches_sklearn():
    table = pl.DataFrame(GAUSSIAN_POINTS)
    model = learn_kmeans(table, k=5, scale="none")
    expected = silhouette_score(GAUSSIAN_POINTS, model.predict(table))
    assert inducer.evaluate(model, table).silhouette == pytest.approx(expected)


@pytest.mark.parametrize(
    ("linkage", "distance"),
    [
        *((linkage, "euclidean") for linkage in ("single", "complete", "average", "ward")),
        ("average", "cosine"),
        ("complete", "manhattan"),
    ],
)
def test_hierarchy_linkages_and_cuts_match_scipy(linkage, distance):
    table = pl.DataFrame(GAUSSIAN_POINTS)
    options = {"linkage": linkage, "distance": distance, "scale": "none"}
    merges = scipy_hierarchy.linkage(
        GAUSSIAN_POINTS, linkage, distance.replace("manhattan", "cityblock")
    )
    expected = scipy_hierarchy.fcluster(merges, 6, "maxclust")
    model_cut_by_k = learn_hierarchy(table, k=6, **options)
    assert model_cut_by_k.dendrogram.merges == pytest.approx(merges)
    assert merges[-6, 2] < model_cut_by_k.height < merges[-5, 2]
    for model in (model_cut_by_k, learn_hierarchy(table, height=merges[-6, 2], **options)):
        assert adjusted_rand_score(model.predict(table), expected) == 1


def test_divisive_clustering_splits_largest_diameter_first(write_temp_csv):
    model = learn_hierarchy(
        write_temp_csv("x / 1 / 2 / 4 / 10 / 11 / 15"), linkage="divisive", k=3, steps=True
    )
    assert model.dendrogram.heights.tolist() == [1, 1, 3, 5, 14]
    assert model._leaves.cluster_indices.tolist() == [0, 0, 0, 1, 1, 2]
    assert "1 14.00 {1, 2, 3} {4, 5, 6}" in " ".join(model.steps.split())


@pytest.mark.parametrize("linkage", ["single", "complete", "average", "ward", "divisive"])
def test_hierarchy_reports_isolated_branches_as_outliers(linkage):
    assert learn_hierarchy(
        pl.DataFrame(np.vstack([BLOBS, [30, 30]])), linkage=linkage
    ).outliers == ["91"]
    assert not learn_hierarchy(pl.DataFrame({"x": range(40)}), linkage=linkage).outliers


def test_hierarchy_assigns_new_row_to_cluster_of_nearest_neighbor(write_temp_csv):
    model = learn_hierarchy(write_temp_csv("x / 0 / 3 / 6 / 9 / 15"), linkage="single", k=2)
    assert model.ask({"x": 11.5}).value == 1


def test_hierarchy_insufficient_memory_error_suggests_sample(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=20_000))
    with pytest.raises(inducer.InducerError, match=r"120 rows take .* sample=20,"):
        learn_hierarchy(pl.DataFrame(GAUSSIAN_POINTS))
    assert sum(learn_hierarchy(pl.DataFrame(GAUSSIAN_POINTS), sample=20).sizes) == 20


@pytest.mark.slow
def test_color_quantization_example_outputs_requested_color_count(tmp_path):
    from matplotlib.image import imread

    script = EXAMPLES_DIRECTORY / "colour_quantisation.py"
    subprocess.run([sys.executable, script, tmp_path / "out.png", "--colours", "5"], check=True)
    assert len(np.unique(imread(tmp_path / "out.png").reshape(-1, 4), axis=0)) == 5


def test_kmeans_uniform_ratings_have_no_clear_elbow():
    assert not learn_kmeans(pl.DataFrame({"x": [*range(1, 11)] * 20})).elbow.has_distinct_elbow


def test_kmeans_reported_centroids_equal_internal_vectors(write_temp_csv):
    model = learn_kmeans(
        write_temp_csv("a,b / 0,0 / 0,1 / 1,0 / 10,10 / 10, / 11,"), k=2, scale="none"
    )
    assert model.centres.to_numpy() == pytest.approx(model._centroid_vectors)


@pytest.mark.parametrize("distance", ["euclidean", "cosine"])
def test_hierarchy_high_dimensional_distances_match_scipy(distance):
    rows = np.random.default_rng(0).random((300, 120))
    rows[1], rows[3] = rows[0], rows[2] + 1e-9
    options = {"learner": "hierarchy", "linkage": "average", "scale": "none", "distance": distance}
    heights = inducer.learn(pl.DataFrame(rows), k=2, **options).dendrogram.heights
    assert heights[0] == 0 or distance == "cosine"
    assert heights == pytest.approx(
        scipy_hierarchy.linkage(rows, "average", distance)[:, 2], abs=1e-12
    )


@pytest.mark.parametrize("linkage", ["single", "average", "ward"])
def test_hierarchy_large_input_heights_match_scipy(linkage):
    points = np.random.default_rng(0).normal(size=(1100, 3))
    model = inducer.learn(
        pl.DataFrame(points), learner="hierarchy", linkage=linkage, scale="none", k=2
    )
    assert model.dendrogram.heights == pytest.approx(scipy_hierarchy.linkage(points, linkage)[:, 2])
