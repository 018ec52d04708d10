"""A fast path for large delimited files, in which polars parses numeric columns directly.

This is several times faster than creating strings first. It is used only if the text carries no
further information: no code such as 007, no thousands separator, no ambiguous decimal separator.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from inducer.data.columns import BoolArray

ByteArray = NDArray[np.uint8]
_SCAN_CHUNK_BYTES = 1 << 18
_MIN_NUMERIC_CODE = 10**15  # a number of more than 15 digits is an identifier
_is_integer_text = re.compile(r"-?[0-9]+").fullmatch
_may_have_thousands_separator = re.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}").fullmatch


class CsvSchema(NamedTuple):
    """The column types and the decimal separator with which polars parses a delimited file."""

    dtypes: Sequence[type[pl.DataType]]
    decimal_separator: str = "."


def infer_csv_schema(
    sample_rows: Sequence[Sequence[str]], column_count: int, decimal_separators: Sequence[str]
) -> CsvSchema:
    """Infer from `sample_rows` which columns can be parsed directly as integers or floats.

    Polars accepts one decimal separator per file, so the one of `decimal_separators` that yields
    the most float columns is chosen.
    """
    columns = [
        [row[index] for row in sample_rows if len(row) == column_count and row[index]]
        for index in range(column_count)
    ]
    schemas = (
        CsvSchema([_infer_column_dtype(cells, separator) for cells in columns], separator)
        for separator in decimal_separators
    )
    return max(
        schemas,
        key=lambda schema: schema.dtypes.count(pl.Float64),
        default=make_string_schema(column_count),
    )


def make_string_schema(column_count: int) -> CsvSchema:
    """Return a schema that parses all `column_count` columns as strings."""
    return CsvSchema([pl.String] * column_count)


def _infer_column_dtype(cells: Sequence[str], decimal_separator: str) -> type[pl.DataType]:
    """Return Int64 or Float64 if `cells` are unambiguous plain numbers, or else String."""
    non_integers = [cell for cell in cells if not _is_integer_text(cell)]
    if cells and not non_integers:
        return pl.Int64
    are_plain_decimals = all(
        _is_integer_text(cell.replace(decimal_separator, "", 1)) for cell in non_integers
    )
    if are_plain_decimals and not all(map(_may_have_thousands_separator, non_integers)):
        return pl.Float64
    return pl.String


def has_leading_zero_or_ambiguous_decimal_point(
    data: bytes, separator: str, decimal_separator: str
) -> bool:
    """Return whether polars could misread a number in the delimited text `data`.

    That is so if a cell may have a leading zero, as 007 does, or if `decimal_separator` is a comma
    and a digit adjoins a point, which polars would also accept as a decimal separator.
    """

    def compute_digit_mask(characters: ByteArray) -> BoolArray:
        return characters - np.uint8(ord("0")) < 10

    all_bytes = np.frombuffer(data, np.uint8)
    must_check_points = decimal_separator == "," and b"." in data
    if must_check_points and data.endswith(b"."):
        return True
    for offset in range(0, len(all_bytes), _SCAN_CHUNK_BYTES):
        chunk = all_bytes[offset : offset + _SCAN_CHUNK_BYTES + 2]
        previous, current, following = chunk[:-2], chunk[1:-1], chunk[2:]
        # Start with the bytes that may begin a cell. Line breaks, spaces and quotes all sort
        # before the comma.
        is_ambiguous = previous <= ord("," if separator == "," else '"')
        if separator != ",":
            is_ambiguous |= previous == ord(separator)
        is_ambiguous &= current == ord("0")
        is_ambiguous &= compute_digit_mask(following)
        if must_check_points:
            adjoins_digit = compute_digit_mask(previous) | compute_digit_mask(following)
            is_ambiguous |= (current == ord(".")) & adjoins_digit
        if is_ambiguous.any():
            return True
    return False


def are_numbers_finite_and_within_15_digits(frame: pl.DataFrame) -> bool:
    """Return whether all numbers in `frame` are finite and have at most 15 integer digits."""
    is_in_range = pl.selectors.numeric().is_between(
        -_MIN_NUMERIC_CODE, _MIN_NUMERIC_CODE, closed="none"
    )
    return all(column.item() for column in frame.select(is_in_range.all()))


class LazyTextColumns(Mapping[str, pl.Series]):
    """A mapping from column name to original text that reparses the file only when necessary.

    `load_text_columns` is called on the first access to a column that was parsed as numbers.
    """

    def __init__(
        self,
        columns: Mapping[str, pl.Series],
        load_text_columns: Callable[[], Mapping[str, pl.Series]],
    ) -> None:
        self._columns = columns
        self._load_text_columns = load_text_columns

    @cached_property
    def _text_columns(self) -> Mapping[str, pl.Series]:
        return self._load_text_columns()

    def __getitem__(self, name: str) -> pl.Series:
        column = self._columns[name]
        return column if column.dtype == pl.String else self._text_columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)
