"""Tests against the textbook examples used in the courses."""

import re

import polars as pl
import pytest
from support.models import format_model_logic
from support.paths import EXAMPLES_DIRECTORY

import inducer


def learn_id3(source, **options):
    table = EXAMPLES_DIRECTORY / f"{source}.csv" if isinstance(source, str) else source
    return inducer.learn(table, learner="id3", steps=True, **options)


def parse_node_metrics(model, path):
    """Return the entropy and the gain per attribute that the trace shows for the node at `path`."""
    block = next(section for section in model.steps.split("\n\n") if section.startswith(f"{path}:"))
    gains = re.findall(r"^  (\w+) .*\d\.\d{4} +(\d\.\d{4})", block, re.MULTILINE)
    return float(re.search(r"entropy (\S+)", block)[1]), {name: float(gain) for name, gain in gains}


def test_id3_tenis_gains_match_textbook():
    model = learn_id3("tenis")
    root_gains = {"Cielo": 0.2467, "Humedad": 0.1518, "Viento": 0.0481, "Temperatura": 0.0292}
    assert parse_node_metrics(model, "All rows") == (0.9403, root_gains)
    sunny_gains = {"Humedad": 0.9710, "Temperatura": 0.5710, "Viento": 0.0200}
    assert parse_node_metrics(model, "Cielo = Soleado") == (0.9710, sunny_gains)
    assert parse_node_metrics(model, "Cielo = Lluvia")[1] == {
        "Viento": 0.971,
        "Humedad": 0.02,
        "Temperatura": 0.02,
    }


def test_id3_tenis_rules_match_textbook():
    assert format_model_logic(learn_id3("tenis")) == [
        "if Cielo = Lluvia and Viento = Débil then JugarTenis = +",
        "if Cielo = Lluvia and Viento = Fuerte then JugarTenis = -",
        "if Cielo = Nublado then JugarTenis = +",
        "if Cielo = Soleado and Humedad = Alta then JugarTenis = -",
        "if Cielo = Soleado and Humedad = Normal then JugarTenis = +",
        "otherwise JugarTenis = +",
    ]


def parse_one_rule_errors(model):
    return {
        name: int(error_count)
        for name, error_count in re.findall(r"^(\w+) .* \d+/\d+ +(\d+)/\d+", model.steps, re.M)
    }


def test_one_rule_tenis_tie_selects_earlier_column():
    model = inducer.learn(EXAMPLES_DIRECTORY / "tenis.csv", learner="1r", steps=True)
    assert parse_one_rule_errors(model) == {"Cielo": 4, "Temperatura": 5, "Humedad": 4, "Viento": 5}
    assert re.search(r"^Humedad .*tie", model.steps, re.MULTILINE)
    assert list(model.inputs) == ["Cielo"]


def test_id3_objetos_matches_textbook():
    model = learn_id3("objetos")
    assert parse_node_metrics(model, "All rows")[1] == {
        "Color": 0.5409,
        "Tamaño": 0.4591,
        "Forma": 0,
    }
    assert parse_node_metrics(model, "Color = Rojo") == (
        0.9183,
        {"Tamaño": 0.9183, "Forma": 0.2516},
    )
    assert model.tree.leaf_count == 4


def test_id3_objetos_noisy_row_changes_root_split():
    table = inducer.read_table(EXAMPLES_DIRECTORY / "objetos.csv")
    noisy_row = pl.DataFrame([("Azul", "Redondo", "Pequeño", "-")], table.columns, orient="row")
    model = learn_id3(table.vstack(noisy_row))
    gains = parse_node_metrics(model, "All rows")[1]
    assert (gains["Tamaño"], gains["Color"]) == (0.5216, 0.3060)
    assert model.tree.root.children[0].value_set.name == "Tamaño"


def test_id3_clientes_matches_textbook():
    model = learn_id3("clientes", nominal="all")
    assert parse_node_metrics(model, "All rows")[1] == {
        "A3": 0.4591,
        "A1": 0.3333,
        "A2": 0.2075,
        "A4": 0.1909,
    }
    assert parse_node_metrics(model, "A3 = 1")[1]["A1"] == 0.8113
    assert model.tree.leaf_count == 5


def test_one_rule_clientes_matches_textbook():
    model = inducer.learn(
        EXAMPLES_DIRECTORY / "clientes.csv", learner="1r", nominal="all", steps=True
    )
    assert parse_one_rule_errors(model) == {"A1": 2, "A2": 2, "A3": 1, "A4": 2}
    assert list(model.inputs) == ["A3"]


def test_id3_diagonal_matches_textbook():
    model = learn_id3("diagonal", nominal="A1,A2")
    assert parse_node_metrics(model, "All rows")[1] == {"A2": 0.4755, "A1": 0.1536}
    assert model.tree.leaf_count == 14


def test_id3_diagonal_splits_on_derived_attribute():
    nominal_model = learn_id3("diagonal", let="Dif = A1 - A2", nominal=["A1", "A2", "Dif"])
    assert {child.value_set.name for child in nominal_model.tree.root.children} == {"Dif"}
    assert nominal_model.tree.leaf_count == 8
    numeric_model = inducer.parse(str(learn_id3("diagonal", let="Dif = A1 - A2")))
    assert format_model_logic(numeric_model)[:2] == [
        "if Dif <= -1 then Clase = 1",
        "if Dif > -1 then Clase = 0",
    ]
    assert inducer.evaluate(numeric_model, EXAMPLES_DIRECTORY / "diagonal.csv").accuracy == 1


def test_id3_empty_branch_predicts_parent_majority(write_temp_csv):
    table = write_temp_csv(
        "a,b,y / p,u,yes / p,u,yes / p,v,no / q,w,no / q,u,no / q,u,no / q,u,no / q,v,no"
    )
    assert "if a = p and b = w then y = yes" in format_model_logic(learn_id3(table))


def test_id3_creates_majority_leaf_when_attributes_are_exhausted(write_temp_csv):
    model = learn_id3(write_temp_csv("a,y / p,yes / p,yes / p,no / q,no / q,no"))
    assert format_model_logic(model)[0] == "if a = p then y = yes"
    assert "the majority class; no candidate split remains" in model.steps


def test_id3_splits_on_zero_gain(write_temp_csv):
    table = write_temp_csv("a,b,y / p,p,no / p,q,yes / q,p,yes / q,q,no")
    model = learn_id3(table)
    assert inducer.evaluate(model, table).accuracy == 1
    assert "tie; the earlier column wins" in model.steps


@pytest.mark.parametrize(
    ("options", "leaf_count"),
    [({"max_depth": 1}, 3), ({"max_depth": 0}, 1), ({"min_rows": 3}, 3), ({"min_gain": 0.25}, 1)],
)
def test_id3_early_stopping_limits_leaf_count(options, leaf_count):
    assert learn_id3("tenis", **options).tree.leaf_count == leaf_count


def test_one_rule_discretization_matches_holte_weather_example():
    temperatures = [64, 65, 68, 69, 70, 71, 72, 72, 75, 75, 80, 81, 83, 85]
    table = pl.DataFrame({"t": temperatures, "y": list("ynyyynnyyynynn")})
    model = inducer.learn(table, learner="1r", min_rows=3)
    assert format_model_logic(model)[:2] == ["if t <= 78 then y = y", "if t > 78 then y = n"]


def test_pessimistic_error_estimate_matches_known_values():
    from inducer.learners.tree.pessimistic_pruning import estimate_pessimistic_errors

    estimates = [
        round(estimate_pessimistic_errors(row_count, error_count, 0.25, 0.6745), 3)
        for row_count, error_count in [(6, 0), (16, 1), (100, 10)]
    ]
    assert estimates == [1.238, 2.476, 12.750]
