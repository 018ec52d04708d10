"""Tests that rules and predictions are identical across table formats and execution backends."""

import datetime

import duckdb
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.export_cases import run_duckdb_query, run_python_export, run_sqlite_query
from support.models import format_model_body

import inducer

CELL_STRATEGIES = {
    "number": st.sampled_from([0.1, 0.3, 3e-10, 1234.5678, -2.0, 0.1234567891234, 1e6, -999.0]),
    "whole": st.integers(-3, 3),
    "word": st.sampled_from(["None", "NA", "null", "São Paulo", "it's", "a,b", "-", "x"]),
    "code": st.sampled_from(["007", "042", "0310"]),
    "day": st.dates(datetime.date(1950, 1, 1), datetime.date(2040, 1, 1)),
    "truth": st.booleans(),
}


@st.composite
def tables(draw):
    row_count = draw(st.integers(4, 12))
    column_names = draw(st.sets(st.sampled_from([*CELL_STRATEGIES]), min_size=1))
    columns = {}
    for name in sorted(column_names):
        first_cell = draw(CELL_STRATEGIES[name])
        nullable_cells = [draw(CELL_STRATEGIES[name] | st.none()) for _ in range(row_count - 1)]
        columns[name] = [first_cell, *nullable_cells]
    labels = [draw(st.sampled_from("pq")) for _ in range(row_count)]
    return pl.DataFrame({**columns, "y": labels})


@pytest.mark.slow
@settings(max_examples=40)
@given(tables(), st.sampled_from([None, "-999"]))
def test_rules_and_predictions_match_across_formats_and_backends(
    tmp_path_factory, frame, null_value
):
    csv_path, workbook_path, parquet_path = (
        tmp_path_factory.mktemp("t") / f"t.{extension}" for extension in ("csv", "xlsx", "parquet")
    )
    frame.write_csv(csv_path)
    frame.write_excel(workbook_path)
    frame.write_parquet(parquet_path)
    options = {"learner": "id3", "include": "all", "missing": null_value}
    rule_text = format_model_body(inducer.learn(frame, **options))
    model = inducer.parse(rule_text)
    expected = model.predict(frame).to_list()

    pandas_frames = [frame.to_pandas(), frame.to_pandas().convert_dtypes()]
    for table in (csv_path, workbook_path, parquet_path, *pandas_frames):
        assert format_model_body(inducer.learn(table, **options)) == rule_text
        assert model.predict(table).to_list() == expected
    for relation in (
        model.predict(csv_path, engine="duckdb"),
        model.predict(duckdb.read_parquet(str(parquet_path))),
    ):
        assert relation.pl()["predicted_y"].to_list() == expected
    assert [model.ask(row).value for row in frame.drop("y").to_dicts()] == expected
    assert run_python_export(model, frame) == expected
    for dialect, run_query in (("duckdb", run_duckdb_query), ("sqlite", run_sqlite_query)):
        query = inducer.export(model, "sql", dialect=dialect, table="t")
        assert run_query(query, frame) == expected
        expression = inducer.export(model, "sql", dialect=dialect)
        assert run_query(f"SELECT {expression} FROM t", frame) == expected
