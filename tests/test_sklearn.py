"""Tests of the scikit-learn estimators."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from support.paths import EXAMPLES_DIRECTORY

import inducer
from inducer import sklearn as estimators

ESTIMATOR_NAMES = [
    name
    for name in dir(estimators)
    if name.endswith(("Classifier", "Clusterer")) and not name.startswith("_")
]
CREDIT_FRAME = pd.read_csv(EXAMPLES_DIRECTORY / "credit.csv")[:200]
X = CREDIT_FRAME.drop(columns="Status")
Y = CREDIT_FRAME["Status"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_estimator_passes_sklearn_checks(name):
    results = check_estimator(getattr(estimators, name)(), on_fail=None, on_skip=None)
    assert len(results) > 40
    failures = [
        (result["check_name"], result["exception"])
        for result in results
        if result["status"] == "failed"
    ]
    assert failures == []


@pytest.mark.parametrize("name", [name for name in ESTIMATOR_NAMES if name.endswith("Classifier")])
def test_fit_with_text_and_missing_values_matches_learn(name):
    estimator = getattr(estimators, name)().fit(X, Y)
    model = inducer.learn(CREDIT_FRAME, "Status", learner=estimator.learner)
    assert str(estimator.model_) == str(model)
    assert estimator.predict(X).tolist() == model.predict(X).to_list()


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (estimators.KNNClassifier(), {"k": [1, 9]}),
        (estimators.RuleClassifier(), {"max_rules": [1, 3]}),
        (estimators.KMeansClusterer(restarts=1), {"k": [2, 3]}),
    ],
)
def test_grid_search_over_pipeline_applies_parameters(estimator, grid):
    column_selector = make_column_transformer(("passthrough", ["Job", "Income", "Seniority"]))
    pipeline = make_pipeline(column_selector.set_output(transform="pandas"), estimator)
    grid = {f"{pipeline.steps[1][0]}__{name}": values for name, values in grid.items()}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(X, Y)
    assert len(set(search.cv_results_["mean_test_score"])) == 2


def test_fit_ignores_index_and_treats_pandas_na_as_missing():
    expected = estimators.BayesClassifier().fit(X, Y).predict_proba(X)
    named_index_frame = X.rename_axis("row")
    object_array = X.convert_dtypes().to_numpy()
    for table in (named_index_frame, object_array):
        actual = estimators.BayesClassifier().fit(table, Y).predict_proba(table)
        assert actual == pytest.approx(expected)


def test_options_accept_numpy_arrays_and_scalars():
    points = X[["Age", "Amount"]].to_numpy()
    from_centroids = estimators.KMeansClusterer(start=points[:2]).fit(points)
    from_row_numbers = estimators.KMeansClusterer(start=np.array([1, 2])).fit(points)
    assert from_centroids.labels_.tolist() == from_row_numbers.labels_.tolist()
    clusterer = estimators.KMeansClusterer(
        k=np.int64(2), restarts=np.int64(2), ignore=X.columns[1:]
    )
    assert list(clusterer.fit(X).model_.inputs) == ["Seniority"]
