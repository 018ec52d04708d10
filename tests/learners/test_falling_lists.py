"""Tests of falling rule lists, the default for two classes, and of the evidence a rule requires."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from support.models import format_model_logic
from support.paths import EXAMPLES_DIRECTORY
from support.seeds import parametrize_seeds

import inducer
from inducer.syntax.nodes import iter_predicates


@pytest.fixture(scope="module")
def credit():
    return inducer.read_table(EXAMPLES_DIRECTORY / "credit.csv")


def make_graded_risk_dataset(row_count, seed):
    """Return a table and each row's true minority class probability, which is always below 0.5."""
    rng = np.random.default_rng(seed)
    x, z, *noise_columns = rng.uniform(0, 100, (5, row_count)).round(1)
    is_late = rng.random(row_count) < 0.3
    risk = np.select([is_late & (x <= 30), is_late, z > 80], [0.4, 0.2, 0.12], 0.02)
    columns = {
        "x": x,
        "z": z,
        "late": is_late,
        **{f"n{index}": values for index, values in enumerate(noise_columns)},
    }
    labels = np.where(rng.random(row_count) < risk, "left", "stayed")
    return pl.DataFrame({**columns, "y": labels}), risk


def make_noise_dataset(row_count, class_priors, seed):
    rng = np.random.default_rng(seed)
    labels = rng.choice([*"abc"][: len(class_priors)], row_count, p=class_priors)
    return pl.DataFrame(rng.random((row_count, 5)).round(3)).with_columns(y=labels)


def get_rule_probabilities(model):
    return [float(rule.probability_percent) for rule in model.rules if not rule.has_keep_flag]


def get_cutoff(model):
    statement = model._program.cutoffs[model.target]
    return statement.positive_class, float(statement.percentage)


@parametrize_seeds
@pytest.mark.parametrize("row_count", [5000, 60_000])
def test_minority_class_probabilities_decrease_and_are_calibrated(row_count, seed):
    model = inducer.parse(
        str(inducer.learn(make_graded_risk_dataset(row_count, seed)[0], seed=seed))
    )
    assert {rule.value for rule in model.rules} == {"left"}
    assert all(
        100 > previous >= current > 0
        for previous, current in pairwise(get_rule_probabilities(model))
    )
    assert 3 <= model.rule_count <= 10
    test_table, risk = make_graded_risk_dataset(5000, seed + 100)
    assert np.abs(model.predict_proba(test_table)["left"].to_numpy() - risk).mean() < 0.025


@parametrize_seeds
def test_row_probability_is_at_least_that_of_any_matching_rule(credit, seed):
    model = inducer.learn(credit, seed=seed)
    probabilities = model.predict_proba(credit)["bad"]
    for text, percentage in zip(
        format_model_logic(model)[:-1], get_rule_probabilities(model), strict=False
    ):
        single_rule_model = inducer.parse(text.partition(" with chance")[0])
        assert (
            probabilities.filter(single_rule_model.predict(credit).is_not_null()).min()
            >= percentage / 100 - 1e-9
        )


@parametrize_seeds
def test_falling_list_holdout_auc_exceeds_plain_list(credit, seed):
    falling_model = inducer.learn(credit, holdout=0.4, seed=seed, plain=False)
    plain_model = inducer.learn(credit, holdout=0.4, seed=seed, plain=True)
    assert falling_model.holdout.auc > max(0.77, plain_model.holdout.auc + 0.02)
    assert "chance" not in str(plain_model)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ("bad", 50)),
        ({"find": "good"}, ("good", 50)),
        ({"cost": "bad as good = 4"}, ("bad", 20)),
        ({"cost": "bad as good = 4", "find": "good"}, ("good", 80)),
        ({"balance": True}, ("bad", 28.2)),
    ],
)
def test_options_set_positive_class_and_cutoff(credit, options, expected):
    model = inducer.learn(credit, **options)
    assert get_cutoff(model) == expected
    assert model.predict_proba(credit)["bad"].mean() == pytest.approx(0.282, abs=0.01)


@pytest.mark.slow
@parametrize_seeds
@pytest.mark.parametrize(("budget", "fraction"), [("2%", 0.02), (0.1, 0.1)])
def test_budget_limits_flagged_rows_to_highest_risk(credit, budget, fraction, seed):
    model = inducer.parse(str(inducer.learn(credit, budget=budget, seed=seed)))
    flagged = credit.filter(model.predict(credit) == "bad")
    assert 0.7 * fraction < flagged.height / credit.height <= fraction
    assert (flagged["Status"] == "bad").mean() > 0.7


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("Job", {"find": "fixed"}, "find= requires two classes, but 'Job' has 4"),
        ("Job", {"budget": "2%"}, "budget= requires two classes"),
        ("Status", {"find": "Bad"}, "Did you mean 'bad'"),
        ("Status", {"budget": "120%"}, "budget="),
        ("Status", {"budget": "2%", "plain": True}, "plain="),
        ("Status", {"find": "bad", "learner": "c45"}, "find="),
        ("Amount", {}, "looks continuous.*nominal="),
    ],
)
def test_learn_rejects_invalid_binary_options(credit, target, options, message):
    with pytest.raises(inducer.InducerError, match=message):
        inducer.learn(credit, target, **options)


def test_keep_rule_stays_first_without_probability(credit, write_temp_file):
    policy = write_temp_file("keep cap: if Amount > 2000 then Status = bad", "policy.rules")
    model = inducer.learn(credit, keep=policy, max_rules=4, budget="10%")
    assert format_model_logic(model)[0] == "if Amount > 2000 then Status = bad"
    assert (model.rule_count, get_rule_probabilities(model)) == (
        4,
        sorted(get_rule_probabilities(model), reverse=True),
    )
    assert (model.predict(credit) == "bad").mean() <= 0.1


@parametrize_seeds
def test_learn_uses_plain_rules_for_separable_or_multiclass_target(credit, seed):
    table = make_graded_risk_dataset(2000, seed)[0].with_columns(
        y=pl.col("late") & (pl.col("x") <= 30)
    )
    model = inducer.learn(table)
    assert (model.condition_count, inducer.evaluate(model, table).accuracy) == (2, 1)
    assert "chance" not in str(model) + str(inducer.learn(credit.head(500), "Job", seed=seed))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("class_priors", "options"),
    [
        ([0.5, 0.5], {}),
        ([0.5, 0.5], {"plain": True}),
        ([0.05, 0.95], {"balance": True}),
        ([0.05, 0.95], {"cost": "a as b = 30"}),
        ([0.05, 0.95], {"budget": "5%"}),
        ([0.1, 0.3, 0.6], {"balance": True}),
    ],
    ids=str,
)
def test_learn_on_noise_rarely_produces_rules(caplog, class_priors, options):
    """The significance test against the baseline has a false positive rate of about 1 in 25."""
    tables = (
        make_noise_dataset(row_count, class_priors, [row_count, seed])
        for row_count in (200, 1500)
        for seed in range(8)
    )
    assert sum(inducer.learn(table, **options).rule_count > 0 for table in tables) <= 3
    assert "no attribute predicts the class" in caplog.text


@parametrize_seeds
@pytest.mark.parametrize("plain", [False, True])
def test_learn_ignores_high_cardinality_group_column(plain, seed):
    rng = np.random.default_rng(seed)
    ticket = rng.integers(0, 900, 900)
    is_woman = rng.random(900) < 0.35
    # Rows with the same ticket (a family) have correlated labels.
    survived = rng.random(900)[ticket] < np.where(is_woman, 0.75, 0.2)
    table = pl.DataFrame(
        {"ticket": [f"T{number}" for number in ticket], "woman": is_woman, "y": survived}
    )
    model = inducer.learn(table, plain=plain, seed=seed)
    assert list(model.inputs) == ["woman"]


@parametrize_seeds
@pytest.mark.parametrize("plain", [False, True])
def test_rule_requires_three_rows_of_its_class_regardless_of_cost(plain, seed):
    model = inducer.learn(
        make_graded_risk_dataset(8000, seed)[0], cost="left as stayed = 30", plain=plain
    )
    assert min(dict(rule.class_counts)[rule.value] for rule in model.rules[:-1]) >= 3


@parametrize_seeds
def test_learn_adds_no_predicate_that_only_trims_distribution_tail(seed):
    table = make_graded_risk_dataset(3000, seed)[0]
    model = inducer.learn(table, balance=True, seed=seed)
    for predicate in (
        predicate for rule in model.rules for predicate in iter_predicates(rule.condition)
    ):
        if predicate.name != "late":  # Numeric columns are uniform on [0, 100].
            coverage_percentage = (
                float(predicate.value)
                if predicate.operator == "<="
                else 100 - float(predicate.value)
            )
            assert coverage_percentage < 96


@pytest.mark.parametrize("options", [{}, {"plain": True}, {"learner": "c45"}], ids=str)
def test_prune_preserves_balanced_accuracy_of_balanced_model(options):
    table = make_graded_risk_dataset(4000, 0)[0]
    model = inducer.parse(str(inducer.learn(table, balance=True, **options)))
    before = inducer.evaluate(model, table)
    after = inducer.evaluate(inducer.prune(model, table).model, table)
    assert after.balanced_accuracy >= before.balanced_accuracy - 0.002 > 0.7


@parametrize_seeds
def test_learn_large_table_finds_each_small_minority_subgroup(seed):
    rng = np.random.default_rng(seed)
    x = rng.random((8, 400_000)).round(2)
    subgroup_masks = [(x[0] > 0.94) & (x[1] > 0.95) & (x[2] < 0.5), (x[3] < 0.03) & (x[4] > 0.9)]
    subgroup_masks.append((x[5] > 0.96) & (x[6] < 0.1) & (x[7] > 0.5))
    true_probabilities = np.select(subgroup_masks, [0.6, 0.3, 0.15], 0.001)
    table = pl.DataFrame(dict(zip("abcdefgh", x, strict=True)))
    model = inducer.learn(
        table.with_columns(y=rng.random(len(true_probabilities)) < true_probabilities), seed=seed
    )
    predicted = model.predict_proba(table)["true"].to_numpy()
    assert all((predicted[mask] > 0.05).mean() > 0.6 for mask in subgroup_masks)
