"""Read and write the `.model` file format."""

import io
import json
import zipfile
from importlib import import_module
from typing import Any

import numpy as np

from inducer._util.files import PathLike, read_bytes
from inducer.errors import InducerError
from inducer.models.base import Model
from inducer.models.schema import ModelState, Schema

MODEL_FORMAT_VERSION = 2
MAX_MODEL_BYTES = 16 << 30
_FORMAT_NAME = "inducer model"
_MANIFEST_NAME = "model.json"
# The module of each learner's model. It defines `restore_model`, and is imported on first use.
_MODEL_MODULES = {
    "bayes": "inducer.models.naive_bayes",
    "knn": "inducer.models.neighbors",
    "kmeans": "inducer.models.kmeans",
    "hierarchy": "inducer.models.hierarchical",
}


def serialize_model(learner: str, schema: Schema, state: ModelState) -> bytes:
    """Serialize `schema` and `state` to a zip archive of a JSON manifest and `.npy` arrays."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:

        def write_array_entry(array: np.ndarray) -> dict[str, str]:
            """Write `array` to the archive, and return the JSON reference that replaces it."""
            entry_name = f"{len(archive.filelist)}.npy"
            portable_array = np.ascontiguousarray(
                array, "<f8" if array.dtype.kind == "f" else "<i4"
            )
            with archive.open(_make_zip_entry(entry_name), "w", force_zip64=True) as file:
                np.save(file, portable_array, allow_pickle=False)
            return {"array": entry_name}

        manifest = {
            "format": _FORMAT_NAME,
            "version": MODEL_FORMAT_VERSION,
            "learner": learner,
            "schema": schema.to_state(),
            "state": state,
        }
        manifest_json = json.dumps(manifest, default=write_array_entry, allow_nan=False)
        archive.writestr(_make_zip_entry(_MANIFEST_NAME), manifest_json)
    return buffer.getvalue()


def _make_zip_entry(name: str) -> zipfile.ZipInfo:
    """Create a zip entry with a fixed timestamp and platform, so that output is reproducible."""
    entry = zipfile.ZipInfo(name)
    entry.create_system = 0
    return entry


def read_model(path: PathLike) -> Model:
    """Load the `.model` file at `path`; raise InducerError if it is invalid or too new."""
    data = read_bytes(path, MAX_MODEL_BYTES)
    if not data.startswith(b"PK"):
        raise InducerError(
            f"{path}: not a .model file. If it contains rules, use the extension .rules."
        )
    try:
        return _deserialize_model(zipfile.ZipFile(io.BytesIO(data)), path)
    except InducerError:
        raise
    except Exception as error:  # zipfile, json and numpy raise many types on corrupt input
        raise InducerError(
            f"{path}: the file is corrupt. Restore it, or learn the model again."
        ) from error


def _deserialize_model(archive: zipfile.ZipFile, path: PathLike) -> Model:
    def read_uncompressed_entry(name: str) -> bytes:
        if archive.getinfo(name).compress_type != zipfile.ZIP_STORED:
            raise ValueError("a compressed entry could expand without limit")
        return archive.read(name)

    def resolve_array_reference(json_object: dict[str, Any]) -> Any:
        if json_object.keys() == {"array"}:
            data = read_uncompressed_entry(json_object["array"])
            return np.load(io.BytesIO(data), allow_pickle=False)
        return json_object

    manifest_json = read_uncompressed_entry(_MANIFEST_NAME)
    # Check the format and version before loading any array.
    header = json.loads(manifest_json)
    if header["format"] != _FORMAT_NAME:
        raise ValueError(f"unknown archive format {header['format']!r}")
    if header["version"] > MODEL_FORMAT_VERSION or header["learner"] not in _MODEL_MODULES:
        raise InducerError(
            f"{path}: saved by a newer inducer (a '{header['learner']}' model in format "
            f"{header['version']}; this one reads up to format {MODEL_FORMAT_VERSION}). "
            "Upgrade inducer."
        )
    manifest = json.loads(manifest_json, object_hook=resolve_array_reference)
    module = import_module(_MODEL_MODULES[manifest["learner"]])
    model: Model = module.restore_model(Schema.from_state(manifest["schema"]), manifest["state"])
    return model
