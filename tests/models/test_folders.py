import json
import shutil

import numpy as np
import pytest

import fastflex_jax as ff
from fastflex_jax import bundled
from fastflex_jax.errors import InputError
from fastflex_jax.models.folders import CONFIG, WEIGHTS, load_model


def test_a_model_survives_its_folder(tiny_model, tiny_model_folder):
    loaded = load_model(tiny_model_folder)
    assert (loaded.module, loaded.vocabulary) == (tiny_model.module, tiny_model.vocabulary)
    np.testing.assert_equal(loaded.params, dict(tiny_model.params))


def with_fields(**fields):
    return lambda data: json.dumps(json.loads(data) | fields).encode()


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        (CONFIG, None, "config.json: no such file"),
        (CONFIG, lambda data: data[:40], "damaged JSON"),
        (CONFIG, lambda _: b"[]", "no valid format_version"),
        (CONFIG, lambda _: b'{"format_version": 1}', "'kind' is missing"),
        (CONFIG, with_fields(format_version=99), "version 99 is newer"),
        (CONFIG, with_fields(architecture={"width": "wide"}), "width must be"),
        (CONFIG, with_fields(architecture={"depth": 1}), "depth"),
        (CONFIG, with_fields(vocabulary=["a", "a"]), "distinct words"),
        (CONFIG, with_fields(vocabulary=["a"]), r"weight words is float32\[21, 8\]"),
        (WEIGHTS, None, "model.safetensors: no such file"),
        (WEIGHTS, lambda data: data[:-9], "damaged weights"),
        (WEIGHTS, lambda data: data[:-4] + bytes(4), "do not match weights_sha256"),
        (WEIGHTS, lambda data: data[:-4] + b"\xff" * 4, "not finite"),
    ],
)
def test_a_damaged_folder_is_refused(tiny_model_folder, tmp_path, name, damage, message):
    path = shutil.copytree(tiny_model_folder, tmp_path / "model") / name
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    with pytest.raises(InputError, match=message):
        load_model(path.parent)


@pytest.mark.parametrize("name", ["seq2conv", "automaton", "prior", "meta", "strings"])
def test_bundled_models_pass_the_check_of_shapes_that_loading_them_skips(name, tmp_path):
    shutil.copytree(bundled.FOLDERS[name], tmp_path / name)
    assert ff.load_model(tmp_path / name).fingerprint() == ff.load_model(name).fingerprint()
