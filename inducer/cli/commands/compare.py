"""The `compare` command: cross-validation of several learners."""

from typing import Annotated

from typer import Option

import inducer
from inducer.cli.arguments import (
    JsonOption,
    OptionalStrings,
    OptionValues,
    OutputOption,
    PlotNameOption,
    TableArgument,
    add_all_table_read_options,
    add_help_examples,
    add_learn_options,
    add_output_overwrite_check,
)
from inducer.cli.terminal import display_progress, print_output, print_result, print_to_stderr
from inducer.cli.workspace import active_workspace, validate_plot_options
from inducer.evaluation.learner_specs import SHARED_OPTION_NAMES


@add_help_examples("compare --learners id3,bayes", "compare --curve -o curves.svg")
@add_all_table_read_options()
@add_output_overwrite_check
@add_learn_options(
    *SHARED_OPTION_NAMES,
    "holdout",
    "max_rules",
    "max_conditions",
    "find",
    "budget",
    "rises_with",
    "falls_with",
    "plain",
    "k",
    "smoothing",
)
def run_compare_command(
    read_options: OptionValues,
    options: OptionValues,
    table: TableArgument,
    learners: Annotated[
        OptionalStrings,
        Option(
            "--learners",
            "--learner",
            metavar="LIST",
            help='Learners to compare, such as "c45,knn k=1,knn k=9".',
        ),
    ] = None,
    folds: Annotated[
        int | None, Option(metavar="N", help="Number of cross-validation folds. Default: 10.")
    ] = None,
    curve: Annotated[bool, Option("--curve", help="Add learning curves.")] = False,
    steps: Annotated[bool, Option("--steps", help="First show each fold's accuracy.")] = False,
    output: OutputOption = None,
    picture: PlotNameOption = None,
    json: JsonOption = False,
) -> None:
    """Cross-validate learners on the same folds. -o FILE.svg or .png plots the results."""
    validate_plot_options(output, picture, "-o")
    options |= {"learners": learners or (), "folds": folds, "curve": curve}
    with display_progress():
        input_table = active_workspace.get().resolve_table(table, read_options)
        comparison = inducer.compare(input_table, **options)
    if steps and not json:
        print_output(comparison.steps + "\n\n")
    print_result(comparison, json)
    if output is not None:
        inducer.draw(comparison, picture=picture).save(output)
        print_to_stderr(f"Saved the plot to {output}.")
