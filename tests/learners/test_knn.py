"""Tests of the k-nearest neighbors learner."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from support.seeds import parametrize_seeds

import inducer
from inducer.models.distances import neighbor_search

DISTANCES = ["euclidean", "manhattan", "hamming", "cosine"]


def learn_knn(table, **options):
    return inducer.learn(table, "y", learner="knn", **options)


@pytest.mark.parametrize(
    ("distance", "votes"),
    [*((name, "plain") for name in DISTANCES if name != "hamming"), ("euclidean", "weighted")],
)
def test_knn_mixed_columns_match_sklearn_with_z_scores_and_one_hot(distance, votes):
    rng = np.random.default_rng(0)
    x = rng.normal(5, [1, 100], (1300, 2))
    codes, y = rng.integers(0, 3, (2, 1300))
    table = pl.DataFrame(x).with_columns(c=pl.Series(codes).cast(str), y=y)
    encoded = np.hstack([(x - x[:1200].mean(0)) / x[:1200].std(0), np.eye(3)[codes]])
    reference = KNeighborsClassifier(
        7, metric=distance, weights="uniform" if votes == "plain" else "distance"
    )
    expected = reference.fit(encoded[:1200], y[:1200]).predict_proba(encoded[1200:])
    model = learn_knn(table[:1200], k=7, distance=distance, votes=votes, scale="z-score")
    assert model.predict_proba(table[1200:]).to_numpy() == pytest.approx(expected)


def compute_reference_probabilities(distances, labels, k):
    """Return class probabilities; rows tied at the k-th distance split the remaining votes."""
    kth_distances = np.sort(distances, axis=1)[:, k - 1 : k]
    is_tied = np.isclose(distances, kth_distances, rtol=1e-11, atol=0)
    is_nearer = (distances < kth_distances) & ~is_tied
    remaining_votes = k - is_nearer.sum(1, keepdims=True)
    votes = is_nearer + is_tied * remaining_votes / is_tied.sum(1, keepdims=True)
    return votes @ np.eye(3)[labels] / k


@pytest.mark.parametrize("distance", DISTANCES[:3])
@pytest.mark.parametrize(
    ("row_count", "column_count", "k"), [(33, 2, 33), (1100, 3, 4), (1500, 40, 3)]
)
def test_knn_search_is_exact_with_many_ties(distance, row_count, column_count, k, monkeypatch):
    monkeypatch.setattr(neighbor_search, "MAX_PAIRS_PER_BATCH", 2000)
    rng = np.random.default_rng(1)
    x = rng.integers(0, 3, (row_count + 260, column_count)) + 1e6
    y = rng.integers(0, 3, row_count)
    model = learn_knn(
        pl.DataFrame(x[:row_count]).with_columns(y=y), k=k, distance=distance, scale="none"
    )
    x[-1, 0] = np.nan
    distances = cdist(x[row_count:], x[:row_count], distance.replace("manhattan", "cityblock"))
    distances[-1] = cdist(x[-1:, 1:], x[:row_count, 1:], distance.replace("manhattan", "cityblock"))
    probabilities = model.predict_proba(pl.DataFrame(x[row_count:])).to_numpy()
    assert probabilities == pytest.approx(compute_reference_probabilities(distances, y, k))
    assert ("_kd_leaf_candidate_prefilter" in vars(model._neighbor_index)) == (
        column_count == 40 and distance == "euclidean"
    )


@pytest.mark.parametrize("nearest_label", "az")
def test_knn_tied_vote_selects_nearest_neighbor(write_temp_csv, nearest_label):
    assert (
        learn_knn(write_temp_csv(f"x,y / 0,{nearest_label} / 2,b"), k=2).ask({"x": 0.5}).value
        == nearest_label
    )


@settings(max_examples=60)
@given(
    cells=st.lists(
        st.tuples(*[st.integers(0, 2)] * 3), min_size=3, max_size=9, unique_by=lambda row: row[:2]
    ),
    k=st.integers(1, 3),
    distance=st.sampled_from(DISTANCES),
    votes=st.sampled_from(["plain", "weighted"]),
    rng=st.randoms(),
)
def test_knn_tie_breaking_is_independent_of_order_and_class_names(cells, k, distance, votes, rng):
    def predict_class_indices(rows, class_names, columns):
        table = pl.DataFrame(
            [(a / 10, "pqr"[b], class_names[class_index]) for a, b, class_index in rows],
            list("aby"),
            orient="row",
        )
        model = learn_knn(table[columns], k=k, distance=distance, votes=votes, include="all")
        queries = pl.DataFrame(
            [(a / 20, b) for a in range(5) for b in "pqr"], ["a", "b"], orient="row"
        )
        return [class_names.index(label) for label in model.predict(queries)]

    shuffled = rng.sample(cells, len(cells))
    assert predict_class_indices(cells, "uvw", list("aby")) == predict_class_indices(
        shuffled, "zxm", list("yba")
    )


def test_knn_cosine_handles_zero_vector(write_temp_csv):
    model = learn_knn(
        write_temp_csv("a,b,y / 0,0,zero / 1,0,p / 0,1,q"), k=1, distance="cosine", scale="none"
    )
    assert [model.ask({"a": a, "b": b}).value for a, b in [(0, 0), (9, 1)]] == ["zero", "p"]
    model = learn_knn(
        write_temp_csv("a,b,y / 1,0,p / 0,1,q"),
        k=2,
        distance="cosine",
        scale="none",
        votes="weighted",
    )
    assert model.ask({"a": 0, "b": 0}).shares == {"p": 0.5, "q": 0.5}
    assert model.ask({"a": 3, "b": 4}).shares == pytest.approx({"p": 3 / 7, "q": 4 / 7})


def test_knn_auto_k_maximizes_leave_one_out_accuracy():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 2))
    y = (x[:, 0] + rng.normal(size=40) > 0).astype(int)
    scores = {
        k: cross_val_score(KNeighborsClassifier(k), x, y, cv=LeaveOneOut()).sum()
        for k in (15, 11, 9, 7, 5, 3, 1)
    }
    model = learn_knn(pl.DataFrame(x).with_columns(y=y), k="auto", scale="none")
    assert model.k == max(scores, key=scores.get)


def test_knn_explanation_lists_neighbors_by_source_row_number(write_temp_csv):
    text = learn_knn(write_temp_csv("x,y / 9,b / 5, / 1,a / 2,a"), k=2).ask({"x": 0}).explanation
    assert "3 1.00 1 a 1 4 2.00 1 a 2" in " ".join(text.split())


def test_knn_row_weight_counts_as_repeated_neighbors(write_temp_csv):
    model = learn_knn(write_temp_csv("x,w,y / 1,1,a / 2,1,a / 3,6,b / 0,0,c"), k=3, weight="w")
    assert model.ask({"x": 0}).shares == pytest.approx({"a": 2 / 3, "b": 1 / 3, "c": 0})


def test_knn_auto_k_validation_sample_is_independent_of_order(monkeypatch):
    monkeypatch.setattr("inducer.learners.neighbors.MAX_VALIDATION_ROWS", 40)
    cells = np.random.default_rng(0).integers(0, 6, (300, 3))
    table = pl.DataFrame(cells, ["a", "b", "y"])
    shuffled = table.sample(fraction=1, shuffle=True, seed=1).select("y", "b", "a")
    assert (
        learn_knn(table, k="auto", steps=True).steps
        == learn_knn(shuffled, k="auto", steps=True).steps
    )


def test_knn_distinguishes_tiny_values(write_temp_csv):
    assert (
        learn_knn(write_temp_csv("x,y / 1e-16,a / 2e-16,a / 9e-16,b"), k=1)
        .ask({"x": 8e-16})
        .confidence
        == 1
    )


@parametrize_seeds
@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize("distance", ["euclidean", "cosine"])
def test_knn_tile_prefilter_matches_full_search_for_outlier_queries(
    seed, scale, distance, monkeypatch
):
    rng = np.random.default_rng(seed)
    x = rng.normal(3, 1, (1500, 40)) * scale
    codes = rng.integers(0, 3, (3, 1500))
    x[1200:1210] = x[:10]
    x[1210:1220] *= 1000
    x[1220, 0] = np.nan
    codes[:2, 1300:1400] = 7  # This category is absent from the training rows.
    table = pl.DataFrame(x).with_columns(
        pl.Series(name, column_codes).cast(str)
        for name, column_codes in zip("aby", codes, strict=True)
    )
    model = learn_knn(table[:1200], distance=distance, scale="none", votes="weighted")
    probabilities = []
    for use_shortlist in (True, False):
        monkeypatch.setattr(
            neighbor_search.NeighborIndex,
            "_should_use_tile_prefilter",
            lambda *_, result=use_shortlist: result,
        )
        probabilities.append(model.predict_proba(table[1200:]).to_numpy())
    assert probabilities[0] == pytest.approx(probabilities[1])
