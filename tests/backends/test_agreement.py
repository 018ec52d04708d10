"""Tests that trees, rules, reloaded files, `predict` and `ask` give the same predictions."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import strategies
from support.models import predict_tree_labels

import inducer
from inducer.data.loading import open_table
from inducer.models.binding import read_input_columns
from inducer.syntax.formatter import format_rule_file
from inducer.syntax.nodes import get_predicate_values, iter_predicates

LEARNER_OPTIONS = [
    {"learner": "id3"},
    {"learner": "id3", "prune": "reduced-error"},
    {"learner": "id3", "prune": "conditions"},
    {"learner": "id3", "prune": "conditions", "estimate": "pessimistic"},
    {"learner": "id3", "nominal": "all", "max_depth": 2},
    {"learner": "1r", "min_rows": 2},
    {"learner": "c45", "min_rows": 1, "confidence": 0.5},
    {"learner": "c45", "group": True, "criterion": "gini", "prune": "none", "balance": True},
    {"learner": "rules", "price": 0.1},
]


def add_threshold_rows(model, table):
    """Return `table` plus rows in which `x` equals each threshold of `model` exactly."""
    predicates = [
        predicate
        for rule in model.rules
        for predicate in iter_predicates(rule.condition)
        if predicate.name == "x"
    ]
    values = sorted(
        {float(value) for predicate in predicates for value in get_predicate_values(predicate)}
    )
    return pl.concat([table, *(table.head(5).with_columns(x=pl.lit(value)) for value in values)])


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", LEARNER_OPTIONS, ids=lambda options: " ".join(map(str, options.values()))
)
@settings(max_examples=30)
@given(strategies.tables(), strategies.tables())
def test_learned_model_predictions_agree_across_representations(options, train_table, test_table):
    model = inducer.learn(train_table, "y", **options)
    reloaded_model = inducer.parse(str(model))
    rows = add_threshold_rows(model, pl.concat([train_table, test_table]))
    predicted = model.predict(rows).to_list()
    assert None not in predicted
    assert reloaded_model.predict(rows).to_list() == predicted
    assert [reloaded_model.ask(row).value for row in rows.iter_rows(named=True)] == predicted
    assert str(reloaded_model) == str(model) == str(model.recount(train_table))
    if model.tree:
        labels = predict_tree_labels(
            model.tree, read_input_columns(model._decision_graph, open_table(rows), "y")
        )
        assert [model.tree.classes[label] for label in labels] == predicted


@pytest.mark.slow
@given(strategies.rule_files(), strategies.tables())
def test_ask_matches_predict_on_random_rule_files(rule_file, table):
    model = inducer.parse(format_rule_file(rule_file), for_="y")
    answers = [model.ask(row) for row in table.iter_rows(named=True)]
    assert [answer.value for answer in answers] == model.predict(table).to_list()
    assert not any(answer.needs for answer in answers)


@pytest.mark.slow
@settings(max_examples=40)
@given(strategies.rule_files(), strategies.tables())
def test_predict_from_csv_matches_frame(tmp_path_factory, rule_file, table):
    path = tmp_path_factory.mktemp("rows") / "rows.csv"
    table.write_csv(path)
    model = inducer.parse(format_rule_file(rule_file), for_="y")
    assert model.predict(path).to_list() == model.predict(table).to_list()


@pytest.mark.slow
@given(
    strategies.rule_files(),
    strategies.tables(),
    st.sets(st.sampled_from(list(strategies.COLUMN_DOMAINS))),
)
def test_ask_partial_row_is_consistent_with_full_row(rule_file, table, unknown_names):
    model = inducer.parse(format_rule_file(rule_file), for_="y")
    row = table.row(0, named=True)
    partial_row = {name: value for name, value in row.items() if name not in {"y", *unknown_names}}
    answer = model.ask(partial_row)
    assert set(answer.needs) <= unknown_names
    assert answer.value == (None if answer.needs else model.ask(row).value)


@given(strategies.tables())
def test_id3_fits_consistent_table_exactly(table):
    table = table.group_by(pl.exclude("y"), maintain_order=True).first()
    model = inducer.learn(table, "y", learner="id3", include="all")
    assert inducer.evaluate(model, table).accuracy == 1


def test_predict_with_1000_rules_avoids_recursion_limit():
    rules = "\n".join(f"if x <= {index} and x is known then y = c{index}" for index in range(1000))
    model = inducer.parse(rules)
    predicted = model.predict(pl.DataFrame({"x": [999, 0, 64, 1000]})).to_list()
    assert predicted == ["c999", "c0", "c64", None]
    assert model.ask({"x": 999}).value == "c999"


@pytest.mark.slow
def test_id3_deep_tree_avoids_recursion_limit():
    table = pl.DataFrame({"x": range(1500), "y": ["a", "b"] * 750})
    model = inducer.learn(table, "y", learner="id3")
    assert max(depth for _, depth in model.tree.iter_nodes()) > 1000
    assert model.condition_count <= 2 * model.rule_count
    assert str(model.tree).count("→") == 1500
    assert inducer.evaluate(model, table).accuracy == 1
