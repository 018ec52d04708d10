"""Tests for reading ARFF, delimited and JSON Lines files and data frames."""

import datetime

import polars as pl
import pytest
from support.table_files import SAMPLE_ARFF

import inducer


def test_read_table_parses_arff_values_and_types(write_temp_file):
    table = inducer.read_table(write_temp_file(SAMPLE_ARFF, "t.arff"))
    assert table.columns == ["año fiscal", "job", "note", "day", "y"]
    assert table.rows() == [
        (1, "part time", "50%", datetime.date(2024, 1, 31), "1"),
        (None, "a,b", "007", None, "0"),
        (3, "it's", "x", None, "1"),
    ]
    assert table["y"].dtype == pl.Enum(["1", "0"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("?,0", "?,0,0", "line 11: 6 values for 5"),
        ('?,"a,b"', "?,fixd", "line 11: 'fixd' in column 'job' .* 'fixed'"),
        ('?,"a,b"', 'x,"a,b"', "line 11: 'x' in column 'año fiscal' is not a number"),
        ("note string", "note relational", "line 5: cannot read the attribute type"),
        ("@data", "", "line 10: expected"),
    ],
)
def test_read_table_rejects_invalid_arff_with_line_number(write_temp_file, old, new, message):
    with pytest.raises(inducer.InducerError, match=message):
        inducer.read_table(write_temp_file(SAMPLE_ARFF.replace(old, new), "t.arff"))


@pytest.mark.parametrize("separator", [",", "\t"])
def test_read_table_infers_dtypes_of_delimited_file(write_temp_file, separator):
    text = "n,x,flag,day,code,word\n1,0.5,TRUE,2024-01-31,01,a\n2,1e3,false,,2,b\n"
    path = write_temp_file(text.replace(",", separator))
    expected_dtypes = [pl.Int64, pl.Float64, pl.Boolean, pl.Date, pl.String, pl.String]
    assert inducer.read_table(path).dtypes == expected_dtypes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the table is empty"),
        ("a,y\n", "no rows"),
        ("a,a,y\n1,2,3\n", "two columns are named 'a'"),
        ('a,y\n"x\ny",1\n2,3,4\n5,6\n', "line 4: 3 cells, but the header has 2"),
        ('a,y\n1,2\n"3,4\n5,6\n', "line 3: a cell opens with a quote"),
        ("a,y\n1,\n2,?\n", "no row has a value in column 'y'"),
    ],
)
def test_learn_rejects_invalid_table_with_file_name(write_temp_file, text, message):
    with pytest.raises(inducer.InducerError, match=f"table.csv.*{message}"):
        inducer.learn(write_temp_file(text))


def test_read_table_keeps_spaces_after_quote_in_multiline_cell(write_temp_file):
    table = inducer.read_table(write_temp_file('a,b\n"one\nsay ""hi"" , ok",1\n"two" ,2\n'))
    assert table["a"].to_list() == ['one\nsay "hi" , ok', "two"]


def test_read_table_keeps_nested_json_numbers_unquoted(write_temp_file):
    table = inducer.read_table(
        write_temp_file('{"tags": [1, 2.50, "3", {"a": null}]}\n', "t.jsonl")
    )
    assert table["tags"][0] == '[1, 2.50, "3", {"a": null}]'


def test_read_table_preserves_integers_above_float_precision():
    ids = [2**53, 2**53 + 1]
    assert inducer.read_table(pl.DataFrame({"id": ids}))["id"].to_list() == ids


def test_read_table_does_not_detect_totals_row_from_empty_column(write_temp_csv):
    assert inducer.read_table(write_temp_csv("op,n,note / add,1, / mul,5, / sum,3,")).height == 3


def test_read_table_suggests_name_for_misspelled_option(write_temp_csv):
    with pytest.raises(inducer.InducerError, match="separator"):
        inducer.read_table(write_temp_csv("a / 1"), seperator=";")
