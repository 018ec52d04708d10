"""Tests that the numeric fast path for large delimited files matches parsing cells as text."""

from unittest.mock import patch

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import inducer
from inducer.data.loading import open_table
from inducer.data.readers import delimited
from inducer.evaluation.predictions import append_prediction_columns

EDGE_CASE_CELLS = [
    "",
    " ",
    "007",
    " 07",
    '"07"',
    "1.234",
    "1,234",
    "1.5",
    "1,5",
    "5.",
    ".5",
    "NA",
    "nan",
]
EDGE_CASE_CELLS += [
    "inf",
    "1e3",
    "+4",
    "-0",
    "1234567890123456",
    "abc",
    "12 ",
    "Total",
    '"3"',
    "1_0",
    "0x1",
]
TYPICAL_CELL_PAIRS = [
    ["1", "20"],
    ["1.5", "20"],
    ["1,5", "20"],
    ["1.500", "2.250"],
    ["3.0", "4.0"],
    ["a", "b"],
]


def patch_fast_path_threshold(min_file_size):
    return patch.object(delimited, "_FAST_PATH_THRESHOLD_BYTES", min_file_size)


def read_results_or_error(path, options):
    """Return the schema, rows, predictions and row count of `path`, or the error message."""
    try:
        table = inducer.read_table(path, **options)
        model = inducer.parse("if x = 20 then c = a\notherwise c = b")
        predicted = append_prediction_columns(model, open_table(path))
        return table.schema, table.rows(), predicted.rows(), inducer.describe(path).row_count
    except inducer.InducerError as error:
        return str(error)


@pytest.mark.slow
@settings(max_examples=80)
@given(
    cell_pairs=st.lists(st.sampled_from(TYPICAL_CELL_PAIRS), min_size=3, max_size=3),
    overrides=st.lists(st.tuples(st.integers(0, 2), st.sampled_from(EDGE_CASE_CELLS)), max_size=2),
    separator=st.sampled_from(",;\t"),
    trailer=st.sampled_from(["", "\n", "\n\n1{0}2{0}b\n", "\n1{0}2\n"]),
    options=st.sampled_from([{}, {}, {"nominal": "x"}, {"decimal": ","}, {"decimal": "."}]),
)
def test_numeric_fast_path_matches_text_parsing(
    tmp_path_factory, cell_pairs, overrides, separator, trailer, options
):
    rows = [["x", "y", "z"]]
    rows += [[pair[row_index % 2] for pair in cell_pairs] for row_index in range(110)]
    for offset_from_end, (column_index, cell) in enumerate(overrides, 1):
        rows[-offset_from_end][column_index] = cell
    path = tmp_path_factory.mktemp("plain") / "t.csv"
    path.write_text("\n".join(map(separator.join, rows)) + trailer.format(separator))
    with patch_fast_path_threshold(0):
        fast_path_results = read_results_or_error(path, options)
    assert fast_path_results == read_results_or_error(path, options)


@pytest.mark.parametrize("text", ["x,y\n1.50,a\n\n2,b\n", "x;y\n1,50;a\n\n2;b\n"])
def test_numeric_fast_path_preserves_original_cell_text(write_temp_file, text):
    with patch_fast_path_threshold(0):
        table = open_table(write_temp_file(text, "t.csv"))
    assert table.raw_table.parsed_numbers["x"].equals(pl.Series([1.5, 2.0]))
    assert table.raw_table.columns["x"].to_list() == [text[4:8], "2"]
