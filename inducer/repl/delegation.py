"""Invocation of CLI commands from the REPL, with the current model and table as defaults."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import typer

from inducer._util.suggestions import format_suggestion
from inducer.cli.arguments import insert_default_holdout_fraction
from inducer.errors import InducerError
from inducer.repl.session import ALL_KEYWORD, Session

TyperCommandObject = Any  # typer does not export its command classes
NO_TABLE_FLAG = "--no-table"
MODEL_EXTENSIONS = (".rules", ".model")


@cache
def get_app_commands(app: typer.Typer) -> dict[str, TyperCommandObject]:
    """Return the commands of the typer `app` by name, except `repl` and `lsp`."""
    group: TyperCommandObject = typer.main.get_command(app)
    return {
        name: command for name, command in group.commands.items() if name not in ("repl", "lsp")
    }


def get_option_metavars(command: TyperCommandObject) -> dict[str, str | None]:
    """Map each option name of `command`, such as `--output`, to its metavar, or None for a flag."""
    options = (parameter for parameter in command.params if parameter.param_type_name == "option")
    return {
        name: None if option.is_flag else option.metavar
        for option in options
        for name in (*option.opts, *option.secondary_opts)
    }


def get_argument_metavars(command: TyperCommandObject) -> list[str]:
    """Return the metavars of the positional arguments of `command`, in order."""
    return [
        parameter.metavar for parameter in command.params if parameter.param_type_name == "argument"
    ]


def find_positional_indices(command: TyperCommandObject, words: Sequence[str]) -> list[int]:
    """Return the indices of the `words` that are neither options of `command` nor option values."""
    option_metavars = get_option_metavars(command)
    indices = []
    is_option_value = False
    for index, word in enumerate(words):
        if is_option_value:
            is_option_value = False
            continue
        is_option = word.startswith("-") and len(word) > 1
        if not is_option:
            indices.append(index)
        is_option_value = bool(option_metavars.get(word))
    return indices


def fill_default_arguments(
    session: Session, command: TyperCommandObject, words: Sequence[str]
) -> list[str]:
    """Return the arguments `words` of `command`, adding the current model and table if omitted.

    `--no-table` suppresses the default table, and is removed from the result.
    """
    split_words = (word.split("=", 1) if word.startswith("--") else [word] for word in words)
    words = insert_default_holdout_fraction([part for parts in split_words for part in parts])
    if {"-h", "--help"} & set(words):
        return words
    positional_indices = find_positional_indices(command, words)
    positionals = [words[index] for index in positional_indices]
    metavars = get_argument_metavars(command)
    model_names = session.list_model_names()
    is_model = [
        word in model_names or word.lower().endswith(MODEL_EXTENSIONS) for word in positionals
    ]

    leading_arguments: list[str] = []
    if metavars[0] == "MODEL" and not positionals:
        leading_arguments = [session.get_loaded_model().name]
    elif metavars[0] == "MODEL" and not is_model[0]:
        first_word = positionals[0]
        is_fact_or_table = (
            "=" in first_word or "." in first_word or session.find_table_name(first_word)
        )
        if is_fact_or_table:
            leading_arguments = [session.get_loaded_model().name]
        elif command.name == "ask" and first_word != ALL_KEYWORD:
            raise InducerError(
                f"no model is named '{first_word}'. {format_suggestion(first_word, model_names)} "
                'Quote a fact that contains spaces: "Job=part time".'
            )
    elif metavars[0] == "OLD" and not any(is_model[:2]):
        leading_arguments = [_require_current_model_path(session), session.get_loaded_model().name]
    elif metavars[0] == "OLD" and is_model[:2] != [True, True]:
        current_model_name = session.get_loaded_model().name
        words.insert(positional_indices[0] + 1, current_model_name)
        positionals.append(current_model_name)

    if "--row" in words and "--table" not in words and "--row" in get_option_metavars(command):
        words += ["--table", _require_current_table_name(session)]
    positional_count = len(leading_arguments) + len(positionals)
    if NO_TABLE_FLAG not in words and positional_count < len(metavars):
        next_metavar = metavars[positional_count]
        ignores_table = command.name == "show" and not {"-o", "--output"} & set(words)
        if next_metavar == "TABLE" or (
            next_metavar == "[TABLE]" and session.current_table_name and not ignores_table
        ):
            words.append(_require_current_table_name(session))
    return [*leading_arguments, *(word for word in words if word != NO_TABLE_FLAG)]


def _require_current_model_path(session: Session) -> str:
    """Return the current model's file path, prefixed with `./` if a loaded model has that name."""
    path = session.get_loaded_model().file_state.path
    if path is None:
        raise InducerError(
            "this model has no file to compare it with. Specify a baseline: diff OLD"
        )
    return os.path.join(".", path) if path in session.state.entries else path


def _require_current_table_name(session: Session) -> str:
    if session.current_table_name is None:
        raise InducerError("there is no table yet. Specify one, or load one: load credit.csv")
    return session.current_table_name


def invoke_command(
    name: str,
    command: TyperCommandObject,
    words: Sequence[str],
    callback_override: Callable[[typer.Context], None] | None = None,
) -> None:
    """Parse `words` as the arguments of `command`, and run it or else `callback_override`.

    Raises:
        InducerError: The arguments are invalid. The message refers to the help for `name`.
    """
    callback = callback_override or command.invoke
    try:
        with command.make_context(name, list(words), help_option_names=["-h", "--help"]) as context:
            callback(context)
    except typer.Exit:
        pass
    except typer.TyperException as error:
        raise InducerError(f"{error.format_message().rstrip('.')}. See: help {name}") from None
