"""The `import` command: rules from SQL CASE expressions or a decision table."""

from typing import Annotated

from typer import Argument, Option

import inducer
from inducer.cli.arguments import (
    OptionValues,
    OutputOption,
    add_help_examples,
    add_output_overwrite_check,
    add_table_read_options,
)
from inducer.cli.terminal import display_progress, print_output, print_to_stderr
from inducer.cli.workspace import (
    active_workspace,
    format_model_size,
    require_output_path_differs_from_inputs,
    validate_model_output_path,
)


@add_help_examples("import risk.sql --dialect postgres", "import policy.xlsx as policy")
@add_table_read_options("sheet", "encoding", "separator", "decimal")
@add_output_overwrite_check
def run_import_command(
    read_options: OptionValues,
    path: Annotated[str, Argument(metavar="FILE", help="SQL, or a decision table in xlsx or CSV.")],
    output: OutputOption = None,
    target: Annotated[
        str | None, Option(metavar="NAME", help="The target column, or a name for a CASE result.")
    ] = None,
    dialect: Annotated[
        str | None, Option(metavar="NAME", help="SQL dialect, as for export. Default: duckdb.")
    ] = None,
) -> None:
    """Import rules from SQL CASE expressions or a decision table."""
    require_output_path_differs_from_inputs(output, path)
    validate_model_output_path(output, is_rule_model=True)
    with display_progress():
        model = inducer.import_rules(path, target=target, dialect=dialect, **read_options)
    if output is None:
        print_output(model)
    else:
        model.save(output)
        print_to_stderr(f"Saved {format_model_size(model)} to {output}.")
    active_workspace.get().register_learned_model(model, "imported", output)
