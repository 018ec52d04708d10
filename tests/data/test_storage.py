"""Tests that compact column storage does not change values or comparisons."""

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import inducer
from inducer.data.raw_column import CELL_SAMPLE_SIZE
from inducer.syntax.nodes import COMPARISON_OPERATORS

INTEGER_BOUNDARIES = [-(2**15), 2**15, 2**16, 0]
boundary_integers = st.builds(int.__add__, st.sampled_from(INTEGER_BOUNDARIES), st.integers(-2, 2))


@given(
    st.lists(boundary_integers, min_size=1, max_size=4),
    st.sampled_from([*COMPARISON_OPERATORS]),
    boundary_integers,
    st.sampled_from([0, 0.5, 1e30]),
)
def test_integer_comparison_matches_python_at_dtype_boundaries(cells, operator, integer, offset):
    table = pl.DataFrame({"x": cells})
    threshold = integer + offset
    for operand, scale in (("x", 1), ("x * 4", 4)):
        rule_text = (
            f"attribute x: number\nif {operand} {operator} {threshold} then y = a\notherwise y = b"
        )
        expected = [
            "a" if COMPARISON_OPERATORS[operator](cell * scale, threshold) else "b"
            for cell in cells
        ]
        assert inducer.parse(rule_text).predict(table).to_list() == expected


@pytest.mark.parametrize("category_count", [2, 127, 128, 129, 300])
def test_categories_first_seen_after_sample_are_preserved(category_count):
    values = ["m"] * CELL_SAMPLE_SIZE + [
        None,
        *(f"a{index}" for index in range(category_count - 1)),
        "m",
    ]
    table = pl.DataFrame({"x": values})
    assert inducer.read_table(table)["x"].to_list() == values
    model = inducer.parse("if x in {a0, m} then y = a\notherwise y = b")
    expected = ["a" if value in ("a0", "m") else "b" for value in values]
    assert model.predict(table).to_list() == expected
