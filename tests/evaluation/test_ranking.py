"""Tests of AUC and the Brier score against scikit-learn."""

import polars as pl
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score
from support.paths import EXAMPLES_DIRECTORY

import inducer


@pytest.fixture(scope="module")
def credit():
    return inducer.read_table(EXAMPLES_DIRECTORY / "credit.csv").drop_nulls().head(1200)


@pytest.mark.parametrize("learner", ["rules", "c45", "1r", "bayes", "knn", "kmeans"])
def test_binary_auc_and_brier_match_sklearn(credit, learner):
    options = {"k": 5} if learner in ("knn", "kmeans") else {}
    model = inducer.learn(credit.head(600), "Status", learner=learner, **options)
    test_table = credit.tail(600).with_columns(n=pl.col("Age") % 4)
    is_bad = test_table["Status"] == "bad"
    probabilities = model.predict_proba(test_table)["bad"]
    for weight_column, weights in ((None, None), ("n", test_table["n"])):
        result = inducer.evaluate(model, test_table, weight=weight_column)
        assert result.auc == pytest.approx(
            roc_auc_score(is_bad, probabilities, sample_weight=weights)
        )
        assert result.brier == pytest.approx(
            brier_score_loss(is_bad, probabilities, sample_weight=weights)
        )


def test_multiclass_auc_is_one_vs_rest_mean(credit):
    model = inducer.learn(credit, "Job", learner="bayes")
    probabilities = model.predict_proba(credit)
    class_aucs = [
        roc_auc_score(credit["Job"] == label, probabilities[label])
        for label in probabilities.columns
    ]
    assert inducer.evaluate(model, credit).auc == pytest.approx(sum(class_aucs) / len(class_aucs))


def test_auc_is_none_without_probabilities_or_with_single_class(credit):
    model = inducer.parse("if Records = yes then Status = bad\notherwise Status = good")
    result = inducer.evaluate(model, credit)
    assert result.auc is result.brier is None
    only_bad = credit.filter(Status="bad")
    assert inducer.evaluate(model.recount(credit), only_bad).auc is None


@pytest.mark.parametrize("learner", ["c45", "bayes", "knn"])
def test_predict_probability_column_reproduces_auc(run_cli, credit, learner):
    model = inducer.learn(credit, "Status", learner=learner)
    file_name = "m.rules" if learner == "c45" else "m.model"
    model.save(file_name)
    credit.write_csv("t.csv")
    probabilities = pl.read_csv(run_cli("predict", file_name, "t.csv").stdout.encode())[
        "chance_bad"
    ]
    auc = roc_auc_score(credit["Status"] == "bad", probabilities)
    assert auc == pytest.approx(inducer.evaluate(model, credit).auc, abs=1e-3)


@pytest.mark.slow
def test_compare_and_tradeoff_report_auc(credit):
    comparison = inducer.compare(credit, "Status", learners=["bayes"], folds=3)
    assert (comparison.baseline.auc, comparison["bayes"].auc > 0.7) == (0.5, True)
    tradeoff = inducer.learn(credit.head(400), "Status", tradeoff=True).tradeoff
    assert tradeoff.points[0].auc < max(point.auc for point in tradeoff.points)
    assert "AUC" in str(comparison) and "AUC" in str(tradeoff)


def test_empty_branch_uses_parent_node_probabilities(write_temp_csv):
    from inducer.sklearn import C45Classifier

    table = write_temp_csv("c,y / u,a / u,a / u,a / v,b / v,b")
    query = pl.DataFrame({"c": ["w"]})
    model = inducer.parse(str(inducer.learn(table, learner="c45")))
    frame = inducer.read_table(table)
    estimator = C45Classifier().fit(frame.select("c"), frame["y"])
    assert model.rule_count == 2
    assert model.predict_proba(query).row(0) == (0.6, 0.4)
    assert model.ask({"c": "w"}).confidence == 0.6
    assert estimator.predict_proba(query)[0] == pytest.approx([0.6, 0.4])
