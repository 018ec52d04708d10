"""Tests of the --steps trace against independently computed values."""

import re

import numpy as np
import polars as pl
import pytest
from support.paths import EXAMPLES_DIRECTORY

import inducer

TENIS = EXAMPLES_DIRECTORY / "tenis.csv"
DISTANCE_MATRIX = "city,A,B,C,D / A,0,,, / B,2,0,, / C,6,5,0, / D,10,9,4,0"


def learn_trace(table, learner, **options):
    return inducer.learn(table, learner=learner, steps=True, **options).steps


def tokenize_lines(text):
    return [line.split() for line in text.splitlines()]


def test_trace_lists_branches_of_each_candidate():
    branches_line = "Humedad: Alta [3+, 4−] 0.985, Normal [6+, 1−] 0.592\n"
    assert f"{branches_line}    gain = 0.940 − 7/14·0.985 − 7/14·0.592 = 0.152" in learn_trace(
        TENIS, "id3"
    )


def test_trace_pure_split_has_zero_entropy_despite_penalty():
    table = pl.DataFrame({"x": range(8), "y": [*"aaaabbbb"]})
    assert re.search(r"<= 3 +0.0000 +1.0000 +0.7098", learn_trace(table, "c45"))


def test_trace_pessimistic_pruning_shows_quinlan_error_estimates(write_temp_csv):
    table = write_temp_csv("v,y / " + " / ".join(["a,p"] * 6 + ["b,p"] * 9 + ["c,q"]))
    (line,) = (
        tokens
        for tokens in tokenize_lines(learn_trace(table, "c45", min_rows=1))
        if tokens[:2] == ["16", "1"]
    )
    assert float(line[3]) == pytest.approx(6 * 0.206 + 9 * 0.143 + 0.750, abs=0.01)
    assert line[-4:] == ["replaced", "by", "a", "leaf"]


def test_trace_parenthesizes_path_with_missing_values():
    trace = learn_trace(EXAMPLES_DIRECTORY / "credit.csv", "id3", max_depth=3)
    paths = [line for line in trace.splitlines() if " or " in line and " and " in line]
    assert paths
    assert all("(" in path for path in paths)


def test_condition_pruning_only_generalizes_rules():
    table = pl.DataFrame({"x": [1, 2, 3, 7, 8, 9, None] * 3, "y": [*"pppqqqq"] * 3})
    trace = learn_trace(table, "id3", prune="conditions")
    assert "or x is missing then y = q: 1.0000" in trace
    assert "  without x" not in trace


def test_trace_reduced_error_pruning_lists_holdout_rows_and_node_errors():
    trace = learn_trace(TENIS, "id3", prune="reduced-error")
    assert re.search(r"on 4 held-out rows: \d+, \d+, \d+, \d+\n", trace)
    assert re.search(r"\n +\d +\d  All rows\n", trace)


def test_trace_kmeans_shows_initial_centroids_distances_and_reseeding():
    table = pl.DataFrame({"x": [1, 2, 9]})
    start = pl.DataFrame({"x": [2, 50]})
    trace = learn_trace(table, "kmeans", start=start)
    assert ["2", "50.00"] in tokenize_lines(trace)
    assert ["3", "7.00", "41.00", "2"] in tokenize_lines(trace)
    assert "No row is nearest to centroid 2, so the farthest row is assigned to it: 3" in trace


@pytest.mark.parametrize("linkage", ["single", "complete", "average", "ward"])
def test_trace_minimum_distance_after_merge_equals_next_height(linkage):
    table = pl.DataFrame({"x": [0.0, 1, 3.5, 9, 20]})
    model = inducer.learn(table, learner="hierarchy", linkage=linkage, steps=True)
    matrices = [block for block in model.steps.split("\n\n") if block.startswith("After")]
    min_distances = [min(map(float, re.findall(r"\d+\.\d+", block))) for block in matrices]
    assert min_distances == pytest.approx(model.dendrogram.heights[1:], abs=0.006)


def test_hierarchy_clusters_precomputed_distance_matrix(write_temp_csv, caplog, tmp_path):
    options = {"learner": "hierarchy", "linkage": "single", "k": 2, "ignore": "city"}
    table = write_temp_csv(DISTANCE_MATRIX)
    inducer.learn(table, **options)
    assert "distance='given'" in caplog.text
    inducer.learn(table, distance="given", **options).save(tmp_path / "km.model")
    model = inducer.load(tmp_path / "km.model")
    assert list(model.dendrogram.heights) == [2, 4, 5]
    cluster_a, cluster_b, cluster_c, cluster_d = model.predict(table)
    assert (
        cluster_a
        == cluster_b
        != cluster_c
        == cluster_d
        == model.ask({"A": 8, "B": 9, "C": 20, "D": 7}).value
    )
    with pytest.raises(inducer.InducerError, match="diagonal"):
        inducer.learn(
            write_temp_csv(DISTANCE_MATRIX.replace("B,2,0", "B,2,1")), distance="given", **options
        )


@pytest.mark.parametrize("options", [{"estimate": "pessimistic"}, {"prune_share": 0.5}])
def test_learn_rejects_option_of_other_pruning_method(options):
    with pytest.raises(inducer.InducerError, match="prune="):
        inducer.learn(TENIS, learner="id3", **options)


@pytest.mark.parametrize("seed", range(5))
def test_triangular_distance_matrix_predicts_training_clusters(seed):
    positions = np.random.default_rng(seed).random(6)
    lower_triangle = np.where(np.tri(6, dtype=bool), np.abs(positions[:, None] - positions), np.nan)
    table = pl.DataFrame(lower_triangle)
    model = inducer.learn(table, learner="hierarchy", distance="given", k=2)
    assert model.predict(table).to_list() == (model._leaves.cluster_indices + 1).tolist()


def test_trace_with_costs_shows_weighted_counts(write_temp_csv):
    trace = learn_trace(write_temp_csv("x,y / a,p / a,q / a,q / b,q"), "id3", cost="p as q = 3")
    assert "[p: 1, q: 3], weighted [p: 2, q: 2], entropy 1.0000" in trace


@pytest.mark.parametrize(
    "text",
    [
        "n,A,B,C,D / A,,,, / B,2,,, / C,6,5,, / D,10,9,4,",
        "n,A,B,C,D / A,,2,6,10 / B,,,5,9 / C,,,,4 / D,,,,",
        "n,A,B,C,D / A,-,2,6,10 / B,2,-,5,9 / C,6,5,-,4 / D,10,9,4,-",
        "n,1,2,3,4 / 1,0,2,6,10 / 2,2,0,5,9 / 3,6,5,0,4 / 4,10,9,4,0",
    ],
)
def test_distance_matrix_accepts_textbook_layouts(write_temp_csv, text):
    table = write_temp_csv(text)
    model = inducer.learn(table, learner="hierarchy", distance="given", k=2)
    assert list(model.dendrogram.heights) == [2, 4, 7.5]
    clusters = (model._leaves.cluster_indices + 1).tolist()
    assert model.predict(table).to_list() == clusters and len(set(clusters[2:])) == 1
    rows = inducer.read_table(table).select(*model.inputs).iter_rows(named=True)
    assert [model.ask(row).value for row in rows] == clusters
    assert inducer.evaluate(model, table).silhouette == pytest.approx(
        (6 / 8 + 5 / 7 + 1.5 / 5.5 + 5.5 / 9.5) / 4
    )


def test_distance_matrix_with_missing_row_is_rejected(write_temp_csv):
    with pytest.raises(inducer.InducerError, match="for each row"):
        inducer.learn(
            write_temp_csv("A,B,C,D / ,,, / 1,,, / 2,5,, / 3,9,4,"),
            learner="hierarchy",
            distance="given",
        )


def test_trace_divisive_split_lists_moved_rows_and_distances():
    # The five-object example of Kaufman and Rousseeuw.
    distances = [
        [0, 2, 6, 10, 9],
        [2, 0, 5, 9, 8],
        [6, 5, 0, 4, 5],
        [10, 9, 4, 0, 3],
        [9, 8, 5, 3, 0],
    ]
    table = pl.DataFrame({"name": [*"abcde"], **dict(zip("abcde", distances, strict=True))})
    options = {"learner": "hierarchy", "distance": "given", "linkage": "divisive", "k": 2}
    assert (
        "Split 1, of {a, b, c, d, e}:\n"
        "  a starts the splinter group: it has the maximum mean distance to the others, 6.75\n"
        "  b joins: on average it is 5.33 nearer to the splinter group\n\n"
        "Split 2, of {c, d, e}"
    ) in inducer.learn(table, steps=True, **options).steps
