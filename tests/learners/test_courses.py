"""Tests of the step-by-step traces and plots that are used for teaching."""

import re
import shlex
import shutil

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.models import format_model_logic
from support.paths import EXAMPLES_DIRECTORY, REPOSITORY_ROOT
from support.seeds import parametrize_seeds

import inducer
from inducer._util.text import format_text_table

TENIS, POINTS, PESOS = (EXAMPLES_DIRECTORY / f"{name}.csv" for name in ("tenis", "points", "pesos"))
QUERY = {"Cielo": "Soleado", "Temperatura": "Suave", "Humedad": "Alta", "Viento": "Fuerte"}
EXPECTED_PATTERNS = {
    "Tennis by ID3, with its five rules": ["0.9403", "0.2467", "0.1518", "0.5710", "0.0200", "r5:"],
    "Tennis by 1R": [r"Cielo .* 4/14  <- best", r"Humedad .* 4/14  tie"],
    "Tennis by naive Bayes": [
        "9/14 · 2/9 · 4/9 · 3/9 · 3/9 = 0.007055",
        "0.041143",
        "0.008855",
        "75.5%",
    ],
    "Objects by ID3": ["0.5409", "0.4591", "0.9183", "0.2516", r"r4:.*\notherwise"],
    "Objects with a noisy row": ["Tamaño .* 0.5216  <- best", "0.3060"],
    "Customers by ID3": ["A3 .* 0.4591  <- best", "0.3333", "0.2075", "0.1909", "0.8113"],
    "Customers by 1R": ["A3 .* 1/6  <- best"],
    "A diagonal boundary, with nominal attributes": [
        "A2 .* 0.4755  <- best",
        "0.1536",
        r"r14:.*\notherwise",
    ],
    "A diagonal boundary, with the difference as a nominal attribute": [r"r8: if Dif.*\notherwise"],
    "A diagonal boundary, with one threshold": [r"r2: if Dif > -1.*\notherwise"],
    "Weights in two clusters, by k-means": ["46.81", "63.63", "457.30"],
}


@pytest.mark.parametrize("title", EXPECTED_PATTERNS)
def test_readme_example_command_prints_expected_values(run_cli, title):
    shutil.copytree(EXAMPLES_DIRECTORY, "examples")
    commands = dict(
        re.findall(
            r"(?m)^\| ([^`|]+) \| `(.*)` \|$", (EXAMPLES_DIRECTORY / "README.md").read_text("utf-8")
        )
    )
    assert commands.keys() == EXPECTED_PATTERNS.keys()
    arguments = shlex.split(commands[title])
    result = (
        run_cli(stdin=(REPOSITORY_ROOT / arguments[1]).read_bytes())
        if arguments[0] == "<"
        else run_cli(*arguments)
    )
    assert [
        pattern for pattern in EXPECTED_PATTERNS[title] if not re.search(pattern, result.stdout)
    ] == []


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([*"ab", None]),
            st.sampled_from([1, 2, 3, None]),
            st.sampled_from("pqr"),
            st.integers(1, 2),
        ),
        min_size=4,
        max_size=14,
    ),
    st.sampled_from(
        [{"learner": "id3"}, {"learner": "c45"}, {"learner": "c45", "criterion": "gini"}]
    ),
    st.sampled_from([{"ignore": "w"}, {"weight": "w"}]),
)
def test_trace_gain_formula_evaluates_to_reported_gain(rows, learner_options, weight_options):
    table = pl.DataFrame(
        rows, {"c": pl.String, "n": pl.Int64, "y": pl.String, "w": pl.Int64}, orient="row"
    )
    for block in inducer.learn(
        table, "y", steps=True, **learner_options, **weight_options
    ).steps.split("\n\n"):
        for name, formula, result in re.findall(r"(?m)^  (\w): .*\n    gain = (.*) = (.*)", block):
            reported_gain = re.search(rf"(?m)^  {name} .*?\d\.\d{{4}} +(-?\d\.\d{{4}})", block)[1]
            assert eval(formula.replace("·", "*").replace("−", "-")) == pytest.approx(
                float(result), abs=0.002
            )
            assert float(result) == pytest.approx(float(reported_gain), abs=0.001)


def test_m_estimate_prior_is_validated_and_saved(tmp_path):
    inducer.learn(TENIS, learner="bayes", m_estimate=3, p="1/2").save(tmp_path / "m.model")
    answer = inducer.load(tmp_path / "m.model").ask(QUERY)
    positive_score = 9 / 14 * 3.5 * 5.5 * 4.5 * 4.5 / 12**4
    negative_score = 5 / 14 * 4.5 * 3.5 * 5.5 * 4.5 / 8**4
    assert answer.shares["+"] == pytest.approx(positive_score / (positive_score + negative_score))
    assert "+: 9/14 · 3.5/12 · 5.5/12 · 4.5/12 · 4.5/12" in str(answer)
    for options, message in (
        ({"p": 0.5}, "requires m_estimate="),
        ({"m_estimate": 1, "p": "1/0"}, "p= takes a probability"),
    ):
        with pytest.raises(inducer.InducerError, match=message):
            inducer.learn(TENIS, learner="bayes", **options)


def test_prune_on_uses_provided_validation_table(write_temp_csv, caplog):
    validation_table = (
        pl.read_csv(EXAMPLES_DIRECTORY / "tenis-test.csv")
        .drop("Temperatura")
        .with_columns(Day=pl.Series([*"uvwxyz"]))
    )
    model = inducer.learn(TENIS, learner="id3", prune_on=validation_table, steps=True)
    assert format_model_logic(model) == format_model_logic(
        inducer.prune_tree(inducer.learn(TENIS, learner="id3"), validation_table)
    )
    assert "6 held-out rows: u, v, w, x, y, z" in model.steps
    assert "Before pruning: 5 leaves" in inducer.draw(model, picture="pruning")._repr_svg_()
    header = "Cielo,Humedad,Viento,JugarTenis"
    inducer.learn(
        TENIS,
        learner="id3",
        prune_on=write_temp_csv(f"{header} / Soleado,Alta,Débil,+ / Lluvia,Alta,Fuerte,+"),
    )
    assert "pruning removed the whole tree" in caplog.text
    with pytest.raises(inducer.InducerError, match="class 'sí' is not among"):
        inducer.learn(
            TENIS, learner="id3", prune_on=write_temp_csv(f"{header} / Soleado,Alta,Débil,sí")
        )
    with pytest.raises(inducer.InducerError, match="held-out pruning"):
        inducer.learn(TENIS, learner="c45", prune_on=validation_table, prune="pessimistic")


def test_condition_pruning_does_not_penalize_rule_without_validation_rows(write_temp_csv):
    validation_table = write_temp_csv("Cielo,Humedad,Viento,JugarTenis / Soleado,Normal,Fuerte,+")
    trace = inducer.learn(
        TENIS, learner="id3", prune="conditions", prune_on=validation_table, steps=True
    ).steps
    assert "0 of 0" not in trace
    assert (
        "Humedad = Alta then JugarTenis = -: matches no held-out row; in training 1.0000" in trace
    )
    assert "without Humedad = Alta" not in trace


def test_show_tree_matches_learn_output(run_cli):
    for depth in ("0", "2"):
        arguments = "learn", TENIS, "--learner", "id3", "--max-depth", depth, "--force"
        assert (
            run_cli(*arguments, "--tree", "-o", "t.rules").stdout
            == run_cli("show", "t.rules", "--tree").stdout
        )
    assert (
        "the leaves of a decision tree"
        in run_cli("show", REPOSITORY_ROOT / "kb/bicycle.rules", "--tree").stderr
    )


def test_tradeoff_curve_shows_overfitting():
    credit = pl.read_csv(EXAMPLES_DIRECTORY / "credit.csv")[:600]
    model = inducer.learn(credit, learner="id3", tradeoff=True)
    stump, *_, full_tree = points = model.tradeoff.points
    assert [point.training_accuracy for point in points] == sorted(
        point.training_accuracy for point in points
    )
    assert (stump.rule_count, full_tree.rule_count) == (0, model.rule_count)
    assert full_tree.training_accuracy == inducer.evaluate(model, credit).accuracy > 0.99
    assert full_tree.accuracy < 0.85
    [training_line, *_] = inducer.draw(model, picture="tradeoff").figure.axes[0].lines
    assert [*training_line.get_ydata()] == [point.training_accuracy for point in points]


@pytest.mark.parametrize(
    "start", ["D,A", "rows 4,1", "4, 1", "(5,7),(1,1)", "(5;7) (1;1)", [[5, 7], [1, 1]], ["D", "A"]]
)
def test_kmeans_start_formats_preserve_centroid_order(start):
    model = inducer.learn(POINTS, learner="kmeans", ignore="Class", scale="none", start=start)
    assert model._centroid_history[0].tolist() == [[5, 7], [1, 1]]
    assert model.predict(POINTS).to_list()[:4:3] == [2, 1]


def test_kmeans_start_rejects_ambiguous_row_numbers():
    for start in ("45,50", [45, 50]):
        with pytest.raises(inducer.InducerError, match=r'"rows 45,50" or "\(45\),\(50\)"'):
            inducer.learn(PESOS, learner="kmeans", start=start)
    model = inducer.learn(PESOS, learner="kmeans", start="(64),(45)")
    assert (model.sizes, model._centroid_history[0].tolist()) == ([19, 32], [[64], [45]])


@parametrize_seeds
def test_kmeans_random_start_has_distinct_centroids_and_panel_per_iteration(seed):
    table = pl.DataFrame({"x": [1] * 20 + [2, 9]})
    model = inducer.learn(
        table, learner="kmeans", k=3, start="random", restarts=2, seed=seed, steps=True
    )
    assert sorted(model._centroid_history[0].ravel()) == [1, 2, 9]
    assert "Each run's inertia" in model.steps
    *panels, restart_axes = inducer.draw(model, table, picture="steps").figure.axes
    assert (len(panels), len(restart_axes.patches)) == (len(model._centroid_history), 2)


@pytest.mark.parametrize("table", [POINTS, TENIS, PESOS])
def test_knn_plot_connects_query_to_neighbors(table):
    rows = inducer.read_table(table).with_columns(y2=pl.int_range(pl.len()) % 2)
    model = inducer.learn(rows, learner="knn", k=3)
    query = rows.row(0, named=True)
    lines = inducer.draw(model, query=query).figure.axes[0].lines
    assert (
        len(lines)
        == len(model._encode_query_and_find_neighbors(model._parse_facts(query))[1].row_indices)
        >= 3
    )


def test_knn_model_file_preserves_row_names(tmp_path):
    inducer.learn(POINTS, learner="knn", k=1).save(tmp_path / "m.model")
    assert re.search(
        r"(?m)^ +G ", str(inducer.load(tmp_path / "m.model").ask({"x": 3.5, "y": 2.4}))
    )


def test_knn_cosine_distance_uses_unscaled_values():
    table = pl.DataFrame({"x": [4.5, 9, -3], "y": [5, 1, 2], "c": [*"abb"]})
    model = inducer.learn(table, learner="knn", k=1, distance="cosine")
    assert "0.001382" in str(model.ask({"x": 1, "y": 1}))


def test_compare_reports_fold_sizes_mean_and_pooled_accuracy():
    result = inducer.compare(TENIS, learners="id3")
    score = result["id3"]
    assert (sum(result.fold_row_counts), len(result.fold_row_counts)) == (14, 10)
    assert score.mean_fold_accuracy == pytest.approx(np.mean(score.fold_accuracies))
    assert score.accuracy == pytest.approx(
        np.average(score.fold_accuracies, weights=result.fold_row_counts)
    )


@pytest.mark.parametrize(
    "options",
    [{"let": "Dif = A1 - A2"}, {}, {"max_depth": 1}, {"nominal": "all"}, {"nominal": "A1"}],
)
def test_regions_plot_uses_table_axes_and_no_boundary_crosses_points(options):
    table = inducer.read_table(EXAMPLES_DIRECTORY / "diagonal.csv")
    model = inducer.learn(table, learner="id3", **options)
    axes = inducer.draw(model, table, picture="regions").figure.axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("A1", "A2")
    pixels = axes.images[0].get_array()
    left, right, bottom, top = axes.images[0].get_extent()

    def get_pixel_class(x, y):
        return pixels[
            int((y - bottom) / (top - bottom) * len(pixels)),
            int((x - left) / (right - left) * pixels.shape[1]),
        ]

    for label, scatter in enumerate(axes.collections):
        for x, y in scatter.get_offsets():
            adjacent_classes = {
                get_pixel_class(x + dx, y + dy) for dx in (-0.1, 0.1) for dy in (-0.1, 0.1)
            }
            assert adjacent_classes == {label} or (
                "max_depth" in options and len(adjacent_classes) == 1
            )


def test_divisive_trace_numbers_splits_consecutively():
    trace = inducer.learn(
        POINTS, learner="hierarchy", linkage="divisive", ignore="Class", steps=True
    ).steps
    assert re.findall(r"Split (\d+)", trace) == [*"1234567"]


def test_prune_reports_retained_dependency_rule(write_temp_csv, caplog):
    model = inducer.parse("if x > 1 then a = p\nlink: if a = p then y = no\notherwise y = no")
    for result in (inducer.prune(model, write_temp_csv("x,y / 2,no / 0,no")), inducer.prune(model)):
        assert result.retained_rule_notes == (
            "link was left as it is, so that some rule still reads a.",
        )
        assert str(result).startswith("Nothing else can be removed")
    assert "link was left" in caplog.text


def test_grid_aligns_numbers_at_decimal_point():
    assert format_text_table([["d"], ["0.7071"], ["12"], ["1.80"]], ">").split("\n")[1:] == [
        " 0.7071",
        "12",
        " 1.80",
    ]
