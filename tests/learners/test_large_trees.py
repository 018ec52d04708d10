"""Tests of tree learning on many rows and on high-cardinality columns."""

import numpy as np
import polars as pl
import pytest
from support.models import format_model_body, predict_tree_labels
from support.seeds import parametrize_seeds

import inducer
from inducer.data.loading import open_table
from inducer.learners.tree import binning, grower, pessimistic_pruning


def make_noisy_table(seed, row_count, category_count, missing_rate=0.0):
    rng = np.random.default_rng(seed)
    x = rng.random(row_count)
    is_high = (x > 0.5) ^ (rng.random(row_count) < 0.1)
    return pl.DataFrame(
        {
            "code": [f"v{code}" for code in rng.integers(0, category_count, row_count)],
            "x": np.where(rng.random(row_count) < missing_rate, np.nan, x),
            "y": np.where(is_high, "high", "low"),
        }
    )


@parametrize_seeds
@pytest.mark.parametrize("options", [{"learner": "c45", "balance": True}, {"learner": "id3"}])
def test_row_renumbering_does_not_change_tree(monkeypatch, seed, options):
    table = make_noisy_table(seed, 600, 5, missing_rate=0.1)
    expected = inducer.learn(table, steps=True, **options)
    renumber_rows = grower.TreeGrower._reorder_rows_for_cache_locality
    calls = []
    monkeypatch.setattr(grower, "_MIN_ROWS_TO_RENUMBER", 200)
    monkeypatch.setattr(grower, "_CACHE_SIZES_IN_ROWS", (400, 200))
    monkeypatch.setattr(
        grower.TreeGrower,
        "_reorder_rows_for_cache_locality",
        lambda self: calls.append(renumber_rows(self)),
    )
    actual = inducer.learn(table, steps=True, **options)
    assert len(calls) == 2
    assert (format_model_body(actual), actual.steps) == (
        format_model_body(expected),
        expected.steps,
    )


@parametrize_seeds
@pytest.mark.parametrize("upper_node_count", [1, 5, 32])
def test_parallel_subtree_pruning_does_not_change_tree(monkeypatch, seed, upper_node_count):
    table = make_noisy_table(seed, 3000, 12, missing_rate=0.1)
    options = {"learner": "id3", "prune": "pessimistic"}
    monkeypatch.setattr(pessimistic_pruning, "_UPPER_NODE_COUNT", 10**9)
    serial_model = inducer.learn(table, **options)
    monkeypatch.setattr(pessimistic_pruning, "_UPPER_NODE_COUNT", upper_node_count)
    monkeypatch.setattr(grower, "_ROWS_PER_TASK_RANGE", (100, 500))
    assert str(inducer.learn(table, **options)) == str(serial_model)
    assert serial_model.rule_count < inducer.learn(table, learner="id3").rule_count


@parametrize_seeds
def test_rare_categories_are_not_enumerated_in_each_rule(monkeypatch, seed):
    monkeypatch.setattr(binning, "MAX_BINS", 300)
    table = make_noisy_table(seed, 1500, 3000).with_columns(pl.col("x").round(2))
    model = inducer.learn(table, learner="id3")
    assert "code is known" in str(model)
    assert len(str(model)) < 150 * model.rule_count
    test_table = make_noisy_table(seed + 100, 2000, 3000, missing_rate=0.3)
    class_indices = predict_tree_labels(
        model.tree, model._read_input_columns(open_table(test_table))
    )
    assert inducer.parse(str(model)).predict(test_table).to_list() == [
        model.classes[index] for index in class_indices
    ]


def test_many_categories_without_rows_use_single_branch():
    rows = [("a", f"v{code}", "no") for code in [*range(60), *range(4)] * 2 + [1, 2, 3] * 40]
    rows += [("b", f"v{code}", "yes" if code else "no") for code in range(4)] * 10
    model = inducer.learn(
        pl.DataFrame(rows, ["kind", "code", "y"], orient="row"), learner="id3", max_depth=2
    )
    assert "kind = b and code not in {v0, v1, v2, v3} then y = yes" in str(model)
    assert model.rule_count == 6


@parametrize_seeds
@pytest.mark.parametrize("confidence", [0.05, 0.25, 0.4, 0.8])
@pytest.mark.parametrize("min_rows", [1, 2, 3])
def test_skipping_prunable_splits_does_not_change_tree(seed, confidence, min_rows):
    table = make_noisy_table(seed, 400, 6, missing_rate=0.1)
    options = {"prune": "pessimistic", "confidence": confidence, "min_rows": min_rows}
    fully_grown_model = inducer.learn(table, learner="id3", steps=True, **options)
    assert format_model_body(inducer.learn(table, learner="id3", **options)) == format_model_body(
        fully_grown_model
    )


def test_errors_never_split_off_depends_on_min_rows():
    assert (
        pessimistic_pruning.compute_max_errors_to_skip_splitting(10**9, min_rows=2, confidence=0.25)
        == 1
    )
    assert (
        pessimistic_pruning.compute_max_errors_to_skip_splitting(100, min_rows=1, confidence=0.25)
        == 0
    )
