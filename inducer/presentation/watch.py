"""The implementation of `eval --watch`: reevaluating a model whenever its files are saved."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Unpack, override

import watchfiles

from inducer._util.files import FileSignature, PathLike, read_file_stat_signature
from inducer._util.notes import suppress_notes
from inducer._util.text import PrintableResult, format_percent, format_repr
from inducer.analysis.verification.changed_rows import ChangedRows, find_changed_rows
from inducer.data.loading import TableLike, open_table
from inducer.data.read_options import ReadOptions
from inducer.errors import InducerError
from inducer.evaluation.evaluate import evaluate_model
from inducer.evaluation.metrics import Evaluation
from inducer.models.base import Model
from inducer.models.loading import ModelLoader


@dataclass(frozen=True, repr=False)
class WatchUpdate(PrintableResult):
    """The evaluation of one saved version of a watched model, or the error that prevented it.

    Attributes:
        evaluation: Metrics of this version; None if there is an `error`.
        changes: Rows whose prediction changed since the last valid version. None for the first
            valid version, after a change of target, or if there is an `error`.
        error: Message of the error in loading or evaluating this version, or None.

    Example:
        >>> import inducer
        >>> inducer.learn("examples/tenis.csv", learner="id3").save("tenis.rules")
        >>> update = next(inducer.watch("tenis.rules", "examples/tenis.csv"))
        >>> update.evaluation.accuracy, update.changes, update.error
        (1.0, None, None)
    """

    evaluation: Evaluation | None = None
    changes: ChangedRows | None = None
    error: str | None = None

    @override
    def to_dict(self) -> dict[str, object]:
        return {
            "evaluation": None if self.evaluation is None else self.evaluation.to_dict(),
            "changes": None if self.changes is None else self.changes.to_dict(),
            "error": self.error,
        }

    def __repr__(self) -> str:
        if self.evaluation is None:
            return format_repr(self, "error")
        return format_repr(self, f"accuracy {format_percent(self.evaluation.accuracy)}")

    def __str__(self) -> str:
        if self.error:
            return f"error: {self.error}"
        changes_text = f"\n\nSince the last version: {self.changes}" if self.changes else ""
        return f"{self.evaluation}{changes_text}"


def watch_model_file(
    path: PathLike, source: TableLike, *, for_: str | None, **read_options: Unpack[ReadOptions]
) -> Iterator[WatchUpdate]:
    """Yield an evaluation of the model at `path` now, and again each time its files are saved.

    The iterator is infinite. The table `source` is read once.
    """
    table = open_table(source, **read_options)
    model_path = os.fspath(path)
    previous_model: Model | None = None
    signatures: dict[str, FileSignature] = {model_path: read_file_stat_signature(model_path)}
    while True:
        loader = ModelLoader()
        try:
            with suppress_notes(previous_model is not None):
                model: Model = loader.load_model(model_path, for_)
                evaluation = evaluate_model(model, table)
            if not isinstance(evaluation, Evaluation):
                raise InducerError(
                    f"{table.name}: no column '{model.target}' to hold the true classes."
                )
            changes = None
            if previous_model is not None and previous_model.target == model.target:
                with suppress_notes():
                    changes = find_changed_rows(previous_model, model, table)
            update = WatchUpdate(evaluation, changes)
            previous_model = model
        except InducerError as error:
            if previous_model is None and read_file_stat_signature(model_path) is None:
                raise
            update = WatchUpdate(error=str(error))
        loaded_signatures = {
            file_path: read_file_stat_signature(file_path) for file_path in loader.accessed_paths
        }
        signatures = loaded_signatures | signatures
        yield update
        signatures = _wait_for_file_change(signatures)


def _wait_for_file_change(signatures: dict[str, FileSignature]) -> dict[str, FileSignature]:
    """Block until a file differs from its entry in `signatures`, and return the new signatures.

    The parent directories are watched, because editors save by replacing a file. Comparing
    signatures at each timeout also detects a save that preceded this call.
    """
    parent_paths = {os.path.dirname(os.path.realpath(path)) for path in signatures}
    directories = filter(os.path.isdir, parent_paths)
    events = watchfiles.watch(
        *directories, recursive=False, rust_timeout=500, yield_on_timeout=True
    )
    snapshots = ({path: read_file_stat_signature(path) for path in signatures} for _ in events)
    return next(snapshot for snapshot in snapshots if snapshot != signatures)
