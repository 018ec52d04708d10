"""Tests of the .model file format: backward compatibility and corrupt files."""

import io
import json
import random
import zipfile

import numpy as np
import pytest
from support.paths import EXAMPLES_DIRECTORY, REPOSITORY_ROOT

import inducer

FORMATS = REPOSITORY_ROOT / "tests" / "formats"
VERSION_1_PATHS = sorted(FORMATS.glob("version-1-*.model"))
KNN_PATH = FORMATS / "version-1-knn.model"


@pytest.mark.parametrize("path", VERSION_1_PATHS, ids=lambda path: path.stem)
def test_load_version_1_reproduces_recorded_probabilities(path):
    expected = json.loads((FORMATS / "answers.json").read_text())[path.stem]
    probabilities = inducer.load(path).predict_proba(
        inducer.read_table(EXAMPLES_DIRECTORY / "credit.csv")[40:46]
    )
    assert probabilities.to_numpy() == pytest.approx(np.array(expected), abs=1e-6)


def build_modified_archive(edit_manifest=None, array=None, compression=zipfile.ZIP_STORED):
    """Return the k-NN sample with its manifest edited or its arrays replaced by `array`."""
    output = io.BytesIO()
    with (
        zipfile.ZipFile(KNN_PATH) as source,
        zipfile.ZipFile(output, "w", compression) as destination,
    ):
        for name in source.namelist():
            data = source.read(name)
            if name == "model.json" and edit_manifest:
                manifest = json.loads(data)
                edit_manifest(manifest)
                data = json.dumps(manifest)
            elif name != "model.json" and array is not None:
                buffer = io.BytesIO()
                np.save(buffer, array)
                data = buffer.getvalue()
            destination.writestr(name, data)
    return output.getvalue()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not a .model file"),
        (b"otherwise y = a\n", "use the extension .rules"),
        (KNN_PATH.read_bytes()[:-30], "is corrupt"),
        (build_modified_archive(lambda manifest: manifest.update(version=3)), "newer inducer"),
        (build_modified_archive(lambda manifest: manifest.update(learner="os")), "newer inducer"),
        (build_modified_archive(lambda manifest: manifest["state"].update(k=10**6)), "is corrupt"),
        (build_modified_archive(lambda manifest: manifest["schema"]["inputs"].pop()), "is corrupt"),
        (build_modified_archive(array=np.zeros(3)), "is corrupt"),
        (build_modified_archive(array=np.array([print], object)), "is corrupt"),
        (build_modified_archive(compression=zipfile.ZIP_DEFLATED), "is corrupt"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_load_rejects_corrupt_or_newer_file(write_temp_file, data, message):
    with pytest.raises(inducer.InducerError, match=message):
        inducer.load(write_temp_file(data, "m.model"))


@pytest.mark.parametrize("path", VERSION_1_PATHS, ids=lambda path: path.stem)
def test_load_with_flipped_bit_fails_or_returns_same_model(write_temp_file, path):
    rng = random.Random(0)
    expected = str(inducer.load(path))
    rejected_count = 0
    for _ in range(60):
        data = bytearray(path.read_bytes())
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        try:
            assert str(inducer.load(write_temp_file(bytes(data), "m.model"))) == expected
        except inducer.InducerError:
            rejected_count += 1
    assert rejected_count > 30


def test_saved_model_declares_current_format_version():
    data = inducer.learn(
        EXAMPLES_DIRECTORY / "tenis.csv", learner="bayes", m_estimate=3, p=0.5
    ).to_bytes()
    assert json.loads(zipfile.ZipFile(io.BytesIO(data)).read("model.json"))["version"] == 2


def test_load_version_2_restores_row_names_and_priors():
    knn_answer = inducer.load(FORMATS / "version-2-knn.model").ask({"x": 6, "y": 2})
    assert knn_answer.proof.reasons[0].children[1].text.split("\n")[1].split()[:2] == ["H", "0"]
    bayes_answer = inducer.load(FORMATS / "version-2-m-estimate.model").ask({"Cielo": "Soleado"})
    assert "+: 9/14 · 3.5/12 " in str(bayes_answer)
