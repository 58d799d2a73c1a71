"""The edits model with a frozen sentence encoder."""

import json
import sys

import numpy as np
import pytest

import fastflex_jax as ff
from fastflex_jax.learners.edits import semantics
from fastflex_jax.models import bert
from tests.edits.speakers import switches, taught

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A random encoder of the real one's width."""
    torch, transformers = map(pytest.importorskip, ("torch", "transformers"))
    tokenizers = pytest.importorskip("tokenizers")
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=8,
        hidden_size=semantics.WIDTH,
        num_hidden_layers=4,
        intermediate_size=16,
        initializer_range=0.1,
    )
    transformers.BertModel(config).save_pretrained(path := tmp_path_factory.mktemp("encoder"))
    rows = {word: row for row, word in enumerate(["?", "turn", "wifi", "on", "off", "fan"])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(rows, "?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(path / "tokenizer.json"))
    return path


def test_every_layer_matches_transformers(folder):
    import torch
    import transformers

    theirs = transformers.BertModel.from_pretrained(folder).eval()
    wanted = theirs(torch.tensor([[1, 2, 0, 4, 5]]), output_hidden_states=True).hidden_states[1:]
    found = bert.SentenceEncoder(str(folder)).read("turn wifi zorp off fan").by_layer
    np.testing.assert_allclose(found, torch.cat(wanted).detach(), atol=1e-4)


def test_a_saved_learner_names_its_encoder_and_can_be_told_where_it_has_moved(folder, tmp_path):
    learner = taught(turns := switches(4), model=ff.load_model("edits-minilm", encoder=folder))
    learner.save(saved := tmp_path / "learner")
    assert json.loads((saved / "model/config.json").read_text())["encoder"] == str(folder)
    assert sum(path.stat().st_size for path in saved.rglob("*")) < 1.2e6
    (moved := tmp_path / "moved").symlink_to(folder)
    for loaded in (ff.load_learner(saved), ff.load_learner(saved, encoder=moved)):
        assert loaded.rank(*turns[0][:2]) == learner.rank(*turns[0][:2])


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    learner = ff.make_learner(model=ff.load_model("edits-minilm", encoder="some/encoder"))
    with pytest.raises(ff.FastflexError, match=r"fastflex-jax\[hub\]"):
        learner.predict({}, "hello")


def test_the_real_encoder_favours_the_field_whose_earlier_values_a_new_word_is_like():
    empty = dict.fromkeys(("a", "b"))
    said = [
        ("violin", "a"),
        ("Germany", "b"),
        ("trumpet", "a"),
        ("Brazil", "b"),
        ("Kenya", "b"),
        ("piano", "a"),
    ]
    turns = [(empty, f"note {word.lower()}", {**empty, key: word.lower()}) for word, key in said]
    new = ("guitar", "a"), ("france", "b"), ("flute", "a"), ("japan", "b")
    for name, knows_words in (("edits", False), ("edits-minilm", True)):
        learner = taught(turns, model=ff.load_model(name))
        right = (learner.predict(empty, f"note {w}") == {**empty, key: w} for w, key in new)
        assert all(right) == knows_words
