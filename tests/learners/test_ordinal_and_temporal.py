"""Tests of learning from ordered attributes and from the hour and weekday of a datetime."""

import re

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from support.models import format_model_body, format_model_logic
from support.seeds import parametrize_seeds

import inducer
from inducer.learners.in_engine import table_statistics

GRADES = [*"GFEDCBA"]
RULE_LEARNERS = ["rules", "c45", "id3", "1r"]


def make_grade_table(seed):
    ranks = np.random.default_rng(seed).integers(0, 7, 300)
    return pl.DataFrame({"Grade": np.array(GRADES)[ranks], "y": np.where(ranks < 3, "bad", "good")})


def make_payment_table(seed, is_fraud):
    seconds = np.random.default_rng(seed).integers(0, 400 * 86_400, 3000)
    frame = pl.DataFrame(
        {"Paid": (np.datetime64("2023-01-01") + seconds.astype("m8[s]")).astype("M8[us]")}
    )
    return frame.with_columns(y=is_fraud(pl.col("Paid").dt))


@parametrize_seeds
@pytest.mark.parametrize("learner", RULE_LEARNERS)
def test_ordered_attribute_is_split_at_single_threshold(seed, learner):
    table = make_grade_table(seed)
    model = inducer.learn(table, learner=learner, ordered="Grade=G,F,E,D,C,B,A")
    assert "attribute Grade: ordered {G, F, E, D, C, B, A}" in str(model)
    assert format_model_logic(model)[0].startswith(("if Grade <= E then", "if Grade >= D then"))
    reloaded = inducer.parse(str(model))
    assert not reloaded._had_stale_counts
    assert reloaded.predict(table).equals(table["y"])


def test_order_is_read_from_pandas_or_keep_file(write_temp_file):
    table = make_grade_table(0)
    expected = format_model_body(inducer.learn(table, ordered="Grade=G, F, E, D, C, B, A"))
    frame = table.to_pandas().astype({"Grade": pd.CategoricalDtype(GRADES, ordered=True)})
    assert format_model_body(inducer.learn(frame)) == expected
    assert "ordered" not in str(inducer.learn(frame, nominal="Grade"))
    keep_path = write_temp_file("attribute Grade: ordered {G, F, E, D, C, B, A}", "keep.rules")
    assert format_model_body(inducer.learn(table, keep=keep_path)) == expected
    source_model = inducer.learn(table, learner="bayes")
    assert "ordered" in str(inducer.learn(table, mimic=source_model, ordered="Grade=G,F,E,D,C,B,A"))


@pytest.mark.parametrize(
    ("order", "message"),
    [("Grade=G,F", "not in its order"), ("Grade=G,G", "each once"), ("Grad=G,F", "'Grade'")],
)
def test_learn_rejects_invalid_order(order, message):
    with pytest.raises(inducer.InducerError, match=message):
        inducer.learn(make_grade_table(0), ordered=order)


@parametrize_seeds
@pytest.mark.parametrize("learner", RULE_LEARNERS)
def test_learn_expresses_time_of_day_pattern_with_hour(seed, learner, tmp_path):
    table = make_payment_table(seed, lambda timestamp: timestamp.hour() < 5)
    path = tmp_path / "t.csv"
    table.write_csv(path)
    model = inducer.learn(path, learner=learner)
    assert format_model_logic(model)[0].startswith(
        ("if hour(Paid) <= 4 then", "if hour(Paid) > 4 then")
    )
    assert inducer.evaluate(inducer.parse(str(model)), table).accuracy == 1


def test_learn_finds_weekday_and_datetime_threshold():
    table = make_payment_table(
        0, lambda timestamp: (timestamp.weekday() > 5) & (timestamp.year() > 2023)
    )
    condition = format_model_logic(inducer.learn(table))[0]
    assert "weekday(Paid) > 5" in condition
    assert re.search(r"Paid > 2024-01-0\dT00:00", condition)


def test_date_declaration_discards_time_of_day(write_temp_file):
    table = make_payment_table(0, lambda timestamp: timestamp.hour() < 5)
    assert "hour" not in str(
        inducer.learn(table, keep=write_temp_file("attribute Paid: date", "keep.rules"))
    )


def test_keep_rules_and_lets_accept_expressions(write_temp_file):
    table = make_payment_table(0, lambda timestamp: timestamp.hour() < 5).with_columns(
        Due=pl.date(2023, 6, 1)
    )
    keep_path = write_temp_file(
        "keep if Paid > Due + 30 and month(Paid) = 12 then y = false", "keep.rules"
    )
    model = inducer.learn(table, "y", keep=keep_path, let="late = Paid - Due")
    assert (
        inducer.parse(str(model)).ask({"Paid": "2023-12-01 03:00", "Due": "2023-01-01"}).value
        is False
    )
    assert inducer.evaluate(model, table).accuracy > 0.97


@pytest.mark.parametrize("learner", [*RULE_LEARNERS, "bayes"])
def test_engine_learns_ordered_and_datetime_attributes(learner, monkeypatch):
    monkeypatch.setattr(table_statistics, "SAMPLE_ROW_COUNT", 200)
    cases = [
        (make_grade_table(0), {"ordered": "Grade=G,F,E,D,C,B,A"}),
        (make_payment_table(0, lambda timestamp: timestamp.month() > 9), {}),
    ]
    if learner != "bayes":
        cases.append((make_payment_table(0, lambda timestamp: timestamp.hour() < 5), {}))
    for table, options in cases:
        model = inducer.learn(duckdb.from_arrow(table.to_arrow()), learner=learner, **options)
        assert inducer.evaluate(model, table).accuracy > (0.7 if learner == "bayes" else 0.98)


@pytest.mark.parametrize("learner", ["bayes", "knn", "kmeans"])
def test_non_rule_models_treat_datetime_as_numeric(learner, tmp_path):
    table = make_payment_table(0, lambda timestamp: timestamp.year() > 2023)
    options = {"k": 9} if learner in ("knn", "kmeans") else {}
    model = inducer.learn(table, "y", learner=learner, let="day = weekday(Paid)", **options)
    path = tmp_path / "m.model"
    model.save(path)
    assert inducer.load(path).predict(table).equals(model.predict(table))
    assert model.ask({"Paid": "2023-05-01 10:30"}).explanation.startswith("y = false")
