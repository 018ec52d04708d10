"""Tests that a row of weight n is equivalent to n repeated rows."""

import numpy as np
import polars as pl
import pytest
from support.models import format_model_body, format_model_logic
from support.paths import EXAMPLES_DIRECTORY

import inducer

FREQUENCY_TABLE = "f,y,n / u,no,100 / u,yes,900 / v,no,800 / v,yes,200"


def make_weighted_and_repeated_tables(seed):
    table = inducer.read_table(EXAMPLES_DIRECTORY / "credit.csv").sample(300, seed=seed)
    weights = np.random.default_rng(seed).integers(0, 4, table.height)
    return table.with_columns(n=weights), table[np.repeat(np.arange(table.height), weights)]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"plain": True},
        {"balance": True},
        {"learner": "c45"},
        {"learner": "id3"},
        {"learner": "id3", "prune": "reduced-error"},
        {"learner": "1r"},
        {"learner": "bayes"},
        {"learner": "knn", "k": 5},
    ],
    ids=str,
)
def test_learn_integer_weights_equal_repeated_rows(options, seed):
    weighted, repeated = make_weighted_and_repeated_tables(seed)
    actual = inducer.learn(weighted, "Status", weight="n", **options)
    expected = inducer.learn(repeated, "Status", **options)
    assert np.allclose(actual.predict_proba(weighted), expected.predict_proba(weighted))
    if isinstance(actual, inducer.RuleModel):
        assert format_model_body(actual) == format_model_body(expected)


@pytest.mark.parametrize("seed", range(3))
def test_evaluate_prune_and_recount_treat_weights_as_repeated_rows(seed):
    weighted, repeated = make_weighted_and_repeated_tables(seed)
    model = inducer.learn(make_weighted_and_repeated_tables(seed + 10)[1], "Status", learner="c45")
    assert inducer.evaluate(model, weighted, weight="n") == inducer.evaluate(model, repeated)
    assert str(model.recount(weighted, weight="n")) == str(model.recount(repeated))
    actual = inducer.prune(model, weighted, weight="n")
    expected = inducer.prune(model, repeated)
    assert actual.to_dict() == expected.to_dict()


@pytest.mark.parametrize("learner", ["rules", "c45", "id3", "1r", "bayes"])
def test_learn_frequency_table_gives_weighted_confidences(write_temp_csv, learner):
    table = write_temp_csv(FREQUENCY_TABLE)
    model = inducer.learn(table, "y", weight="n", learner=learner)
    confidences = [model.ask({"f": value}).confidence for value in "uv"]
    assert confidences == pytest.approx([0.9, 0.8], abs=0.005)
    assert inducer.evaluate(model, table, weight="n").accuracy == 0.85
    if learner != "bayes":
        assert inducer.prune(model, table, weight="n").after.accuracy == 0.85


def test_compare_distributes_frequency_table_cases_across_folds(run_cli, write_temp_csv):
    result = run_cli(
        "compare", write_temp_csv(FREQUENCY_TABLE), "--target=y", "--weight=n", "--learners=c45"
    )
    assert "of 2,000 rows" in result.stdout
    assert "85.0%" in result.stdout


def test_c45_splits_two_rows_with_large_weights(write_temp_csv):
    model = inducer.learn(
        write_temp_csv("f,y,n / u,yes,900 / v,no,800"), "y", weight="n", learner="c45"
    )
    assert "if f = v then y = no" in format_model_logic(model)


def test_fractional_weights_round_trip_in_counts(write_temp_csv):
    table = write_temp_csv("f,y,n / u,yes,2.5 / u,no,1.25 / v,no,4")
    model = inducer.parse(str(inducer.learn(table, "y", weight="n", learner="id3")))
    assert dict(model.rules[0].class_counts) == {"no": 1.25, "yes": 2.5}


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("-1", "line 3.*is not a valid weight"),
        ("", "is not a valid weight"),
        ("1e15", "common factor"),
    ],
)
def test_learn_rejects_invalid_weight(write_temp_csv, cell, message):
    with pytest.raises(inducer.InducerError, match=message):
        inducer.learn(write_temp_csv(f"f,y,n / u,yes,1 / v,no,{cell}"), "y", weight="n")


def test_weight_column_is_never_used_as_target(write_temp_csv):
    assert inducer.learn(write_temp_csv(FREQUENCY_TABLE), weight="n").target == "y"
    with pytest.raises(inducer.InducerError, match="both the target and the weight"):
        inducer.learn(write_temp_csv(FREQUENCY_TABLE), "n", weight="n")


def make_noise_survey(seed, decimals):
    rng = np.random.default_rng(seed)
    answers = pl.DataFrame(rng.choice(["a", "b"], (400, 10)).tolist(), orient="row")
    weights = rng.uniform(100, 300, 400).round(decimals)
    return answers.with_columns(y=rng.choice(["p", "q"], 400), n=weights)


@pytest.mark.parametrize("decimals", [0, 1])
def test_holdout_excludes_copies_of_weighted_training_rows(decimals):
    for seed in range(3):
        model = inducer.learn(
            make_noise_survey(seed, decimals), weight="n", learner="c45", holdout=0.5
        )
        assert model.holdout.accuracy < 0.65


@pytest.mark.parametrize("decimals", [0, 1])
@pytest.mark.parametrize("base_weight", [1, 3])
def test_survey_weights_on_noise_rarely_produce_rules(decimals, base_weight):
    tables = [make_noise_survey(seed, decimals) for seed in range(8)]
    if base_weight > 1:
        tables = [table.with_columns(n=base_weight + decimals / 2) for table in tables]
    models = [inducer.learn(table, weight="n") for table in tables]
    assert sum(model.rule_count > 0 for model in models) <= 2
