"""The `describe` command: the detected format and column statistics of a table."""

import inducer
from inducer._util.notes import suppress_notes
from inducer.cli.arguments import (
    JsonOption,
    OptionValues,
    TableArgument,
    add_all_table_read_options,
    add_help_examples,
    add_learn_options,
)
from inducer.cli.terminal import print_result
from inducer.cli.workspace import active_workspace


@add_help_examples("describe")
@add_all_table_read_options()
@add_learn_options("nominal")
def run_describe_command(
    read_options: OptionValues,
    options: OptionValues,
    table: TableArgument,
    json: JsonOption = False,
) -> None:
    """Show a table's detected format, column types and values."""
    with suppress_notes():
        input_table = active_workspace.get().resolve_table(table, read_options)
        print_result(inducer.describe(input_table, **options), json)
