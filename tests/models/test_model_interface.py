"""Tests of the interface that makes all model types interchangeable."""

import json
import xml.etree.ElementTree as ET

import numpy as np
import polars as pl
import pytest

import inducer

MODEL_OPTIONS = {
    **{name: {"learner": name, "target": "y"} for name in ("rules", "c45", "id3", "1r", "bayes")},
    "knn": {"learner": "knn", "target": "y"},
    "knn cosine": {"learner": "knn", "target": "y", "distance": "cosine", "votes": "weighted"},
    "kmeans": {"learner": "kmeans", "k": 3},
    "kmeans with target": {"learner": "kmeans", "k": 4, "target": "y", "distance": "manhattan"},
    "hierarchy": {"learner": "hierarchy", "k": 3},
    "divisive with target": {"learner": "hierarchy", "k": 4, "target": "y", "linkage": "divisive"},
}


def make_mixed_table(seed, row_count=40):
    rng = np.random.default_rng(seed)
    size = rng.normal(size=row_count).round(2)
    color = rng.choice(["añil", "<b>", "$x$"], row_count)
    frame = pl.DataFrame(
        {
            "size (cm)": size,
            "^a.*$": color,
            "paid": rng.random(row_count) < 0.5,
            "day": pl.Series(rng.integers(19000, 19400, row_count)).cast(pl.Int32).cast(pl.Date),
            "same": np.ones(row_count),
            "y": np.where((size > 0.3) | (color == "añil"), "sí", "no"),
        }
    )
    columns_with_nulls = (column.scatter(rng.choice(row_count, 3), None) for column in frame[:, :4])
    return pl.DataFrame([*columns_with_nulls, *frame[:, 4:]])


TRAIN_TABLE = make_mixed_table(0)
TEST_TABLE = make_mixed_table(1, 12)


@pytest.fixture(scope="module", params=MODEL_OPTIONS)
def options(request):
    return {**MODEL_OPTIONS[request.param], "let": 'double = 2 * "size (cm)"'}


@pytest.fixture(scope="module")
def model(options):
    return inducer.learn(TRAIN_TABLE, **options)


def save_model(model, output_directory, stem="m"):
    path = (
        output_directory / f"{stem}.{'rules' if isinstance(model, inducer.RuleModel) else 'model'}"
    )
    model.save(path)
    return path


def test_ask_matches_predict(model):
    predicted = model.predict(TEST_TABLE)
    probabilities = model.predict_proba(TEST_TABLE)
    assert predicted.name == model.target
    assert probabilities.columns == list(model.classes)
    for row, label, expected in zip(
        TEST_TABLE.to_dicts(), predicted, probabilities.rows(), strict=True
    ):
        answer = model.ask(row)
        assert answer.value == label
        assert answer.explanation.startswith(f"{model.target} = {label}\n")
        if answer.shares is not None:
            assert list(answer.shares.values()) == pytest.approx(expected)
            assert sum(expected) == pytest.approx(1)
        json.dumps(answer.to_dict(), allow_nan=False)


def test_predict_is_independent_of_batch_and_column_order(model):
    reversed_columns = pl.DataFrame(TEST_TABLE.get_columns()[::-1])
    assert [model.predict(reversed_columns[index])[0] for index in range(len(TEST_TABLE))] == list(
        model.predict(TEST_TABLE)
    )
    assert model.predict(TEST_TABLE.clear()).is_empty()


def test_model_is_identical_after_reload_and_retraining(model, options, tmp_path):
    path = save_model(model, tmp_path)
    loaded = inducer.load(path)
    assert str(loaded) == str(model)
    assert loaded.predict_proba(TEST_TABLE).equals(model.predict_proba(TEST_TABLE))
    assert save_model(loaded, tmp_path, "again").read_bytes() == path.read_bytes()
    assert (
        save_model(inducer.learn(TRAIN_TABLE, **options), tmp_path, "anew").read_bytes()
        == path.read_bytes()
    )


def test_ask_without_facts_returns_class_priors(model):
    answer = model.ask()
    counts = (
        TRAIN_TABLE["y"].value_counts().sort("y")["count"] if model._has_target else model.sizes
    )
    assert list(answer.shares.values()) == pytest.approx(np.array(counts) / len(TRAIN_TABLE))


def test_predict_handles_missing_unknown_and_extreme_values(model, caplog):
    table = pl.DataFrame(
        [pl.Series(column.name, [None] * 3, column.dtype) for column in TEST_TABLE]
    )
    table = table.replace_column(0, pl.Series("size (cm)", [None, 1e308, -1e308]))
    table = table.replace_column(1, pl.Series("^a.*$", [None, "verde", "añil"]))
    assert not model.predict(table).has_nulls()
    assert not np.isnan(model.predict_proba(table).fill_null(0).to_numpy()).any()
    assert ("is not a known category" in caplog.text) == ("^a.*$" in model.inputs)


def test_predict_rejects_table_with_missing_column(model):
    with pytest.raises(inducer.InducerError, match="no column"):
        model.predict(pl.DataFrame({"other": [1]}))


def test_commands_accept_every_model_type(model, run_cli, tmp_path):
    path = save_model(model, tmp_path)
    TRAIN_TABLE.write_csv("t.csv")
    assert run_cli("show", path).stdout.strip() == str(model).strip()
    predicted = pl.read_csv(run_cli("predict", path, "t.csv").stdout.encode())
    assert list(predicted[f"predicted_{model.target}"]) == list(model.predict(TRAIN_TABLE))
    assert json.loads(run_cli("eval", path, "t.csv", "--json").stdout)["rows"] == len(TRAIN_TABLE)
    assert (
        json.loads(run_cli("ask", path, "paid=true", "--json").stdout)["attribute"] == model.target
    )
    mimic_result = run_cli(
        "learn", "t.csv", "--mimic", path, "--learner", "id3", "-o", "mimic.rules"
    )
    assert "fidelity" in mimic_result.stdout
    assert inducer.load("mimic.rules").target == model.target


def test_svg_keeps_text_elements_and_html_is_escaped(model):
    assert ET.fromstring(inducer.draw(model, TRAIN_TABLE)._repr_svg_()).findall(".//{*}text")
    assert "<b>" not in model._repr_html_()


@pytest.mark.parametrize("learner", ["bayes", "knn", "kmeans", "hierarchy"])
def test_learn_handles_degenerate_tables(learner, write_temp_csv):
    single_row_model = inducer.learn(write_temp_csv("x,y / 1,a"), "y", learner=learner)
    assert single_row_model.ask({"x": 5}).value == "a"
    constant_model = inducer.learn(write_temp_csv("x,y / 1,a / 1,b / 1,b"), "y", learner=learner)
    assert constant_model.ask({"x": 5}).shares == pytest.approx({"a": 1 / 3, "b": 2 / 3})
    assert "nan" not in f"{single_row_model}{constant_model}".lower()
    with pytest.raises(inducer.InducerError, match="no column is left"):
        inducer.learn(write_temp_csv("x,y / ,a / ,b"), "y", learner=learner)
    with pytest.raises(inducer.InducerError, match="'x' are too large"):
        inducer.learn(write_temp_csv("x,y / 1e300,a / -1e300,b"), "y", learner=learner)


@pytest.mark.parametrize("learner", ["knn", "kmeans", "hierarchy"])
def test_learn_rejects_k_above_row_count(learner, write_temp_csv):
    with pytest.raises(inducer.InducerError, match="k=3 exceeds the 2 rows"):
        inducer.learn(write_temp_csv("x,y / 1,a / 2,b"), learner=learner, k=3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("learn t.csv --learner bayes -o b.rules", "must have the extension .model"),
        ("learn t.csv -o b.model", "saved as text. Use the extension .rules"),
        ("learn t.csv -o b.svg", "use --draw"),
        ("learn t.csv --learner knn -k 0", "-k takes an integer of 1 or more, or auto"),
        ("learn t.csv --learner knn -k 2.5", "-k takes an integer"),
        ("learn t.csv -k 3", "--learner knn or kmeans or hierarchy"),
        ("learn t.csv --learner bayes --smoothing 2 --m-estimate 1", "not both"),
        ("learn t.csv --learner hierarchy --linkage ward --distance cosine", "euclidean only"),
        ("learn t.csv --learner kmeans --holdout", "requires --target"),
        (
            "learn t.csv --learner kmeans --start 1,99",
            "'99' in --start is neither an initialisation method nor a training row",
        ),
        ("learn t.csv --learner kmeans --start 1,2 -k 3", "specifies 2 centroids"),
        ("learn t.csv --learner kmeans --start randm", "Did you mean 'random'"),
        ("prune m.model t.csv", "--mimic"),
        ("eval m.model t.csv --update", "--mimic"),
        ("show m.model -o m.pdf", ".svg or .png"),
        ("show m.model -o m.svg --picture elbow", "-k auto"),
        ("ask m.model --for z", "target is 'y'"),
    ],
)
def test_commands_report_invalid_arguments(run_cli, arguments, message):
    TRAIN_TABLE.write_csv("t.csv")
    inducer.learn(TRAIN_TABLE, learner="bayes").save("m.model")
    result = run_cli(*arguments.split())
    assert result.exit_code == 2
    assert message in result.stderr
