"""Tests of model plots and of tree reconstruction from rules."""

from itertools import combinations

import polars as pl
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from support.models import predict_tree_labels
from support.paths import EXAMPLES_DIRECTORY

import inducer
from inducer.models.tree_reconstruction import reconstruct_tree

CREDIT = inducer.read_table(EXAMPLES_DIRECTORY / "credit.csv")[:300]
TENIS = EXAMPLES_DIRECTORY / "tenis.csv"


@pytest.mark.parametrize(
    "options",
    [{"learner": "id3"}, {"learner": "c45", "group": True}, {"learner": "1r"}, {"max_rules": 6}],
)
def test_plot_labels_do_not_overlap_or_exceed_figure(options):
    figure = inducer.draw(inducer.learn(CREDIT, **options)).figure
    renderer = FigureCanvasAgg(figure).get_renderer()
    boxes = [text.get_window_extent(renderer) for text in figure.axes[0].texts if text.get_text()]
    assert len(boxes) > 5
    assert not any(
        first.padded(-1).overlaps(second.padded(-1)) for first, second in combinations(boxes, 2)
    )
    assert all(figure.bbox.contains(*box.p0) and figure.bbox.contains(*box.p1) for box in boxes)


def test_svg_is_deterministic_and_preserves_special_characters(run_cli):
    pl.DataFrame({"Tamaño": ["Pequeño", "$a_b$"] * 2, "y": ["sí", "<no>"] * 2}).write_csv("t.csv")
    for name in ("a.svg", "b.svg"):
        assert run_cli("learn", "t.csv", "--learner", "id3", "--draw", name).exit_code == 0
    with (
        open("a.svg", encoding="utf-8") as first_file,
        open("b.svg", encoding="utf-8") as second_file,
    ):
        svg = first_file.read()
        assert svg == second_file.read()
    assert all(text in svg for text in ("Tamaño", "Pequeño", "$a_b$", "&lt;no&gt;"))


def test_tree_is_reconstructed_from_saved_rules():
    model = inducer.learn(TENIS, learner="id3")
    assert str(reconstruct_tree(inducer.parse(str(model)))) == str(model.tree)


@pytest.mark.parametrize(
    "options",
    [
        {"learner": "id3"},
        {"learner": "c45"},
        {"learner": "1r"},
        {"learner": "id3", "nominal": "Time"},
    ],
)
def test_reconstructed_tree_predicts_same_as_rules(options):
    from inducer.data.loading import open_table

    model = inducer.parse(str(inducer.learn(CREDIT, **options)))
    columns = model._read_input_columns(open_table(EXAMPLES_DIRECTORY / "credit.csv"))
    assert (
        predict_tree_labels(reconstruct_tree(model), columns)
        == model._predict_rows(columns).gather_predictions().codes.tolist()
    )


@pytest.mark.parametrize("second_condition", ["b = 1", "a > 0", "a >= 2", "a > 1 or b = 1"])
def test_non_tree_rules_are_plotted_as_list(second_condition):
    model = inducer.parse(
        f"if a <= 1 then y = p\nif {second_condition} then y = q\notherwise y = r"
    )
    assert reconstruct_tree(model) is None
    assert "otherwise" in inducer.draw(model)._repr_svg_()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "expected_texts"),
    [
        (
            {"learner": "kmeans", "restarts": 1},
            {"elbow": "inertia", "clusters": "principal", "centres": "Home"},
        ),
        ({"learner": "hierarchy", "k": 3}, {"dendrogram": "rows)", "clusters": "principal"}),
    ],
)
def test_cluster_plots_contain_expected_text(options, expected_texts):
    model = inducer.learn(CREDIT[:80], **options)
    for plot_type, text in expected_texts.items():
        assert text in inducer.draw(model, CREDIT, picture=plot_type)._repr_svg_()


def test_regions_plot_is_colored_by_predicted_class():
    model = inducer.parse("let gap = A1 - A2\nif gap <= -1 then Clase = 1\notherwise Clase = 0")
    (image,) = (
        inducer.draw(model, EXAMPLES_DIRECTORY / "diagonal.csv", picture="regions")
        .figure.axes[0]
        .images
    )
    top_left, bottom_right = image.get_array()[-1, 0], image.get_array()[0, -1]
    assert (model.classes[top_left], model.classes[bottom_right]) == ("1", "0")


def test_rules_with_reachable_default_are_plotted_as_list():
    options = {"learner": "id3", "prune": "conditions", "estimate": "pessimistic"}
    assert (
        "otherwise"
        in inducer.draw(inducer.learn(EXAMPLES_DIRECTORY / "tenis.csv", **options))._repr_svg_()
    )
