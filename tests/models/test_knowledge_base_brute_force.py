"""Tests of queries on small random knowledge bases against enumeration of all completions."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.knowledge_bases import (
    ALL_INPUT_ROWS,
    ALL_INPUTS_TABLE,
    CLASSES,
    DOMAINS,
    KNOWLEDGE_BASE_SPECS,
    build_knowledge_base,
    compute_expected_output,
    enumerate_completions,
    get_rule_lists,
    uses_let,
)

import inducer
from inducer.analysis.explanations.questions import select_most_informative_unknown_input
from inducer.data.loading import open_table

sampled_rows = st.sampled_from(ALL_INPUT_ROWS)
attribute_subsets = st.sets(st.sampled_from(list(DOMAINS)))


@pytest.mark.slow
@settings(max_examples=40)
@given(KNOWLEDGE_BASE_SPECS, st.sampled_from(["out", "y"]))
def test_predict_matches_ask_on_each_row(plan, target):
    knowledge_base = build_knowledge_base(plan)
    assert knowledge_base.predict(ALL_INPUTS_TABLE).to_list() == [
        compute_expected_output(plan, row) for row in ALL_INPUT_ROWS
    ]
    knowledge_base = knowledge_base._with_program(knowledge_base._program, target)
    decisions = knowledge_base._predict_rows(
        knowledge_base._read_input_columns(open_table(ALL_INPUTS_TABLE[::5]))
    )
    probabilities = knowledge_base.predict_proba(ALL_INPUTS_TABLE[::5]).rows()
    labels = knowledge_base.predict(ALL_INPUTS_TABLE[::5])
    for index, answer in enumerate(map(knowledge_base.ask, ALL_INPUT_ROWS[::5])):
        assert (answer.value, answer.needs) == (labels[index], ())
        assert tuple((answer.shares or dict.fromkeys(CLASSES)).values()) == probabilities[index]
        assert answer.rule == decisions.outcome_reasons[decisions.outcome_indices[index]]


@pytest.mark.slow
@settings(max_examples=100)
@given(KNOWLEDGE_BASE_SPECS, sampled_rows, attribute_subsets)
def test_partial_query_is_answered_iff_all_completions_agree(plan, row, unknown_names):
    facts = {name: value for name, value in row.items() if name not in unknown_names}
    knowledge_base = build_knowledge_base(plan)
    labeled_completions = enumerate_completions(plan, facts)

    def is_relevant(attribute):
        """Return whether two completions that differ only in `attribute` have different labels."""
        projections = [
            (tuple(value for name, value in completion.items() if name != attribute), label)
            for completion, label in labeled_completions
        ]
        return len(set(projections)) > len(dict(projections))

    answer = knowledge_base.ask(facts)
    possible_labels = {label for _, label in labeled_completions}
    relevant_names = set(filter(is_relevant, unknown_names))
    if uses_let(*get_rule_lists(plan)):
        assert answer.value is None or possible_labels == {answer.value}
        assert set(answer.needs) >= relevant_names
        return
    assert answer.value == (next(iter(possible_labels)) if len(possible_labels) == 1 else None)
    assert set(answer.needs) == relevant_names
    assert select_most_informative_unknown_input(
        knowledge_base, knowledge_base._parse_facts(facts)
    ) in (answer.needs or [None])
    assert answer.explanation.startswith("out ")
    for goal_class in CLASSES:
        when_heading = str(inducer.when(knowledge_base, goal_class, facts)).split("\n")[0]
        assert ("never" in when_heading) == (goal_class not in possible_labels)
        why_not_text = str(inducer.why_not(knowledge_base, goal_class, facts))
        assert why_not_text.startswith("It is so") == (possible_labels == {goal_class})


@pytest.mark.slow
@settings(max_examples=100)
@given(KNOWLEDGE_BASE_SPECS, sampled_rows, st.sampled_from(CLASSES), attribute_subsets)
def test_counterfactuals_are_valid_and_minimal(plan, row, goal_class, fixed_names):
    row = {
        **row,
        "x": row["x"] and abs(row["x"]),
        "n": row["n"] and 1,
        "c": row["c"] and min(row["c"], "q"),
    }
    advice = inducer.how_to_get(
        build_knowledge_base(plan), goal_class, row, fixed=list(fixed_names)
    )
    assert advice.is_already_satisfied == (compute_expected_output(plan, row) == goal_class)
    for counterfactual in advice.ways:
        changes = {change.attribute: change.new for change in counterfactual}
        assert not changes.keys() & fixed_names
        assert compute_expected_output(plan, row | changes) == goal_class
        for alternative in counterfactual[0].alternatives:
            assert (
                compute_expected_output(
                    plan, row | changes | {counterfactual[0].attribute: alternative}
                )
                == goal_class
            )

    fixed_facts = {name: row[name] for name in fixed_names}
    change_sets = [
        {name: value for name, value in completion.items() if value != row[name]}
        for completion, label in enumerate_completions(plan, fixed_facts)
        if label == goal_class
    ]
    valid_sets = [
        changes
        for changes in change_sets
        if None not in changes.values()
        and changes.get("n", 0) in (0, 1)
        and changes.get("c") != "unseen"
    ]
    nonnegative_sets = [changes for changes in valid_sets if changes.get("x", 0) >= 0]
    min_change_count = min(map(len, nonnegative_sets or valid_sets), default=0)
    assert advice.is_exhaustive
    assert min(map(len, advice.ways), default=0) == min_change_count


@pytest.mark.slow
@settings(max_examples=50)
@given(
    KNOWLEDGE_BASE_SPECS,
    sampled_rows,
    st.sampled_from(CLASSES),
    attribute_subsets,
    attribute_subsets,
)
def test_counterfactual_for_partial_row_holds_for_all_completions(
    plan, row, goal_class, unknown_names, fixed_names
):
    facts = {name: value for name, value in row.items() if name not in unknown_names}
    for counterfactual in inducer.how_to_get(
        build_knowledge_base(plan), goal_class, facts, fixed=list(fixed_names)
    ).ways:
        changed_facts = facts | {change.attribute: change.new for change in counterfactual}
        assert {
            compute_expected_output(plan, completion | changed_facts)
            for completion in ALL_INPUT_ROWS
        } == {goal_class}
