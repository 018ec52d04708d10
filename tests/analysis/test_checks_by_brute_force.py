"""Tests of check, diff and prune on small random rules against exhaustive row enumeration."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.knowledge_bases import (
    ALL_INPUT_ROWS,
    ALL_INPUTS_TABLE,
    KNOWLEDGE_BASE_SPECS,
    build_knowledge_base,
    compute_expected_output,
    format_rule_list,
    get_rule_lists,
    infer_reference_facts,
    make_rule_list_strategy,
    matches_rule,
    uses_let,
)

import inducer

RULE_LISTS = make_rule_list_strategy(max_rule_count=5)
FIRST_RULE_LINE = format_rule_list("y", []).count("\n") + 2


def compute_facts(row):
    """Return `row` with absent inputs set to None and the derived attribute `z` added."""
    row = dict.fromkeys(ALL_INPUT_ROWS[0]) | dict(row)
    z = math.nan if None in (row["x"], row["n"]) else 2 * row["x"] - row["n"]
    return {**row, "z": z if math.isfinite(z) else None}


FACTS = [compute_facts(row) for row in ALL_INPUT_ROWS]


def find_first_match(rules, facts):
    return next((index for index, rule in enumerate(rules) if matches_rule(rule, facts)), None)


def predict_reference(rules, rows=FACTS):
    indices = (find_first_match(rules, facts) for facts in rows)
    return [None if index is None else rules[index][2] for index in indices]


def iter_expected_findings(rules, rows=FACTS):
    """Yield (code, rule index) for each finding, including one per redundant predicate."""
    baseline = predict_reference(rules, rows)
    reachable_indices = {find_first_match(rules, facts) for facts in rows}
    for index, (connective, predicates, *outcome) in enumerate(rules):

        def is_equivalent_with(*replacements, index=index):
            return (
                predict_reference([*rules[:index], *replacements, *rules[index + 1 :]], rows)
                == baseline
            )

        if not predicates:
            continue
        matching_rows = [facts for facts in rows if matches_rule(rules[index], facts)]
        if index not in reachable_indices:
            yield "hidden" if matching_rows else "impossible", index
        elif is_equivalent_with():
            yield "needless-rule", index
        elif len(predicates) > 1:
            yield from (
                ("needless-condition", index)
                for predicate in predicates
                if is_equivalent_with((connective, [predicate], *outcome))
            )
        for earlier_rule in rules[:index]:
            if earlier_rule[2] != outcome[0] and any(
                matches_rule(earlier_rule, facts) for facts in matching_rows
            ):
                yield "overlap", index


def assert_findings_match(actual_findings, expected_findings, has_rounding):
    """Assert that the findings are equal or, if `has_rounding` (a let is used), only sound.

    A redundancy finding is sound if it, or a stronger one, is expected for the same rule.
    """
    if not has_rounding:
        assert sorted(actual_findings) == sorted(expected_findings)
    redundancy_codes = ("impossible", "hidden", "needless-rule", "needless-condition")
    for code, index in actual_findings:
        assert code not in redundancy_codes or any(
            (stronger_code, index) in expected_findings
            for stronger_code in redundancy_codes[: redundancy_codes.index(code) + 1]
        )


@pytest.mark.slow
@settings(max_examples=150)
@given(RULE_LISTS)
def test_check_findings_match_brute_force_with_valid_examples(rules):
    expected_findings = list(iter_expected_findings(rules))
    if None in predict_reference(rules):
        expected_findings.append(("gap", len(rules) - 1))
    expected_findings.append(("stale-counts", 0))
    if all(predicate[0] != "z" for rule in rules for _, predicate in rule[1]):
        expected_findings.append(("unused-let", -1))
    findings = inducer.check(inducer.parse(format_rule_list("y", rules)), overlaps=True).findings
    assert_findings_match(
        [(finding.code, finding.line - FIRST_RULE_LINE) for finding in findings],
        expected_findings,
        uses_let(rules),
    )
    for finding in findings:
        has_example = finding.code in ("hidden", "needless-rule", "gap", "overlap")
        if finding.example is None:
            assert not has_example or uses_let(rules)
            continue
        assert has_example
        index = finding.line - FIRST_RULE_LINE
        facts = compute_facts(finding.example or {})
        if finding.code == "gap":
            assert find_first_match(rules, facts) is None
        elif has_example:
            assert matches_rule(rules[index], facts)
            assert (find_first_match(rules, facts) == index) == (finding.code == "needless-rule")
        if finding.code == "hidden":
            shadowing_rules = [
                rule
                for rule_index, rule in enumerate(rules[:index])
                if f"line {FIRST_RULE_LINE + rule_index} " in finding.message
            ]
            assert all(
                find_first_match(shadowing_rules, facts) is not None
                for facts in FACTS
                if matches_rule(rules[index], facts)
            )


@pytest.mark.slow
@settings(max_examples=40)
@given(KNOWLEDGE_BASE_SPECS)
def test_check_knowledge_base_findings_match_brute_force(plan):
    rows = [infer_reference_facts(plan, row) for row in ALL_INPUT_ROWS]
    knowledge_base = build_knowledge_base(plan)
    findings = inducer.check(knowledge_base).findings
    first_line = knowledge_base.rules[0].span.line
    actual_findings = [
        (finding.code, finding.line - first_line)
        for finding in findings
        if finding.file == "<base>" and finding.line >= first_line
    ]
    expected_findings = [
        finding_key
        for finding_key in iter_expected_findings(plan["out"], rows)
        if finding_key[0] != "overlap"
    ]
    if any(row["out"] is None for row in rows):
        expected_findings.append(("gap", len(plan["out"]) - 1))
    has_rounding = uses_let(*get_rule_lists(plan))
    assert_findings_match(actual_findings, [*expected_findings, ("stale-counts", 0)], has_rounding)

    expected_unreached = [
        alias
        for alias, earlier_attributes in (("m2", ["m1.y"]), ("m3", ["m1.y", "m2.y"]))
        if plan["method"] == "first"
        and all(any(row[attribute] for attribute in earlier_attributes) for row in rows)
    ]
    actual_unreached = [
        finding.message.split("'")[1] for finding in findings if finding.code == "unreached-model"
    ]
    if has_rounding:
        assert set(actual_unreached) <= set(expected_unreached)
    else:
        assert actual_unreached == expected_unreached


@settings(max_examples=20)
@given(st.sets(st.sampled_from("abc"), min_size=1), st.sets(st.sampled_from("abc")))
def test_check_reports_unused_models(voting_aliases, referenced_aliases):
    models = dict.fromkeys("abc", inducer.parse("if x > 1 then y = p\notherwise y = q"))
    rules = [f"if {alias}.y = p then out = yes" for alias in sorted(referenced_aliases)]
    knowledge_base = inducer.combine(
        "\n".join([f"decide y by vote of {', '.join(sorted(voting_aliases))}", *rules]), models
    )
    unused = {
        finding.message.split("'")[1]
        for finding in inducer.check(knowledge_base).findings
        if finding.code == "unused-model"
    }
    assert unused == set("abc") - voting_aliases - referenced_aliases


@pytest.mark.slow
@settings(max_examples=100)
@given(RULE_LISTS)
def test_prune_without_table_preserves_predictions_and_removes_all_redundancy(rules):
    pruned = inducer.parse(str(inducer.prune(inducer.parse(format_rule_list("y", rules))).model))
    assert pruned.predict(ALL_INPUTS_TABLE).to_list() == predict_reference(rules)
    remaining_codes = {finding.code for finding in inducer.check(pruned).findings} - {
        "gap",
        "unused-let",
    }
    assert not remaining_codes or len(pruned.rules) == 1


def assert_verdict(difference, is_equal_on_all_rows, has_rounding):
    if difference.are_alike or not has_rounding:
        assert difference.are_alike == is_equal_on_all_rows


def compute_region_mask(region, table):
    rules = [f"if {exception} then r = out" for exception in region.exceptions]
    rules.append(f"if {region.condition} then r = in_" if region.condition else "otherwise r = in_")
    return (
        inducer.parse("\n".join([format_rule_list("y", []), *rules]))
        .predict(table)
        .fill_null("out")
        == "in_"
    )


@pytest.mark.slow
@settings(max_examples=120)
@given(RULE_LISTS, RULE_LISTS, st.integers(0, 5), st.integers(0, 2))
def test_diff_regions_cover_exactly_changed_rows(old, other_rules, index, insert_count):
    inserted_rules = [rule for rule in other_rules if rule[1]][:insert_count]
    new = [*old[: min(index, len(old) - 1)], *inserted_rules, *old[index + 1 :]] or other_rules
    pairs = list(zip(predict_reference(old), predict_reference(new), strict=True))
    difference = inducer.diff(
        *(inducer.parse(format_rule_list("y", rules)) for rules in (old, new)), ALL_INPUTS_TABLE
    )
    assert_verdict(
        difference,
        all(old_label == new_label for old_label, new_label in pairs),
        uses_let(old, new),
    )
    assert difference.table.changed_count == sum(
        old_label != new_label for old_label, new_label in pairs
    )
    actual_changes = [None] * len(ALL_INPUT_ROWS)
    for region in difference.regions:
        facts = [compute_facts(region.example)]
        assert (predict_reference(old, facts), predict_reference(new, facts)) == (
            [region.old],
            [region.new],
        )
        for row_index in compute_region_mask(region, ALL_INPUTS_TABLE).arg_true():
            assert actual_changes[row_index] is None
            actual_changes[row_index] = region.old, region.new
    expected_changes = [
        (old_label, new_label) if old_label != new_label else None for old_label, new_label in pairs
    ]
    if uses_let(old, new) or difference.has_more_regions:
        expected_changes = [
            actual_change and expected_change
            for actual_change, expected_change in zip(actual_changes, expected_changes, strict=True)
        ]
    assert actual_changes == expected_changes


@pytest.mark.slow
@settings(max_examples=50)
@given(
    KNOWLEDGE_BASE_SPECS,
    KNOWLEDGE_BASE_SPECS,
    st.sampled_from(["tier", "m1.y", "m3.y", "method", "out"]),
)
def test_diff_of_knowledge_bases_matches_brute_force(plan, other_plan, component):
    edited_plan = plan | {component: other_plan[component]}
    difference = inducer.diff(build_knowledge_base(plan), build_knowledge_base(edited_plan))
    is_equivalent = all(
        compute_expected_output(plan, row) == compute_expected_output(edited_plan, row)
        for row in ALL_INPUT_ROWS
    )
    assert_verdict(
        difference, is_equivalent, uses_let(*get_rule_lists(plan), *get_rule_lists(edited_plan))
    )
    if difference.are_alike is False:
        row = dict.fromkeys(ALL_INPUT_ROWS[0]) | difference.counterexample
        assert compute_expected_output(plan, row) != compute_expected_output(edited_plan, row)
        assert difference.regions


@pytest.mark.parametrize("extra_predicates", [[], [("c", "=", "p")]])
def test_check_gap_example_is_valid_despite_rounding(extra_predicates):
    predicates = ("x", "=", 1), *extra_predicates, ("z", "!=", 1)
    rules = [("and", [(False, predicate)], "a", (0, 0, 1)) for predicate in predicates]
    model = inducer.parse(format_rule_list("y", rules))
    (gap,) = (finding for finding in inducer.check(model).findings if finding.code == "gap")
    assert model.ask(gap.example).value is None
