"""Tests of proofs about expressions, amounts, orders and times on edge-case dates."""

from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st
from support.policies import (
    COLUMN_DOMAINS,
    POLICY_DECLARATIONS,
    POLICY_ROWS,
    POLICY_TABLE,
    policies,
)

import inducer

SMALL_POLICIES = policies(depth=1)
ROW_STRATEGY = st.sampled_from(POLICY_ROWS)


def predict_reference(policy, rows=POLICY_ROWS):
    return [*map(policy.compute_expected, rows)]


def fill_missing_inputs(example):
    return dict.fromkeys(COLUMN_DOMAINS) | dict(example)


@settings(max_examples=20)
@given(SMALL_POLICIES)
def test_redundancy_findings_are_sound_and_prune_preserves_predictions(policy):
    model = policy.build_model()
    first_line = POLICY_DECLARATIONS.count("\n") + 1
    for finding in inducer.check(model).findings:
        index = finding.line - first_line
        if index < len(policy.due):
            target = "due"
        else:
            target = "y"
            index -= len(policy.due)
        target_policy = policy._replace(target=target)
        rules = getattr(policy, target)
        if finding.code in ("impossible", "hidden", "needless-rule"):
            assert predict_reference(
                target_policy._replace(**{target: rules[:index] + rules[index + 1 :]})
            ) == predict_reference(target_policy)
        elif finding.code == "gap":
            assert target_policy.compute_expected(fill_missing_inputs(finding.example)) is None
    pruned = inducer.parse(str(inducer.prune(model).model), for_=policy.target)
    assert pruned.predict(POLICY_TABLE).to_list() == predict_reference(policy)


@settings(max_examples=20)
@given(
    st.sampled_from(["number", "date", "datetime", "time"]).flatmap(
        lambda data_type: st.tuples(*[policies(1, [data_type])] * 2)
    ),
    st.integers(0, 2),
)
def test_diff_verdict_has_no_counterexample(policy_pair, kept_rule_count):
    old, other = policy_pair
    new = old._replace(due=[*old.due[:1], *old.due[1:-1][:kept_rule_count], *other.due[-1:]])
    difference = inducer.diff(old.build_model(), new.build_model())
    assert str(difference)
    if difference.are_alike:
        assert predict_reference(old) == predict_reference(new)
    elif difference.are_alike is False:
        row = fill_missing_inputs(difference.counterexample)
        assert old.compute_expected(row) != new.compute_expected(row)
    assert inducer.diff(old.build_model(), old.build_model()).are_alike is not False


@settings(max_examples=40)
@given(
    SMALL_POLICIES,
    ROW_STRATEGY,
    st.sets(st.sampled_from([*COLUMN_DOMAINS]), min_size=1, max_size=2).map(sorted),
)
def test_partial_query_lists_all_relevant_unknown_attributes(policy, row, unknown):
    known = {name: value for name, value in row.items() if name not in unknown}
    cases = [*product(*([*COLUMN_DOMAINS[name][1], None] for name in unknown))]
    outcomes = [
        policy.compute_expected(known | dict(zip(unknown, case, strict=True))) for case in cases
    ]
    answer = policy.build_model().ask(known)
    assert answer.explanation
    if not answer.needs:
        assert {*outcomes} == {answer.value}
    for index, name in enumerate(unknown):
        projected_outcomes = [
            (case[:index] + case[index + 1 :], outcome)
            for case, outcome in zip(cases, outcomes, strict=True)
        ]
        assert name in answer.needs or len({*projected_outcomes}) == len(dict(projected_outcomes))


@settings(max_examples=20)
@given(SMALL_POLICIES, ROW_STRATEGY, ROW_STRATEGY)
def test_counterfactuals_are_valid_and_reachable_outcome_is_never_denied(policy, row, other_row):
    other_row = {name: row[name] if value is None else value for name, value in other_row.items()}
    desired_value = policy.compute_expected(other_row)
    if desired_value is None:
        return
    model = policy.build_model()
    result = inducer.how_to_get(model, desired_value, row)
    assert result.is_already_satisfied == (policy.compute_expected(row) == desired_value)
    for changes in result.ways:
        assert (
            policy.compute_expected(row | {change.attribute: change.new for change in changes})
            == desired_value
        )
    has_only_declared_values = "São Paulo" not in (row["ship"], other_row["ship"])
    assert (
        result.ways
        or result.is_already_satisfied
        or not (result.is_exhaustive and has_only_declared_values)
    )
    assert "never" not in str(inducer.when(model, desired_value)).split("\n")[0]
    assert (
        str(inducer.why_not(model, desired_value, row)).startswith("It is so")
        == result.is_already_satisfied
    )
