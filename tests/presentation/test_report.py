"""Tests of the HTML model validation report."""

import html
import re

import polars as pl
import pytest
from support.paths import EXAMPLES_DIRECTORY

import inducer

CREDIT_PATH = EXAMPLES_DIRECTORY / "credit.csv"
CREDIT_TABLE = pl.read_csv(CREDIT_PATH)


def extract_text(report):
    page = re.sub(r"(?s)<(style|svg).*?</\1>", "", report.html)
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", page)).split())


@pytest.fixture(scope="module")
def model():
    return inducer.learn(CREDIT_PATH, max_rules=4, holdout=0.25, falls_with="Income")


def test_report_shows_development_and_test_metrics(model):
    report = inducer.report(model, CREDIT_PATH, holdout=0.25, by="Job,Home")
    text = extract_text(report)
    evaluation = inducer.evaluate(model, CREDIT_PATH, holdout=0.25, by="Job")
    assert "Rows 3,341 1,113" in text
    assert re.search(rf"AUC [\d.]+% {evaluation.auc:.1%}", text)
    first_rule = evaluation.rules[0]
    fixed_group = evaluation.groups["fixed"]
    low, high = first_rule.interval
    rate_text = f"{first_rule.rate:.1%} {low:.1%} to {high:.1%}"
    assert f"{first_rule.decided_count} {rate_text} {first_rule.lift:.2f}" in text
    assert f"fixed {fixed_group.row_count} {fixed_group.predicted_positive_rate:.1%}" in text
    for expected_text in (
        "By Home",
        "The PSI is",
        "Proven chance(Status = bad) falls with Income",
        "Learned by inducer",
    ):
        assert expected_text in text
    assert ">Cumulative gains<" in report.html
    assert ">Calibration<" in report.html
    assert "does not confirm" not in text
    assert text.count("population stability index") == text.count("Wilson") == 1


def test_report_does_not_label_possible_training_rows_as_test(model, caplog):
    assert "so this is not an independent test" in extract_text(inducer.report(model, CREDIT_PATH))
    assert "specify the same holdout=" in caplog.text
    assert "does not confirm that they were excluded" in extract_text(
        inducer.report(model, CREDIT_PATH, holdout=0.25, seed=1)
    )
    assert "Test" not in extract_text(
        inducer.report(inducer.learn(CREDIT_PATH, max_rules=2), CREDIT_PATH)
    )


def test_report_shows_new_table_next_to_training_counts(model):
    assert "Rows 3,341 500" in extract_text(inducer.report(model, CREDIT_TABLE[:500]))


def test_report_without_labels_shows_drift(model):
    text = extract_text(inducer.report(model, EXAMPLES_DIRECTORY / "credit-rescaled.csv", by="Job"))
    assert ": significant drift" in text
    assert "By Job" in text


def test_report_shows_failed_expectation_once_with_counterexample():
    model = inducer.parse(
        "if Age > 30 then Status = bad\notherwise Status = good\n"
        "expect chance(Status = bad) falls with Age"
    )
    text = extract_text(inducer.report(model, CREDIT_TABLE))
    assert "Fails chance(Status = bad) falls with Age" in text
    assert text.count("compared with: Age = 31") == 1


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["rules", "knn", "kmeans", "hierarchy"])
def test_report_includes_individual_rows_only_with_examples_option(learner):
    table = CREDIT_TABLE[:200].select("Age", "Income", "Price", "Status").drop_nulls()
    if learner in ("kmeans", "hierarchy"):
        table = table.drop("Status")
    options = {} if learner == "rules" else {"k": 3}
    model = inducer.learn(table, learner=learner, **options)
    default_html = inducer.report(model, table, examples=False).html
    html_with_examples = inducer.report(model, table, examples=True).html
    assert "<th>Inputs</th>" not in default_html
    assert "PathCollection" not in default_html  # Matplotlib's SVG id for scatter plot points.
    assert html_with_examples != default_html


def test_report_escapes_group_names(model):
    table = CREDIT_TABLE.with_columns(pl.lit("<script>x").alias("<b>"))
    page = inducer.report(model, table, by="<b>").html
    assert "<script" not in page
    assert "By &lt;b&gt;" in page


@pytest.mark.parametrize("options", [{}, {"holdout_where": "day >= 2024-02-01"}], ids=str)
def test_report_includes_unlabeled_months_in_drift(model, options):
    row_index = pl.int_range(pl.len())
    table = CREDIT_TABLE.with_columns(
        day=pl.date(2024, row_index // 1500 + 1, 1),
        Status=pl.when(row_index < 3000).then("Status"),
        Income=pl.when(row_index < 3000).then("Income").otherwise(pl.col("Income") / 1000),
    )
    text = extract_text(inducer.report(model, table, by="day", **options))
    assert "2024-03 1,454" in text
    test_table = table[1500:] if options else table
    assert f"The PSI is {inducer.spread(model, test_table).drift.psi:.3f}" in text
    assert inducer.evaluate(model, table, by="day", **options).groups["2024-03"].has_drifted


def test_report_omits_tiny_groups_and_directory_paths(model, tmp_path):
    table = CREDIT_TABLE[:100].with_columns(who=pl.format("Person {}", pl.int_range(100)))
    model.save(tmp_path / "m.rules")
    knowledge_base = inducer.parse(f'use "{tmp_path / "m.rules"}" as m')
    text = extract_text(inducer.report(knowledge_base, table, by="who"))
    assert "Person" not in text
    assert "Not shown: 100 groups" in text
    assert str(tmp_path) not in text


def test_evaluate_warns_when_holdout_may_overlap_training_rows(model, caplog):
    inducer.evaluate(model, CREDIT_PATH, holdout=0.25)
    assert "may have been used in training" not in caplog.text
    inducer.evaluate(model, CREDIT_PATH, holdout=0.25, seed=7)
    assert "may have been used in training" in caplog.text


@pytest.mark.parametrize("learner", ["knn", "kmeans", "hierarchy"])
def test_report_plots_omit_row_names(learner):
    table = CREDIT_TABLE[:12].select("Age", "Amount", "Price", "Status")
    table = table.insert_column(0, pl.Series("who", [f"person{index}" for index in range(12)]))
    model = inducer.learn(table, "Status", learner=learner, k=2)
    plot_type = "rows" if learner == "knn" else "clusters"
    assert "person3" in inducer.draw(model, table, picture=plot_type)._repr_svg_()
    assert "person3" not in inducer.report(model, table, examples=True).html
