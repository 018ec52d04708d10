"""Knowing inducer's own SQL again: how it cleans a column, and how it writes each function.

The patterns come from the code that writes that SQL, so a match means just what was exported.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import product

from sqlglot import exp, parse_one

from inducer.backends.sql.arithmetic import SqlArithmetic
from inducer.backends.sql.dialects import create_expression_builder
from inducer.backends.sql.expressions import SqlExpression, SqlExpressionBuilder
from inducer.datatypes.attribute_types import AttributeType, DataType
from inducer.semantics.expression_types import lower_expression
from inducer.syntax.nodes import BinaryOperation, Expression, FunctionCall

_HOLES = ("hole_0", "hole_1")
_SUM, _DIFFERENCE = (BinaryOperation(_HOLES[0], ((sign, _HOLES[1]),)) for sign in "+-")
# Each with the kinds of its operands. Those that hold another come first.
_FUNCTIONS: tuple[tuple[Expression, tuple[DataType, ...]], ...] = (
    (FunctionCall("years", _HOLES), (DataType.DATE, DataType.DATE)),
    (FunctionCall("weekday", _HOLES[:1]), (DataType.DATE,)),
    (FunctionCall("year", _HOLES[:1]), (DataType.DATE,)),
    (FunctionCall("month", _HOLES[:1]), (DataType.DATE,)),
    (FunctionCall("hour", _HOLES[:1]), (DataType.DATETIME,)),
    (FunctionCall("round", _HOLES[:1]), (DataType.NUMBER,)),
    (FunctionCall("floor", _HOLES[:1]), (DataType.NUMBER,)),
    (_SUM, (DataType.TIME, DataType.NUMBER)),
    (_SUM, (DataType.DATETIME, DataType.NUMBER)),
    (_SUM, (DataType.DATE, DataType.TIME)),
    (_DIFFERENCE, (DataType.DATETIME, DataType.DATETIME)),
)


def normalize_sql_tree(term: SqlExpression, dialect: str) -> SqlExpression:
    """Without brackets, as the tree's shape says all that they did."""
    for written in term.find_all(exp.DataType) if dialect == "tsql" else ():
        if written.is_type("float") and not written.expressions:  # which has 64 bits there
            written.set("this", exp.DataType.Type.DOUBLE)
    for bracket in [*term.find_all(exp.Paren)]:
        bracket.this.add_comments(bracket.comments)
        term = bracket.this if bracket is term else term
        bracket.replace(bracket.this)
    return term


def _as_read(term: SqlExpression, terms: SqlExpressionBuilder) -> SqlExpression:
    return normalize_sql_tree(
        parse_one(terms.render_sql(term), dialect=terms.dialect), terms.dialect
    )


def build_input_patterns(
    terms: SqlExpressionBuilder, name: str, of: AttributeType, named: Sequence[str]
) -> set[SqlExpression]:
    """Each way in which an export reads a column. An edit to a test may have called for another."""
    kinds = (
        [of.data_type, DataType.NUMBER, DataType.DATE, DataType.TEXT]
        if of.data_type is DataType.UNTYPED
        else [of.data_type]
    )
    found = set()
    for kind, values, is_operand in product(kinds, (named, ()), (False, True)):
        for tested in (values, [*values, " "] if not kind.is_ordered else ["0.1"]):
            term = terms.build_typed_input(name, kind, of, tested, is_operand)
            found |= {
                _as_read(each, terms)
                for each in (terms.replace_missing_with_null(term.copy(), kind, of), term)
            }
    return found


@cache
def _patterns(dialect: str) -> list[tuple[SqlExpression, Expression]]:
    terms = create_expression_builder(dialect)

    def hole(name: str = _HOLES[0]) -> SqlExpression:
        column = exp.column(name)
        column.meta.update(is_finite=True, date=exp.column(name))
        return column

    def patterns() -> Iterator[tuple[SqlExpression, Expression]]:
        arithmetic, plain = SqlArithmetic(terms, hole, lambda term: term), exp.column(_HOLES[0])
        whole_days = arithmetic.visit_call("floor", [plain.copy()])
        for wrapper in (
            arithmetic.visit_call("require_calendar_range", [whole_days.copy()]),
            terms.convert_days_to_date(whole_days.copy()),
            terms.convert_days_to_date(plain.copy()),
            terms.convert_to_days(plain.copy(), DataType.DATE),
            terms.replace_nonfinite_with_null(plain.copy()),
            arithmetic.guard_finite(plain.copy()),
            *(
                terms.convert_to_output_type(plain.copy(), kind)
                for kind in terms.supported_time_types
            ),
        ):
            yield wrapper, _HOLES[0]
        for expression, kinds in _FUNCTIONS:
            primitive = lower_expression(
                expression, dict(zip(_HOLES, kinds, strict=False)).__getitem__
            )
            yield arithmetic.visit_expression(primitive.expression), expression

    read = ((_as_read(term, terms), meaning) for term, meaning in patterns())
    return [(term, meaning) for term, meaning in read if not isinstance(term, exp.Column)]


def match_exported_function(
    term: SqlExpression, dialect: str
) -> tuple[Expression, Mapping[str, SqlExpression]] | None:
    """An expression of holes, and the terms that fill those."""
    for pattern, meaning in _patterns(dialect):
        if _matches(pattern, term, filled := dict[str, SqlExpression]()):
            return meaning, filled
    chosen = term.args["ifs"][0].args["true"] if isinstance(term, exp.Case) else None
    if isinstance(chosen, exp.Least | exp.Greatest | exp.Min | exp.Max):
        parts = {f"hole_{at}": each for at, each in enumerate([chosen.this, *chosen.expressions])}
        function = "min" if isinstance(chosen, exp.Least | exp.Min) else "max"
        written = SqlArithmetic(create_expression_builder(dialect), exp.column, lambda each: each)
        again = written.visit_call(
            function, [exp.Paren(this=each.copy()) for each in parts.values()]
        )
        if _as_read(again, written.builder) == term:
            return FunctionCall(function, tuple(parts)), parts
    return None


def _matches(pattern: object, term: object, filled: dict[str, SqlExpression]) -> bool:
    if isinstance(pattern, exp.Column) and pattern.name in _HOLES:
        return bool(filled.setdefault(pattern.name, term) == term)
    if isinstance(pattern, list) and isinstance(term, list):
        pairs = zip(pattern, term, strict=False)
        return len(pattern) == len(term) and all(_matches(*pair, filled) for pair in pairs)
    if isinstance(pattern, exp.Expression) and type(pattern) is type(term):
        assert isinstance(term, exp.Expression)
        keys = pattern.args.keys() | term.args.keys()
        return all(_matches(pattern.args.get(key), term.args.get(key), filled) for key in keys)
    return bool((pattern or None) == (term or None))
