"""Tests for the grammar, lexer, printer, syntax diagnostics and saved file formats."""

import re
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lark import Lark, UnexpectedCharacters
from support import strategies
from support.paths import REPOSITORY_ROOT

import inducer
from inducer.datatypes.quoting import RESERVED_KEYWORDS
from inducer.syntax.formatter import format_rule_file
from inducer.syntax.grammar import UNKNOWN_TERMINAL, read_grammar_text, tokenize_statement
from inducer.syntax.nodes import RuleFile
from inducer.syntax.parser import parse_rule_file


def capture_parse_error(text):
    with pytest.raises(inducer.InducerError) as error:
        inducer.parse(text, name="x.rules")
    return str(error.value)


@cache
def build_lark_parser():
    return Lark(read_grammar_text(), parser="lalr", lexer="basic", strict=True)


def test_grammar_has_no_lalr_conflicts():
    assert build_lark_parser().parse("otherwise a = b")


SOURCE_FRAGMENTS = [
    "if",
    "IF",
    "iffy",
    "with",
    "chance",
    "a",
    "é",
    "1",
    "1e5",
    "5more",
    ".5",
    "1,000",
    '"',
]
SOURCE_FRAGMENTS += [
    "2024-01-31",
    "09:30",
    "T",
    " ",
    "\n",
    "<",
    "=",
    "≤",
    "!",
    "-",
    ".",
    ":",
    "$",
    "(",
    "%",
]


@pytest.mark.slow
@given(st.lists(st.sampled_from(SOURCE_FRAGMENTS), max_size=12).map("".join))
def test_lexer_matches_lark_lexer(source):
    expected = []
    try:
        for token in build_lark_parser().lex(source):
            expected.append((token.type, token.value, token.line, token.column))
    except UnexpectedCharacters as error:
        expected.append((UNKNOWN_TERMINAL, error.char, error.line, error.column))
    actual = [(token.terminal, token, *token.span[:2]) for token in tokenize_statement(source)]
    has_lexer_error = expected and expected[-1][0] == UNKNOWN_TERMINAL
    if has_lexer_error:
        # Lark stops at the first unknown character, so only that prefix is comparable.
        actual = actual[: len(expected)]
    assert actual == expected


def test_reserved_words_match_grammar_keywords():
    keywords = dict(re.findall(r'^(\w+): +"(\w+)"i$', read_grammar_text(), re.MULTILINE))
    name_terminals = re.search(r"^name:(.*(?:\n +\|.*)*)$", read_grammar_text(), re.MULTILINE)[
        1
    ].split()
    assert {
        keyword for terminal, keyword in keywords.items() if terminal not in name_terminals
    } == set(RESERVED_KEYWORDS)


@given(st.lists(strategies.statements, max_size=5))
def test_print_then_parse_roundtrips(statements):
    rule_file = RuleFile(tuple(statements))
    assert parse_rule_file(format_rule_file(rule_file), "x") == (rule_file, [])


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("IF a=1 AND order=b THEN y=+", "if a = 1 and order = b then y = +"),
        ("if ¬a≤−1 ∧ (b≠x ∨ c≥2) → y=-", "if not a <= -1 and (b != x or c >= 2) then y = -"),
        ("if 9 > a >= 1 then y = 5more", "if 1 <= a < 9 then y = 5more"),
        ("if a = x\n\n\tand b = y # why\n then y = z", "# why\nif a = x and b = y then y = z"),
        ('if "a" = "x" then y = "a#b" # c', 'if a = "x" then y = "a#b"  # c'),
        ("\ufeff\r\n\r\n# a\r\n\r\n\r\notherwise y = n\u0303\r\n\r\n", "# a\n\notherwise y = ñ"),
        ("  if a = 1 then y = 1\n  otherwise y = 2", "if a = 1 then y = 1\notherwise y = 2"),
        ("let d=(a-b)-(c*2)/-e", "let d = (a - b) - (c * 2) / -e"),
        ("cost: if cost>1 then date=text", "cost: if cost > 1 then date = text"),
    ],
)
def test_fmt_produces_canonical_layout(source, expected):
    assert inducer.fmt(source) == expected + "\n"


def test_parse_accepts_unquoted_words_in_any_script():
    model = inducer.parse("if भाषा = हिन्दी and 都市 = 東京 then y = да")
    assert model.ask({"भाषा": "हिन्दी", "都市": "東京"}).value == "да"


@pytest.mark.parametrize(
    ("text", "position", "expected_message"),
    [
        ("if Amount > 2,000 then y = a", "1:13", "Write 2000"),
        ("if a in {1,000} then y = a", "1:10", "1, 000"),
        ("if a > 1,5 then y = a", "1:8", "Write 1.5"),
        ("if Job = missing then y = a", "1:10", "is missing"),
        ("if Job = and then y = a", "1:10", '"and"'),
        ("if a == 1 then y = a", "1:7", "one '='"),
        ("if a = 1 thn y = a", "1:10", "Did you mean 'then'?"),
        ("if a = part time then y = a", "1:13", "double quotes"),
        ("if a = Iris-setosa then y = a", "1:8", '"Iris-setosa"'),
        ("if a = 'x' then y = a", "1:8", "straight double quotes"),
        ('if a = "x then y = a', "1:8", "Close the quotes"),
        ('if a = "\\q" then y = a', "1:8", "not an escape"),
        ("if a = 1", "1:9", "then"),
        ("if a = 1\nand b = 2 then y = a", "2:1", "Indent"),
        ("otherwize y = a", "1:1", "Did you mean 'otherwise'?"),
        ("if 1 < a > 2 then y = a", "1:10", "same way"),
        ("attribute a: numbr", "1:14", "Did you mean 'number'?"),
        ("attribute humidity: number\nif humdity > 70 then y = a", "2:4", "mean 'humidity'?"),
        ("attribute Records: {no, yes}\nif Records = Yes then y = a", "2:14", "mean 'yes'?"),
        ("attribute a: {x, z}\nif a > 1 then y = a", "2:4", "no order"),
        ("attribute a: number\nif a = x then y = a", "2:8", "holds a number"),
        ("attribute a: integer {1, 1.0}", "1:26", "already listed"),
        ("if a > 2024-02-30 then y = a", "1:8", "not a number, a date"),
        ("r1: if a = 1 then y = a\n\nr1: if a = 2 then y = b", "3:1", "'r1' on line 1"),
        ("otherwise y = a\nif a = 1 then y = b", "2:1", "above 'otherwise'"),
        ("if tier = a then risk = a\nif risk = a then tier = a", "", "risk -> tier"),
        ("let a = a + 1", "1:9", "a -> a"),
        ("attribute a: text\nlet b = a * 2", "2:9", "not a number"),
        ("cost z a as b = 5\notherwise y = a", "1:6", "no rule concludes 'z'"),
        ("cost y a as b = -5\notherwise y = a", "1:17", "0 or more"),
        ("if " + "not " * 5000 + "a = 1 then y = a", "1:1", "nested more than 100"),
    ],
    ids=lambda value: value[:40],
)
def test_diagnostic_has_position_caret_and_suggestion(text, position, expected_message):
    message = capture_parse_error(text)
    assert f"x.rules:{position}" in message
    assert expected_message in message
    assert re.search(r"^ +\^$", message, re.MULTILINE)


def test_diagnostic_caret_points_at_invalid_token():
    _, source_line, caret_line, _ = capture_parse_error("if ñ = 1 thn y = a").split("\n")
    assert source_line[caret_line.index("^") :].startswith("thn")


def test_parse_reports_all_diagnostics_together():
    text = "attribute a: {x}\nif a = z then y = 1\nif a == x then y = 1\nif b > 1,000 then y = 2"
    assert re.findall(r"x.rules:(\d)", capture_parse_error(text)) == ["2", "3", "4"]


def test_similar_attribute_names_are_not_reported_as_typos():
    model = inducer.parse(
        "attribute A1: number\nattribute pos_x: number\nif A2 > 1 and pos_y > 1 then y = a"
    )
    assert list(model.inputs) == ["A2", "pos_y"]


@pytest.mark.parametrize(
    "path",
    sorted((REPOSITORY_ROOT / "tests" / "formats").glob("*.rules")),
    ids=lambda path: path.name,
)
def test_saved_rule_files_roundtrip_with_current_counts(path):
    model = inducer.load(path)
    assert str(model) == path.read_text("utf-8")
    assert not model._had_stale_counts
    assert all(rule.class_counts is not None for rule in model.rules)


@pytest.mark.parametrize(
    ("rule", "expected_span_text"),
    [
        ('if kind = "b c" then y = a', '"b c"'),
        ("if x > 2,000 then y = a", "2,000"),
        ("if x > 1 than y = a", "than"),
        ("iff x > 1 then y = a", "iff"),
        ("otherwise y = a with chance -5%", "-5"),
        ("if x > 1 then y =", ""),
    ],
)
def test_diagnostic_span_covers_invalid_text(rule, expected_span_text):
    with pytest.raises(inducer.InducerError) as error:
        inducer.parse(f"attribute kind: {{p, q}}\n{rule}")
    (diagnostic,) = error.value.diagnostics
    assert diagnostic.start[0] == diagnostic.end[0] == 2
    assert rule[diagnostic.start[1] - 1 : diagnostic.end[1] - 1] == expected_span_text


def test_version_2_amounts_file_keeps_predictions(write_temp_csv):
    model = inducer.load(REPOSITORY_ROOT / "tests/formats/version-2-amounts.rules", for_="Pay")
    table_path = write_temp_csv("Born,Claim,Rate / 01/02/50,01/03/24,30% / 01/03/99,02/02/24,30%")
    assert model.predict(table_path).to_list() == [300, 0]


@pytest.mark.parametrize("file_name", ["version-2-export.sql", "version-2-export.xlsx"])
def test_version_2_exports_import_as_equivalent_rules(file_name):
    original = inducer.load(REPOSITORY_ROOT / "tests/formats/version-2-directions.rules")
    assert inducer.diff(
        original, inducer.import_rules(REPOSITORY_ROOT / "tests/formats" / file_name)
    ).are_alike
