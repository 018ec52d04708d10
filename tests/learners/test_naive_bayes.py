"""Tests of the naive Bayes learner."""

import re

import numpy as np
import polars as pl
import pytest
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from support.paths import EXAMPLES_DIRECTORY

import inducer

TENIS = EXAMPLES_DIRECTORY / "tenis.csv"
QUERY = {"Cielo": "Soleado", "Temperatura": "Suave", "Humedad": "Alta", "Viento": "Fuerte"}


def learn_bayes(table, **options):
    return inducer.learn(table, learner="bayes", **options)


@pytest.mark.parametrize(
    ("options", "products", "confidence"),
    [({"smoothing": 0}, "0.007055 0.041143", 0.8536), ({}, "0.008855 0.027332", 0.7553)],
)
def test_bayes_matches_textbook_query(options, products, confidence):
    answer = learn_bayes(TENIS, **options).ask(QUERY)
    assert (answer.value, round(answer.confidence, 4)) == ("-", confidence)
    assert f"product {products}" in " ".join(answer.explanation.split())
    assert all(f"{name} = {value}" in answer.explanation for name, value in QUERY.items())


def test_bayes_m_estimate_matches_formula():
    positive_score = 9 * (2 + 6 / 3) / (9 + 6)
    negative_score = 5 * (3 + 6 / 3) / (5 + 6)
    answer = learn_bayes(TENIS, m_estimate=6).ask({"Cielo": "Soleado"})
    assert answer.shares["-"] == pytest.approx(negative_score / (positive_score + negative_score))


@pytest.mark.parametrize("smoothing", [0.5, 1, 3])
def test_bayes_categorical_columns_match_sklearn(smoothing):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 4, (300, 5))
    y = rng.integers(0, 3, 300)
    weights = rng.random(300)
    table = pl.DataFrame(x).with_columns(w=weights, y=y)
    model = learn_bayes(table, nominal=table.columns[:5], smoothing=smoothing, weight="w")
    reference = CategoricalNB(alpha=smoothing).fit(x, y, weights / weights.mean())
    assert model.predict_proba(table).to_numpy() == pytest.approx(reference.predict_proba(x))


def test_bayes_numeric_columns_match_sklearn():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, 300)
    x = rng.normal(y[:, None], 1 + y[:, None], (300, 4)) * [1, 1e-6, 1e6, 3] + [1e6, 0, 0, 0]
    probabilities = learn_bayes(pl.DataFrame(x).with_columns(y=y)).predict_proba(pl.DataFrame(x))
    assert probabilities.to_numpy() == pytest.approx(
        GaussianNB(var_smoothing=0).fit(x, y).predict_proba(x)
    )


def test_bayes_models_dominant_numeric_value_as_point_mass():
    debt = [0] * 29 + [50] + [0] * 10 + list(range(40, 60))
    table = pl.DataFrame({"debt": debt, "y": ["good"] * 30 + ["bad"] * 30})
    assert learn_bayes(table).ask({"debt": 0}).confidence == pytest.approx(30 / (30 + 11))
    assert "debt = 0" not in str(learn_bayes(table, smoothing=0))


def test_bayes_skips_unknown_category_and_warns(caplog):
    model = learn_bayes(TENIS)
    assert (
        model.ask({**QUERY, "Cielo": "Nieve"}).shares == model.ask({**QUERY, "Cielo": None}).shares
    )
    assert "'Nieve' was never seen" in caplog.text


def test_bayes_falls_back_to_priors_when_all_products_are_zero(write_temp_csv):
    answer = learn_bayes(write_temp_csv("a,b,y / p,u,x / q,v,z / q,v,z"), smoothing=0).ask(
        {"a": "p", "b": "v"}
    )
    assert answer.shares == pytest.approx({"x": 1 / 3, "z": 2 / 3})
    assert "every product is 0" in answer.explanation


def test_bayes_thousand_features_do_not_underflow():
    x = np.random.default_rng(0).normal(size=(20, 1000)) * 100 + np.arange(20)[:, None] % 2 * 50
    table = pl.DataFrame(x).with_columns(y=np.arange(20) % 2)
    answer = learn_bayes(table).ask(table.row(1, named=True))
    assert (answer.value, answer.confidence) == (1, pytest.approx(1))
    assert re.search(r"product +\S+e-2\d{3} ", answer.explanation)


def test_bayes_costs_change_prediction_but_not_probabilities():
    answer = learn_bayes(TENIS, cost="+ as - = 4").ask(QUERY)
    assert (answer.value, round(answer.shares["-"], 4)) == ("+", 0.7553)


def test_bayes_auto_smoothing_preserves_rare_class(write_temp_csv):
    rows = ["p,rare"] * 2 + [f"{value},common" for value in "qrstuv"] * 10
    model = learn_bayes(write_temp_csv(" / ".join(["a,y", *rows])), smoothing="auto", steps=True)
    assert model.smoothing.strength < 1
    assert model.ask({"a": "p"}).value == "rare"
    assert "100.0%  <- best" in model.steps


def test_bayes_large_table_is_independent_of_row_order():
    table = pl.DataFrame({"x": [0, 10, 0, 20, 0, 30, 0, 0] * 500, "y": list("ab") * 2000})
    assert str(learn_bayes(table)) == str(learn_bayes(table[1:].vstack(table[:1])))
    assert "x = 0" in str(learn_bayes(table))
