"""The `report` command: an HTML validation report of a model."""

from typing import Annotated

from typer import Option

import inducer
from inducer.cli.arguments import (
    ForOption,
    ModelArgument,
    OptionalStrings,
    OptionValues,
    OutputOption,
    TableArgument,
    add_all_table_read_options,
    add_help_examples,
    add_learn_options,
    add_output_overwrite_check,
)
from inducer.cli.terminal import display_progress, print_to_stderr
from inducer.cli.workspace import active_workspace, require_output_path_differs_from_inputs
from inducer.errors import InducerError


@add_help_examples("report -o risk.html", "report --holdout --by Job -o risk.html")
@add_all_table_read_options()
@add_output_overwrite_check
@add_learn_options("weight", "holdout", "holdout_where", "seed")
def run_report_command(
    read_options: OptionValues,
    options: OptionValues,
    path: ModelArgument,
    table: TableArgument,
    output: OutputOption = None,
    by: Annotated[
        OptionalStrings,
        Option(metavar="COLS", help="Add metrics per group (per month for a date column)."),
    ] = None,
    with_rows: Annotated[
        bool, Option("--examples", help="Include some misclassified rows of the table.")
    ] = False,
    for_: ForOption = None,
) -> None:
    """Write a standalone HTML validation report for a model."""
    if output is None:
        raise InducerError("specify the output file: -o report.html")
    workspace = active_workspace.get()
    model = workspace.resolve_model(path, for_)
    require_output_path_differs_from_inputs(output, path, *model._iter_dependency_paths(), table)
    with display_progress():
        input_table = workspace.resolve_table(table, read_options)
        report = inducer.report(model, input_table, by=by or (), examples=with_rows, **options)
    report.save(output)
    print_to_stderr(f"Saved the report to {output}.")
