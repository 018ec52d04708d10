"""Tests of the C4.5 split criteria and pessimistic pruning."""

import math
import re
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.models import format_model_logic
from support.paths import EXAMPLES_DIRECTORY

import inducer
from inducer.learners.tree.pessimistic_pruning import estimate_pessimistic_errors

TENIS = EXAMPLES_DIRECTORY / "tenis.csv"


def learn_c45(table, **options):
    return inducer.learn(table, learner="c45", steps=True, **options)


def parse_root_metrics(model, attribute):
    line = re.search(rf"^  {attribute} .*", model.steps, re.MULTILINE)[0]
    return [float(metric) for metric in re.findall(r"-?\d+\.\d{4}", line)]


def compute_entropy(labels):
    return -sum(
        count / len(labels) * math.log2(count / len(labels)) for count in Counter(labels).values()
    )


def compute_gain(labels, branch_keys):
    partitions = [
        [label for label, row_key in zip(labels, branch_keys, strict=True) if row_key == branch_key]
        for branch_key in set(branch_keys)
    ]
    return compute_entropy(labels) - sum(
        len(partition) / len(labels) * compute_entropy(partition) for partition in partitions
    )


def test_c45_gain_ratio_and_gini_match_textbook():
    assert parse_root_metrics(learn_c45(TENIS), "Cielo")[1:] == [0.2467, 1.5774, 0.1564]
    assert parse_root_metrics(learn_c45(TENIS, criterion="gini"), "Cielo") == [0.3429, 0.1163]


def test_c45_scales_gain_by_fraction_of_known_values():
    table = inducer.read_table(TENIS)
    table[11, "Cielo"] = None
    assert parse_root_metrics(learn_c45(table), "Cielo")[1:] == [0.1990, 1.8092, 0.1100]


def test_c45_best_gain_ratio_requires_at_least_mean_gain(write_temp_csv):
    rows = (
        ["p,u,a"] * 6
        + ["q,u,a"] * 6
        + ["r,u,b"] * 5
        + ["s,u,b"] * 3
        + ["t,v,b"] * 2
        + ["w,v,b"] * 2
    )
    rows += ["p,u,b", "q,u,b", "r,u,a", "s,u,a"]
    model = learn_c45(write_temp_csv(" / ".join(["wide,rare,y", *rows])))
    assert parse_root_metrics(model, "rare")[-1] > parse_root_metrics(model, "wide")[-1]
    assert model.tree.root.children[0].value_set.name == "wide"


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 12), st.sampled_from("abc")), min_size=8, max_size=40))
def test_c45_numeric_split_maximizes_gain_minus_threshold_penalty(rows):
    x, y = zip(*rows, strict=True)
    split_masks = [[value <= threshold for value in x] for threshold in sorted(set(x))]
    gains = [compute_gain(y, mask) for mask in split_masks if 2 <= sum(mask) <= len(x) - 2]
    model = learn_c45(pl.DataFrame({"x": x, "y": y}))
    if gains and len(set(y)) > 1:
        expected = max(gains) - math.log2(len(gains)) / len(x)
        _, reported_gain, *penalized_gains = parse_root_metrics(model, "x")[:-2]
        assert reported_gain == pytest.approx(max(gains), abs=1e-4)
        assert [reported_gain, *penalized_gains][-1] == pytest.approx(expected, abs=1e-4)
    else:
        assert model.rule_count == 0


def test_c45_group_option_merges_categories(write_temp_csv):
    table = write_temp_csv("v,y / a,n / b,p / c,n / d,n / e,p", 10)
    assert format_model_logic(learn_c45(table, group=True))[:2] == [
        "if v in {b, e} then y = p",
        "if v not in {b, e} then y = n",
    ]


def test_c45_measuring_cost_favors_cheaper_attribute():
    model = learn_c45(TENIS, measuring_cost="Cielo=10", prune="none")
    assert model.tree.root.children[0].value_set.name == "Humedad"


def prune_reference_tree(node, rows, table):
    """Return `node` after the textbook's pessimistic pruning on the row indices `rows`.

    A subtree is (attribute, {value: subtree}), and a leaf is None.
    Set `table["raised"]` if subtree raising occurs.
    """

    def estimate_leaf_errors(rows):
        counts = Counter(table["y"][row] for row in rows)
        return estimate_pessimistic_errors(
            len(rows), len(rows) - max(counts.values(), default=0), 0.25, 0.6744897501960817
        )

    def partition_rows(node, rows):
        return {value: [row for row in rows if table[node[0]][row] == value] for value in node[1]}

    def estimate_subtree_errors(node, rows):
        if node is None:
            return estimate_leaf_errors(rows)
        return sum(
            estimate_subtree_errors(node[1][value], partition)
            for value, partition in partition_rows(node, rows).items()
        )

    if node is None:
        return None
    partitions = partition_rows(node, rows)
    node = (
        node[0],
        {
            value: prune_reference_tree(node[1][value], partitions[value], table)
            for value in partitions
        },
    )
    largest_subtree = node[1][max(partitions, key=lambda value: len(partitions[value]))]
    if (
        estimate_leaf_errors(rows)
        <= min(estimate_subtree_errors(node, rows), estimate_subtree_errors(largest_subtree, rows))
        + 0.1
    ):
        return None
    if estimate_subtree_errors(largest_subtree, rows) <= estimate_subtree_errors(node, rows) + 0.1:
        table["raised"] = True
        return prune_reference_tree(largest_subtree, rows, table)
    return node


def to_nested_tuple(node):
    branches = {child.value_set.values[0]: to_nested_tuple(child) for child in node.children}
    return (node.children[0].value_set.name, branches) if branches else None


def test_pessimistic_pruning_matches_reference_implementation():
    raised_count = 0
    for seed in range(50):
        rng = np.random.default_rng(seed)
        bits = rng.random((5, 80)) < rng.uniform(0.2, 0.8, (5, 1))
        labels = (bits[0] & bits[1] | bits[2] & bits[3]) ^ (rng.random(80) < 0.2)
        table = {
            name: np.where(values, "p", "q").tolist()
            for name, values in zip("abcdey", [*bits, labels], strict=True)
        }
        unpruned_root, pruned_root = (
            inducer.learn(pl.DataFrame(table), learner="id3", prune=method).tree.root
            for method in ("none", "pessimistic")
        )
        assert to_nested_tuple(pruned_root) == prune_reference_tree(
            to_nested_tuple(unpruned_root), range(80), table
        )
        raised_count += "raised" in table
    assert raised_count >= 3


@pytest.mark.parametrize("seed", range(6))
def test_c45_ignores_high_cardinality_noise_column(seed):
    rng = np.random.default_rng(seed)
    x, codes = rng.integers(0, 100, 1000), rng.integers(0, 300, 1000)
    labels = np.where((x < 50) ^ (rng.random(1000) < 0.2), "a", "b")
    table = pl.DataFrame({"code": [f"c{code}" for code in codes], "x": x, "y": labels})
    model = inducer.learn(table, learner="c45")
    assert list(model.inputs) == ["x"]
    assert ((model.predict(table).to_numpy() == "a") == (x < 50)).mean() > 0.96
