"""Tests of the learners on small edge-case tables."""

import os
import subprocess
import sys

import pandas as pd
import polars as pl
import pytest
from support.models import format_model_body, format_model_logic
from support.paths import EXAMPLES_DIRECTORY

import inducer

parametrize_learners = pytest.mark.parametrize("learner", ["id3", "1r", "c45", "rules"])


def learn_and_reload(table, **options):
    return inducer.parse(str(inducer.learn(table, **options)))


@parametrize_learners
@pytest.mark.parametrize(
    "cell", ['"Paris, TX"', "and", "it's", "a#b", '5"', '"5"""', '"a\nb"', "missing"]
)
def test_learn_special_characters_in_values_round_trip(write_temp_csv, learner, cell):
    table = write_temp_csv(f"city,y / {cell},a / Rome,b", repeat_count=10)
    assert learn_and_reload(table, learner=learner).predict(table).to_list() == ["a", "b"] * 10


@pytest.mark.slow
@parametrize_learners
@pytest.mark.parametrize("name", ["paid=True", "if", "size (cm)", "^a.*$", "*", "2020"])
def test_learn_special_characters_in_column_names_round_trip(
    write_temp_csv, run_cli, learner, name
):
    table = write_temp_csv(f"{name},ab,y / 1,0,a / 2,0,b", repeat_count=10)
    assert run_cli("learn", table, "--learner", learner, "-o", "m.rules").exit_code == 0
    assert run_cli("ask", "m.rules", f"{name}=2").stdout.startswith("y = b")
    assert run_cli("predict", "m.rules", table).stdout.splitlines()[1].startswith("1,0,a,a,")
    assert inducer.load("m.rules").predict(inducer.read_table(table)).to_list() == ["a", "b"] * 10


@pytest.mark.parametrize("repeat_count", [1, 10_000])
def test_read_table_keeps_null_like_strings_in_categorical_column(write_temp_csv, repeat_count):
    table = write_temp_csv("region,y / NA,- / EU,b / None,c / NA,-", repeat_count)
    assert inducer.read_table(table).null_count().row(0) == (0, 0)
    assert learn_and_reload(table, learner="id3").ask({"region": "NA"}).value == "-"


def test_read_table_parses_null_values_in_numeric_column(write_temp_csv):
    table = inducer.read_table(write_temp_csv("kg,y / 61.5,a / ?,a / n/a,b / 95,b"))
    assert table["kg"].to_list() == [61.5, None, None, 95]


def test_learn_keeps_column_with_leading_nulls_and_excludes_empty_column(write_temp_file, caplog):
    table = write_temp_file("late,never,y\n" + ",,a\n" * 5000 + "1.5,,b\n2.5,,b\n")
    assert inducer.read_table(table)["late"].dtype == pl.Float64
    assert list(inducer.learn(table, learner="id3").inputs) == ["late"]
    assert "column 'never' is empty" in caplog.text


def test_learn_keeps_near_duplicate_categories_distinct(write_temp_csv, caplog):
    model = learn_and_reload(write_temp_csv("v,y / hid,a / hid,a / hId,b", 5), learner="id3")
    assert [model.ask({"v": value}).value for value in ("hid", "hId")] == ["a", "b"]
    assert "line 4: 'hId' in column 'v' looks like 'hid'" in caplog.text


@parametrize_learners
def test_learn_treats_numbers_with_leading_zeros_as_categories(write_temp_csv, learner):
    model = learn_and_reload(write_temp_csv("code,y / 007,a / 7,b", 10), learner=learner)
    assert model.predict(write_temp_csv("code / 7")).to_list() == ["b"]
    assert model.predict(write_temp_csv("code / 007")).to_list() == ["a"]


@parametrize_learners
@pytest.mark.parametrize(
    ("name", "template"), [("name", "p{}"), ("", "{}"), ("id", "{}"), ("Customer ID", "10{}")]
)
def test_learn_excludes_identifier_columns(write_temp_file, caplog, learner, name, template):
    rows = [
        f"{template.format(index)},{'uv'[index >= 11]},{'ab'[index >= 12]}"
        for index in range(1, 25)
    ]
    table = write_temp_file("\n".join([f"{name},useful,y", *rows]))
    assert list(inducer.learn(table, learner=learner).inputs) == ["useful"]
    assert "include=" in caplog.text
    name = name or "column_1"
    assert name in inducer.learn(table, learner="id3", include=name).inputs


def test_predict_result_is_independent_of_batch(write_temp_csv):
    model = learn_and_reload(
        write_temp_csv("sky,wind,y / sun,1,a / sun,02,b / rain,1,b / rain,02,b", 5), learner="id3"
    )
    assert model.predict(write_temp_csv("wind,sky / 1,sun / 02,sun / 1,rain")).to_list() == [
        "a",
        "b",
        "b",
    ]
    assert model.predict(write_temp_csv("wind,sky / 1,sun")).to_list() == ["a"]


@parametrize_learners
def test_predict_unknown_category_returns_class_and_warns(write_temp_csv, caplog, learner):
    model = learn_and_reload(write_temp_csv("fuel,y / gas,a / gas,a / oil,b", 10), learner=learner)
    assert (
        model.predict(write_temp_csv("fuel / coal")).to_list()
        == [model.ask({"fuel": "coal"}).value]
        != [None]
    )
    assert caplog.text.count("'coal'") == 2
    assert caplog.text.count("'coal' in column 'fuel' is not a known category") == 1
    assert caplog.text.count("fuel: 'coal' was never seen") == 1


@parametrize_learners
@pytest.mark.parametrize(
    ("rows", "threshold"),
    [
        ("16777216,a / 16777217,b", "16777216"),
        ("0.000001,a / 0.000002,a / 0.000003,b / 0.000004,b", "0.000002"),
        ("20.1,a / 20.2,a / 20.4,b / 20.5,b", "20.3"),
        ("0.1,a / 0.10000000000000002,b", "0.1"),
        ("-1e308,a / 1.7e308,b", "0"),
        ("2024-01-01,a / 2024-01-05,b", "2024-01-03"),
    ],
)
def test_learn_thresholds_are_short_and_separate_classes(write_temp_csv, learner, rows, threshold):
    table = write_temp_csv(f"x,y / {rows}", 10)
    model = learn_and_reload(table, learner=learner)
    assert model.rules[0].condition.value == threshold
    assert inducer.evaluate(model, table).accuracy == 1


def test_one_rule_splits_numeric_column():
    model = learn_and_reload(
        pl.DataFrame({"x": range(1, 21), "y": ["a"] * 8 + ["b"] * 12}), learner="1r"
    )
    assert format_model_logic(model)[:2] == ["if x <= 8 then y = a", "if x > 8 then y = b"]
    assert [model.ask({"x": x}).value for x in (-5, 8, 8.000001, 99)] == ["a", "a", "b", "b"]


@parametrize_learners
def test_learn_uses_missing_value_as_predictor(write_temp_csv, learner):
    table = write_temp_csv("x,y / 1,a / 2,a / ,b / ,b", 5)
    model = learn_and_reload(table, learner=learner)
    assert "if x is missing then y = b" in format_model_logic(model)
    assert "inf" not in str(model)
    assert inducer.evaluate(model, table).accuracy == 1


def test_learn_merges_predicates_on_same_attribute_into_range(write_temp_csv):
    model = learn_and_reload(
        write_temp_csv("x,y / 1,a / 1,a / 3,b / 3,b / 5,a / ,b", 3), learner="id3"
    )
    assert "if 2 < x <= 4 or x is missing then y = b" in format_model_logic(model)


@pytest.mark.slow
@parametrize_learners
def test_learn_duplicate_columns_output_is_independent_of_hash_seed(write_temp_csv, learner):
    table = write_temp_csv("a,b,y / p,p,u / q,q,v / r,r,w", 2)

    def run_learn_command(hash_seed):
        command = [sys.executable, "-m", "inducer", "learn", table, "--learner", learner]
        return subprocess.check_output(command, env={**os.environ, "PYTHONHASHSEED": hash_seed})

    text = run_learn_command("2")
    assert run_learn_command("1") == text
    assert b"if a " in text


@parametrize_learners
@pytest.mark.parametrize("text", ["x,y / 1,a / 2,a", "x,y / 1,a / 1,b", "x,y / 1,a", "y / a / b"])
def test_learn_without_signal_returns_default_rule_and_warns(write_temp_csv, caplog, learner, text):
    assert format_model_logic(learn_and_reload(write_temp_csv(text), learner=learner)) == [
        "otherwise y = a"
    ]
    assert "only 'otherwise' is left" in caplog.text


@pytest.mark.parametrize("learner", ["rules", "c45"])
def test_learn_warns_when_minority_class_is_never_predicted(caplog, learner):
    table = pl.DataFrame({"x": [0] * 100 + [1] * 100, "y": ["rare"] * 30 + ["usual"] * 170})
    inducer.learn(table, learner=learner)
    assert "cost=" in caplog.text


def test_learn_rejects_continuous_target_unless_nominal():
    table = pl.DataFrame({"x": [0, 1] * 75, "y": [index + 0.5 for index in range(150)]})
    with pytest.raises(inducer.InducerError, match="looks continuous") as error:
        inducer.learn(table)
    assert "1,000" not in str(error.value)
    assert len(inducer.learn(table, nominal="y", learner="1r").classes) == 150


def test_one_rule_selects_attribute_by_error_count(write_temp_csv):
    table = write_temp_csv("A,B,y / " + "p,u,yes / r,v,no / " * 4 + "q,v,yes / q,u,no")
    assert list(inducer.learn(table, learner="1r").inputs) == ["A"]


@parametrize_learners
def test_learn_excludes_unlabeled_rows(write_temp_csv, caplog, learner):
    table = write_temp_csv("x,y / p,a / q,b / q, / p,?", 5)
    assert inducer.evaluate(inducer.learn(table, learner=learner), table).rows == 10
    assert "line 4: no value for 'y'; 10 such rows excluded" in caplog.text


@pytest.mark.parametrize(
    "labels",
    [
        pl.Series([0, 1], dtype=pl.Int8),
        pl.Series([True, False]),
        pl.Series([0.5, 1.0]),
        pl.Series(["01", "1"]),
        pl.Series(["z", "a"], dtype=pl.Enum(["z", "a"])),
        pl.Series(["2024-01-01", "2025-01-01"]).str.to_date(),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_predict_preserves_target_dtype(labels):
    table = pl.DataFrame({"x": [1, 2], "y": labels})
    model = inducer.learn(table, learner="id3")
    assert model.predict(table).equals(table["y"], check_dtypes=True)
    assert inducer.parse(str(model)).predict(table).to_list() == labels.to_list()
    assert repr(model.ask({"x": 2}).value) == repr(labels[1])


def test_learn_gives_same_rules_for_path_polars_and_pandas():
    path = EXAMPLES_DIRECTORY / "credit.csv"
    tables = (path, inducer.read_table(path), pl.scan_csv(path), pd.read_csv(path))
    assert (
        len(
            {
                format_model_body(inducer.learn(table, learner="id3", max_depth=3))
                for table in tables
            }
        )
        == 1
    )


def test_read_table_converts_pandas_dtypes_and_nulls():
    frame = pd.DataFrame(
        {
            "category": pd.Categorical(["b", None], categories=["b", "a"]),
            "nullable": pd.array([1, None], dtype="Int64"),
            "mixed": [1, "x"],
            "single": pd.Series([0.1, float("nan")], dtype="float32"),
            "when": pd.to_datetime(["2024-01-31 10:00", None]),
            7: pd.array([True, None], dtype="boolean"),
        }
    )
    first_row, second_row = inducer.read_table(frame).rows()
    assert [*map(str, first_row)] == ["b", "1", "1", "0.1", "2024-01-31 10:00:00", "True"]
    assert second_row == (None, None, "x", None, None, None)
    model = inducer.parse(
        'if "when" is missing and nullable is missing then y = gap\nif single <= 0.1 then y = low'
    )
    assert [model.ask(dict(frame.iloc[index])).value for index in (0, 1)] == ["low", "gap"]


def test_learn_keeps_numerically_equal_class_labels_distinct(write_temp_csv):
    table = write_temp_csv("x,y / 1,1.1 / 2,1.10", 3)
    assert learn_and_reload(table).predict(table).to_list() == ["1.1", "1.10"] * 3


def test_pandas_intervals_named_index_and_series_query_are_supported():
    frame = pd.DataFrame(
        {"band": pd.cut([1, 9], [0, 5, 10]), "y": ["a", "b"]}, pd.Index([7, 8], name="n")
    )
    assert inducer.read_table(frame).row(0) == (7, "(0, 5]", "a")
    assert inducer.learn(frame, ignore="n", learner="id3").ask(frame.iloc[1]).value == "b"
