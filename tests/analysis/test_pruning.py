"""Tests of rule pruning and tree pruning."""

from unittest.mock import patch

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import strategies
from support.models import format_model_logic, predict_tree_labels
from support.paths import EXAMPLES_DIRECTORY

import inducer
from inducer.data.loading import open_table
from inducer.learners.pruning import condition_removal
from inducer.models.binding import read_input_columns
from inducer.syntax.formatter import format_rule_file


def count_errors(model, table):
    return int(model.predict(table).ne_missing(table["y"]).sum())


def format_with_default_rule(program):
    """Format `program`, appending an `otherwise` rule if its last rule has a condition."""
    text = format_rule_file(program)
    if program.statements[-1].condition:
        text += "otherwise y = +\n"
    return text


@pytest.mark.slow
@given(
    strategies.rule_files(probabilistic_attributes=["tier"]),
    strategies.tables(),
    st.sampled_from([0, 0.5, 2]),
)
def test_prune_never_increases_loss_and_reports_exact_changes(program, table, penalty):
    model = inducer.parse(format_with_default_rule(program), for_="y")
    result = inducer.prune(model, table, price=penalty)
    pruned = inducer.parse(str(result.model), for_="y")

    def compute_loss(candidate):
        return count_errors(candidate, table) + penalty * candidate.condition_count

    assert compute_loss(pruned) <= compute_loss(model)
    error_change = count_errors(pruned, table) - count_errors(model, table)
    assert sum(removal.loss_change for removal in result.removed) == error_change
    assert result.after.accuracy == inducer.evaluate(pruned, table).accuracy
    assert [rule for rule in pruned.rules if rule.has_keep_flag] == [
        rule for rule in model.rules if rule.has_keep_flag
    ]


@settings(max_examples=50)
@given(strategies.tables(), strategies.tables())
def test_reduced_error_pruning_matches_reference_implementation(train_table, holdout):
    model = inducer.learn(train_table, "y", learner="id3")
    columns = read_input_columns(model._decision_graph, open_table(holdout), "y")

    def count_tree_errors(tree):
        return sum(
            tree.classes[class_index] != true_label
            for class_index, true_label in zip(
                predict_tree_labels(tree, columns), holdout["y"], strict=True
            )
        )

    tree = model.tree
    while candidates := [
        tree.collapse_nodes([node]) for node, _ in tree.iter_nodes() if node.children
    ]:
        best = min(candidates, key=count_tree_errors)
        if count_tree_errors(best) >= count_tree_errors(tree):
            break
        tree = best
    pruned = inducer.prune_tree(model, holdout)
    assert str(pruned.tree) == str(tree)
    assert count_errors(pruned, holdout) == count_tree_errors(tree) <= count_errors(model, holdout)


def test_prune_reduces_tennis_tree_to_two_rules():
    result = inducer.prune(
        inducer.learn(EXAMPLES_DIRECTORY / "tenis.csv", learner="id3"),
        EXAMPLES_DIRECTORY / "tenis.csv",
    )
    assert format_model_logic(result.model) == [
        "if Cielo = Lluvia and Viento = Fuerte then JugarTenis = -",
        "if Cielo = Soleado and Humedad = Alta then JugarTenis = -",
        "otherwise JugarTenis = +",
    ]
    assert result.model.rules[-1].class_counts == (("+", 9), ("-", 0))


@pytest.mark.parametrize("is_reversed", [False, True])
def test_prune_prefers_generalizing_rule_to_removing_it(write_temp_csv, is_reversed):
    learned_rules = format_model_logic(
        inducer.learn(EXAMPLES_DIRECTORY / "tenis.csv", learner="id3")
    )
    rules = [*(learned_rules[-2::-1] if is_reversed else learned_rules[:-1]), learned_rules[-1]]
    table = write_temp_csv(
        "Cielo,Temperatura,Humedad,Viento,JugarTenis / Soleado,Alta,Normal,Débil,- / "
        "Soleado,Baja,Normal,Fuerte,- / Lluvia,Alta,Normal,Fuerte,- / Nublado,Baja,Alta,Fuerte,+"
    )
    result = inducer.prune(inducer.parse("\n".join(rules)), table)
    assert (result.before.accuracy, result.after.accuracy) == (0.5, 1)
    assert "if Cielo = Soleado then JugarTenis = -" in format_model_logic(result.model)


def test_prune_evaluates_rule_in_context_of_decision_list(write_temp_csv):
    """The second rule needs `a = p` in isolation, but the first rule makes it redundant."""
    rules = "if a = q then y = no\nif a = p and b = u then y = yes\nkeep otherwise y = maybe"
    result = inducer.prune(
        inducer.parse(rules), write_temp_csv("a,b,y / q,u,no / p,u,yes / p,v,maybe")
    )
    assert format_model_logic(result.model)[1] == "if b = u then y = yes"
    assert [(removal.rule_title, removal.text) for removal in result.removed] == [
        ("line 2", "a = p")
    ]


def test_prune_preserves_comments_names_and_reasons(write_temp_csv):
    rules = """
        # Agreed with the auditors
        old: if a = z then y = no because "legacy"  # see the minutes
        main: if 0 < x <= 5 then y = no because "small"  # checked
        keep cap: if x > 100 and a = p then y = no
        otherwise y = yes
    """
    text = str(
        inducer.prune(inducer.parse(rules), write_temp_csv("a,x,y / p,1,no / p,7,yes")).model
    )
    assert text.splitlines() == [
        "# Agreed with the auditors",
        '# pruned: old: if a = z then y = no because "legacy"  # see the minutes',
        'main: if x <= 5 then y = no because "small"  # checked',
        "keep cap: if x > 100 and a = p then y = no",
        "otherwise y = yes",
    ]


def test_prune_does_not_shadow_keep_rule(write_temp_csv):
    rules = "if a = p and x < 5 then y = yes\nkeep if x > 5 then y = no\notherwise y = maybe"
    table = write_temp_csv("a,x,y / p,1,yes / p,9,yes / q,1,maybe")
    assert not inducer.prune(inducer.parse(rules), table).removed


def test_prune_with_penalty_shortens_rule_before_removing_it(write_temp_csv):
    model = inducer.parse("if a = p and b = u and c = u then y = yes\notherwise y = no")
    table = write_temp_csv("a,b,c,y / " + "p,u,u,yes / " * 5 + "q,u,u,no / " * 9 + "q,u,u,no")
    assert (
        format_model_logic(inducer.prune(model, table, price=2).model)[0] == "if a = p then y = yes"
    )


def test_prune_uses_misclassification_costs(write_temp_csv):
    rules = "if a = p then y = bad\notherwise y = good"
    table = write_temp_csv("a,y / p,bad / p,good / p,good")
    assert inducer.prune(inducer.parse(rules), table).model.rule_count == 0
    assert (
        inducer.prune(inducer.parse(f"cost y bad as good = 5\n{rules}"), table).model.rule_count
        == 1
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"prune": "reduced-error"},
        {"prune": "conditions"},
        {"prune": "conditions", "estimate": "pessimistic"},
    ],
)
def test_learn_with_pruning_reduces_conditions_and_test_errors(options):
    table = inducer.read_table(EXAMPLES_DIRECTORY / "credit.csv").select(
        "Records", "Job", "Seniority", "Age", y=pl.col("Status")
    )
    train_table, test_table = table.head(1500), table.tail(-1500)
    unpruned = inducer.learn(train_table, "y", learner="id3")
    pruned = inducer.learn(train_table, "y", learner="id3", **options)
    assert pruned.condition_count < unpruned.condition_count / 2
    assert count_errors(pruned, test_table) < count_errors(unpruned, test_table)


@pytest.mark.parametrize("disjunct_count", [5, 25, 26, 49, 80])
def test_prune_long_disjunction_keeps_only_necessary_disjuncts_and_predicates(disjunct_count):
    table = pl.DataFrame({"x": [*range(100)] * 20, "z": 1})
    expected_values = [x for x in range(disjunct_count) if x % 3]
    table = table.with_columns(
        y=pl.col("x").is_in(expected_values).replace_strict({True: "a", False: "b"})
    )
    condition = " or ".join(f"(x = {x} and z > 0)" for x in range(disjunct_count))
    pruned = inducer.prune(inducer.parse(f"if {condition} then y = a\notherwise y = b"), table)
    assert (
        format_model_logic(pruned.model)[0]
        == f"if {' or '.join(f'x = {x}' for x in expected_values)} then y = a"
    )


@pytest.mark.slow
@settings(max_examples=40)
@given(strategies.rule_files(), strategies.tables())
def test_prune_row_grouping_does_not_change_result(program, table):
    model = inducer.parse(format_with_default_rule(program), for_="y")
    results = []
    for rows_per_group in (1, 10**6):
        with patch.object(condition_removal, "_MIN_MEAN_GROUP_SIZE", rows_per_group):
            results.append(str(inducer.prune(model, pl.concat([table] * 3))))
    assert results[0] == results[1]
