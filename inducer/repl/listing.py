"""Listings of a knowledge base's rules: all of them, or those of one file or one conclusion."""

from collections.abc import Iterator
from typing import Annotated

from typer import Argument

from inducer._util.suggestions import format_suggestion
from inducer._util.text import format_text_table
from inducer.cli.arguments import add_help_examples
from inducer.cli.terminal import print_output, print_to_stderr
from inducer.cli.workspace import format_model_size
from inducer.errors import InducerError
from inducer.models.rules import RuleModel
from inducer.repl.loaded_model import LoadedModel
from inducer.repl.session import Session, get_current_session
from inducer.repl.used_files import get_attributes_concluded_in_own_file
from inducer.syntax.formatter import format_if_then, format_statement
from inducer.syntax.nodes import CutoffStatement, DecideStatement, Rule, Statement

ModelOrAttributeArgument = Annotated[str | None, Argument(metavar="[MODEL|ATTRIBUTE]")]


def get_import_alias_prefix(session: Session, entry: LoadedModel) -> str:
    """Return the `alias.` prefix for the rule names of an imported model; "" for any other."""
    for alias, used_model in session.get_imported_models().items():
        if used_model.real_path == entry.real_path:
            return f"{alias}."
    return ""


def _list_current_and_imported_models(session: Session) -> list[LoadedModel]:
    """List the REPL's current model, followed by the model of each file that it imports."""
    # The reversal makes the first alias of a file take precedence.
    used_models_by_path = {
        used_model.real_path: used_model
        for used_model in reversed(session.get_imported_models().values())
    }
    used_models = reversed(used_models_by_path.values())
    return [
        session.get_loaded_model(),
        *(session.get_or_load_imported_model(model) for model in used_models),
    ]


def list_all_concluded_attributes(session: Session) -> list[str]:
    """Return the attributes that the current model of `session` and its imports conclude."""
    models = [
        session.get_loaded_model().model,
        *(used_model.model for used_model in session.get_imported_models().values()),
    ]
    return list(
        dict.fromkeys(
            name for model in models for name in get_attributes_concluded_in_own_file(model)
        )
    )


def find_models_by_name_or_concluded_attribute(
    session: Session, model_or_attribute: str | None
) -> list[LoadedModel]:
    """Find the loaded model named `model_or_attribute`, or else those computing that attribute.

    None selects the current model. An attribute is searched in the current model and its imports.

    Raises:
        InducerError: No model or conclusion has that name.
    """
    if model_or_attribute is None or model_or_attribute in session.list_model_names():
        return [session.get_loaded_model(model_or_attribute)]
    concluding_entries = [
        entry
        for entry in _list_current_and_imported_models(session)
        if model_or_attribute in get_attributes_concluded_in_own_file(entry.model)
    ]
    if concluding_entries:
        return concluding_entries
    known_names = [*session.list_model_names(), *list_all_concluded_attributes(session)]
    suggestion = format_suggestion(model_or_attribute, known_names)
    raise InducerError(f"no model or conclusion is named '{model_or_attribute}'. {suggestion}")


def _is_rule_or_policy_for_attribute(statement: Statement, attribute: str | None) -> bool:
    """Return whether `statement` is a rule or decision policy for `attribute` (any, if None)."""
    if isinstance(statement, Rule):
        return attribute in (None, statement.attribute)
    if isinstance(statement, CutoffStatement | DecideStatement):
        return attribute in (None, statement.name)
    return False


def _iter_rule_listing_rows(
    model: RuleModel, number_prefix: str, attribute: str | None
) -> Iterator[list[str]]:
    """Yield the table rows [number, name, text] that list a model's rules for `attribute`."""
    for rule_number, rule in enumerate(model._program.find_statements(Rule), 1):
        if _is_rule_or_policy_for_attribute(rule, attribute):
            keep_label = "keep " if rule.has_keep_flag else ""
            yield [
                f"{number_prefix}{rule_number}",
                keep_label + (rule.name or ""),
                format_if_then(rule),
            ]
    for statement in model._program.rule_file.statements:
        if not isinstance(statement, Rule) and _is_rule_or_policy_for_attribute(
            statement, attribute
        ):
            yield ["", "", format_statement(statement)]


def print_numbered_rules(
    session: Session, entries: list[LoadedModel], attribute: str | None = None
) -> None:
    """Print a numbered rule table for each model in `entries`, optionally for `attribute`."""
    sections = []
    for entry in entries:
        model = entry.model
        number_prefix = get_import_alias_prefix(session, entry)
        unsaved_label = " (not saved)" if entry.is_unsaved else ""
        heading = f"{entry.file_state.path or entry.name}{unsaved_label}"
        if not isinstance(model, RuleModel):
            sections.append(f"{heading}: {format_model_size(model)}, for {model.target}")
            continue
        rows = list(_iter_rule_listing_rows(model, number_prefix, attribute))
        if not rows:
            continue
        if number_prefix or len(entries) > 1:
            sections.append(f"{heading}\n" + format_text_table(rows, "<"))
        else:
            sections.append(format_text_table(rows, "><"))
    if sections:
        print_output("\n\n".join(sections))
    else:
        print_to_stderr(f"'{entries[0].name}' has no rules.")


@add_help_examples("rules", "rules policy", "rules Risk")
def run_rules_command(model_or_attribute: ModelOrAttributeArgument = None) -> None:
    """List the rules with their numbers: all, or those of an imported file or a conclusion."""
    session = get_current_session()
    entries = find_models_by_name_or_concluded_attribute(session, model_or_attribute)
    if model_or_attribute is not None and model_or_attribute not in session.list_model_names():
        print_numbered_rules(session, entries, attribute=model_or_attribute)
        return
    entries[0].require_rule_text()  # raises unless it is a rule model
    if entries[0] is session.get_loaded_model():
        entries = _list_current_and_imported_models(session)
    print_numbered_rules(session, entries)


def print_rules_concluding_attribute(session: Session, attribute: str) -> None:
    """Print the source of the rules that compute `attribute`, grouped by rule file."""
    for entry in find_models_by_name_or_concluded_attribute(session, attribute):
        print_output(f"# {entry.file_state.path or entry.name}")
        if isinstance(entry.model, RuleModel):
            statement_texts = (
                format_statement(statement)
                for statement in entry.model._program.rule_file.statements
                if _is_rule_or_policy_for_attribute(statement, attribute)
            )
            print_output("\n".join(statement_texts))
        else:
            print_output(entry.model)
