"""The parser of the header of Orange .tab files, which declares column types and roles."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from inducer._util.text import normalize_text

_TEXT_TYPES = ("d", "discrete", "s", "string", "text")
_NON_TEXT_TYPES = ("", "c", "continuous", "n", "numeric", "t", "time")
_is_role_keyword = re.compile(r"class|c|meta|m|ignore|i|weight|w|\S+=.*").fullmatch
# A single-line header prefixes a name with its role and type, as in "cD#play".
_match_prefixed_name = re.compile(r"([cmi]?)([CDST]?)#(.+)").fullmatch


class OrangeHeader(NamedTuple):
    """The column names, types and roles that the header of an Orange file declares.

    Attributes:
        line_count: The number of header lines, 1 or 3.
        dtypes: The string dtype, for each column that is declared discrete or text.
        target: The first column with the class role.
        non_feature_columns: The columns with the meta, ignore or weight role.
    """

    column_names: list[str]
    line_count: int
    dtypes: dict[str, pl.DataType]
    target: str | None
    non_feature_columns: list[str]


def parse_orange_header(rows: Sequence[Sequence[str]]) -> OrangeHeader | None:
    """Parse the first three `rows` of a file as an Orange header; return None if they are not one.

    The header is one row of prefixed names, or a row each of names, types and roles.
    """
    names = [normalize_text(cell) for cell in rows[0]]
    matches = [_match_prefixed_name(name) for name in names]
    if any(match and match[1] == "c" and match[2] for match in matches):
        line_count = 1
        roles = [match[1] if match else "" for match in matches]
        type_names = [match[2].lower() if match else "" for match in matches]
        names = [match[3] if match else name for match, name in zip(matches, names, strict=True)]
    elif len(rows) < 3:
        return None
    else:
        line_count = 3
        type_names = _normalize_and_resize_row(rows[1], len(names))
        roles = _normalize_and_resize_row(rows[2], len(names))
        role_keywords = " ".join(roles).split()
        are_types_valid = all(
            type_name in (*_TEXT_TYPES, *_NON_TEXT_TYPES) or " " in type_name
            for type_name in type_names
        )
        are_roles_valid = all(map(_is_role_keyword, role_keywords))
        # Abbreviations such as "c" and "d" could be data, so one full keyword is required.
        has_full_keyword = {"class", "discrete", "continuous"} & {*type_names, *role_keywords}
        if not (are_types_valid and are_roles_valid and has_full_keyword):
            return None
    role_initials = {
        name: role[:1] for name, role in zip(names, roles, strict=True) if "=" not in role
    }
    return OrangeHeader(
        column_names=names,
        line_count=line_count,
        dtypes={
            name: pl.String()
            for name, type_name in zip(names, type_names, strict=True)
            if type_name not in _NON_TEXT_TYPES
        },
        target=next((name for name, initial in role_initials.items() if initial == "c"), None),
        non_feature_columns=[
            name for name, initial in role_initials.items() if initial in ("m", "i", "w")
        ],
    )


def _normalize_and_resize_row(row: Sequence[str], column_count: int) -> list[str]:
    """Return the normalized cells of `row`, truncated or padded with "" to `column_count`."""
    cells = [normalize_text(cell) for cell in row] + [""] * column_count
    return cells[:column_count]
