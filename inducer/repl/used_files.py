"""The models that a knowledge base imports with `use` statements, and the names they define."""

import os
from typing import NamedTuple

from inducer.models.base import Model
from inducer.models.rules import RuleModel
from inducer.syntax.nodes import Rule


class ImportedModel(NamedTuple):
    """A model that a `use` statement imports, with its alias and the path of its file."""

    alias: str
    path: str
    model: Model

    @property
    def real_path(self) -> str:
        """The absolute path of the model's file, with symbolic links resolved."""
        return os.path.realpath(self.path)


def collect_imported_models_by_alias(root_model: Model) -> dict[str, ImportedModel]:
    """Return the models that `root_model` imports from files at any depth, keyed by alias.

    The order is breadth-first. If two files have the same alias, the later one is qualified with
    the alias of its importer, as in `outer.alias`.
    """
    used_models: dict[str, ImportedModel] = {}
    visited: set[tuple[str, str]] = set()
    queue = [("", root_model)]
    for importer_alias, importer in queue:  # the queue grows during the iteration
        for alias, (model, path) in getattr(importer, "_used_models", {}).items():
            if not path:
                continue
            key = (alias, os.path.realpath(path))
            if key in visited:
                continue
            visited.add(key)
            unique_alias = f"{importer_alias}.{alias}" if alias in used_models else str(alias)
            used_models[unique_alias] = ImportedModel(unique_alias, path, model)
            queue.append((unique_alias, model))
    return used_models


def get_attributes_concluded_in_own_file(model: Model) -> list[str]:
    """Return the attributes that `model` concludes in its own file, excluding imported ones."""
    if not isinstance(model, RuleModel):
        return [model.target]
    return model._program.conclusion_names


def list_rule_names(model: Model) -> list[str]:
    """Return the names of the named rules in the file of `model`; empty if it is no rule model."""
    rules = model._program.find_statements(Rule) if isinstance(model, RuleModel) else []
    return [str(rule.name) for rule in rules if rule.name]
