"""The `repr`, notebook display and JSON form of models and results."""

import html
import json
import re

import pytest
from support.paths import EXAMPLES_DIRECTORY

import inducer

TENNIS_PATH = EXAMPLES_DIRECTORY / "tenis.csv"
POINTS_PATH = EXAMPLES_DIRECTORY / "points.csv"
FACTS = {"Cielo": "Soleado", "Humedad": "Alta", "Viento": "Fuerte"}


@pytest.fixture(scope="module")
def models():
    models = {name: inducer.learn(TENNIS_PATH, learner=name) for name in ("id3", "bayes", "knn")}
    models["vote"] = inducer.combine("decide JugarTenis by vote of id3, bayes, knn", models)
    for name in ("kmeans", "hierarchy"):
        models[name] = inducer.learn(POINTS_PATH, learner=name, ignore="Class")
    return models


@pytest.fixture(scope="module")
def results(models, tmp_path_factory):
    model = models["id3"]
    model.save(rules_path := tmp_path_factory.mktemp("rules") / "tenis.rules")
    evaluation = inducer.evaluate(model, TENNIS_PATH, by="Viento")
    difference = inducer.diff(model, inducer.learn(TENNIS_PATH, learner="1r"), TENNIS_PATH)
    return [
        evaluation,
        evaluation.groups,
        difference,
        difference.table,
        model.ask(FACTS),
        model.ask({}),
        models["kmeans"].elbow,
        inducer.check(model),
        inducer.compare(TENNIS_PATH, learners="id3", folds=2, curve=True),
        inducer.describe(TENNIS_PATH),
        inducer.evaluate(models["kmeans"], POINTS_PATH),
        inducer.how_to_get(model, "+", FACTS),
        inducer.learn(TENNIS_PATH, learner="id3", tradeoff=True).tradeoff,
        inducer.learn(TENNIS_PATH, learner="id3", mimic=models["bayes"]).fidelity,
        inducer.prune(model),
        inducer.prune(model, TENNIS_PATH),
        inducer.spread(model, TENNIS_PATH, by="Viento"),
        inducer.verify(model, TENNIS_PATH, "python"),
        inducer.why_not(model, "+", FACTS),
        next(inducer.watch(rules_path, TENNIS_PATH)),
    ]


def test_repr_of_model_or_result_is_one_short_line(models, results):
    other_objects = [
        models["id3"].tree,
        models["hierarchy"].dendrogram,
        inducer.draw(models["id3"]),
        inducer.report(models["id3"], TENNIS_PATH),
    ]
    for instance in (*models.values(), *results, *other_objects):
        class_name = type(instance).__name__
        assert re.fullmatch(rf"<{class_name}: .{{1,120}}>", repr(instance))
        assert class_name in inducer.__all__


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("if x > 1 then y = a\notherwise y = b", "<RuleModel: target 'y', 1 rule>"),
        ("if x > 1 then y = a\nif x > 2 then z = b", "<RuleModel: targets ['y', 'z'], 2 rules>"),
        ("", "<RuleModel: targets [], 0 rules>"),
    ],
)
def test_repr_of_rule_model_names_its_targets(text, expected):
    assert repr(inducer.parse(text)) == expected


def test_repr_html_of_model_or_result_contains_full_text(models, results):
    for instance in (*models.values(), *results):
        assert html.escape(str(instance)) in instance._repr_html_()


def test_to_dict_of_result_contains_only_json_types(results):
    for result in results:
        assert json.loads(json.dumps(result.to_dict()))
