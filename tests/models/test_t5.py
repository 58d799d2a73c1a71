"""Our T5, against `transformers` wherever PyTorch is installed."""

import json
import os
import pickle

import jax
import numpy as np
import optax
import pytest
import safetensors.numpy

from fastflex_jax.errors import InputError
from fastflex_jax.models import torch_files
from fastflex_jax.online.padding import stack_padded
from fastflex_jax.regset import byt5_recipe
from fastflex_jax.regset.examples import Example
from fastflex_jax.regset.models import t5, t5_folders, tokenizers
from fastflex_jax.training.mesh import Placement
from fastflex_jax.training.steps import Stepper
from tests import byt5_folders, helpers

try:
    import torch
    import transformers
except ModuleNotFoundError:
    torch = None
needs_torch = pytest.mark.skipif(torch is None, reason="needs the benchmarks extra")

# As in ByT5, heads * d_kv is not d_model, and the encoder is the deeper.
SHAPE = t5.Shape(24, 40, heads=2, encoder_layers=2, decoder_layers=1, d_kv=8)
TEXTS = ["(a|b)*é 語🙂" * 9, "a b"], ["True", "False"]


def batch_of(tokenizer, inputs, targets):
    fields = {"inputs": inputs, "targets": targets}
    return {n: stack_padded([np.array(tokenizer.encode(t)) for t in v]) for n, v in fields.items()}


BATCH = batch_of(tokenizers.Bytes(), *TEXTS)


def their_output(model, batch):
    inputs, targets = (torch.tensor(batch[name]) for name in ("inputs", "targets"))
    return model(inputs, inputs != 0, labels=targets.masked_fill(targets == 0, -100))


def our_logits(model, batch):
    return jax.jit(model.logits)(model.params, batch["inputs"], batch["targets"])


def assert_same_logits(ours, theirs, batch, tolerance):
    real = batch["targets"] != 0
    expected = their_output(theirs, batch).logits.detach().numpy()
    np.testing.assert_allclose(
        our_logits(ours, batch)[real], expected[real], atol=tolerance, rtol=0
    )


@pytest.fixture(scope="module")
def model():
    params = jax.jit(t5.initial_params, static_argnums=0)(SHAPE, jax.random.key(0))
    rng = np.random.default_rng(0)
    noisy = jax.tree.map(
        lambda w: np.float32(w + 0.1 * rng.standard_normal(w.shape)), jax.device_get(params)
    )
    return t5_folders.T5Model(SHAPE, tokenizers.Bytes(), noisy)


@pytest.fixture
def folder(model, tmp_path):
    model.save(tmp_path)
    return tmp_path


@pytest.mark.slow
@needs_torch
def test_logits_and_gradients_match_on_a_padded_batch(model, folder):
    theirs = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    assert_same_logits(model, theirs, BATCH, 1e-4)

    def loss(params):
        total = byt5_recipe.TokenLosses(t5.T5(SHAPE)).loss(params, BATCH, jax.random.key(0))
        return total.value / total.weight

    their_output(theirs, BATCH).loss.backward()
    ours = t5_folders.torch_weights(jax.jit(jax.grad(loss))(model.params))
    named = dict(theirs.named_parameters(remove_duplicate=False))
    for name, gradient in ours.items():
        np.testing.assert_allclose(gradient, named[name].grad, atol=1e-4, err_msg=name)


def test_token_ids_match_for_any_script(folder):
    theirs = pytest.importorskip("transformers").AutoTokenizer.from_pretrained(folder)
    for text in ["", "naïve 語 🙂 שלום\t\x00", *TEXTS[0]]:
        assert tokenizers.Bytes().encode(text) == theirs(text).input_ids
        assert tokenizers.Bytes().decode(theirs(text).input_ids) == text


def test_export_and_reload_changes_nothing(model, folder):
    assert t5_folders.load_t5(folder).fingerprint() == model.fingerprint()


@needs_torch
def test_export_and_reload_changes_nothing_even_through_transformers(model, folder):
    transformers.AutoModelForSeq2SeqLM.from_pretrained(folder).save_pretrained(folder / "theirs")
    assert t5_folders.load_t5(folder / "theirs").fingerprint() == model.fingerprint()


@pytest.mark.slow
@needs_torch
def test_the_original_tied_form_matches_too(tmp_path):
    torch.manual_seed(0)
    config = transformers.T5Config(
        vocab_size=384, d_model=16, d_kv=8, d_ff=24, num_layers=1, decoder_start_token_id=0
    )
    theirs = transformers.T5ForConditionalGeneration(config).eval()
    theirs.save_pretrained(tmp_path)
    assert_same_logits(t5_folders.load_t5(tmp_path), theirs, BATCH, 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "form",
    [
        *(pytest.param(f, marks=needs_torch) for f in ("zip", "legacy", "bfloat16")),
        "msgpack",
        "shards",
    ],
)
def test_every_format_of_weights_is_read(model, folder, form):
    weights = t5_folders.torch_weights(model.params)
    whole = (folder / "model.safetensors").rename(folder / "part-1.safetensors")
    if form == "msgpack":
        byt5_folders.write_weights(folder, model.params, "flax_model.msgpack")
    elif form == "shards":
        index = {"weight_map": dict.fromkeys(weights, whole.name)}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    else:
        dtype = torch.bfloat16 if form == "bfloat16" else torch.float32
        tensors = {name: torch.tensor(weight).to(dtype) for name, weight in weights.items()}
        weights = {name: tensor.float() for name, tensor in tensors.items()}
        new_format = {"_use_new_zipfile_serialization": form != "legacy"}
        torch.save(tensors, folder / "pytorch_model.bin", **new_format)
    for name, weight in t5_folders.torch_weights(t5_folders.load_t5(folder).params).items():
        np.testing.assert_array_equal(weight, weights[name])


@pytest.mark.slow
@needs_torch
def test_googles_layout_loads_matches_and_is_fine_tuned(model, fastflex, tmp_path):
    forms = "flax_model.msgpack", "pytorch_model.bin"
    first, second = (byt5_folders.write(tmp_path / f, SHAPE, model.params, f) for f in forms)
    ours = t5_folders.load_t5(first)
    assert ours.fingerprint() == t5_folders.load_t5(second).fingerprint()
    assert_same_logits(
        ours, transformers.AutoModelForSeq2SeqLM.from_pretrained(second), BATCH, 1e-4
    )
    rows = helpers.write_regset(tmp_path) / "hard"
    fastflex(f"regset train --arch byt5 --pretrained {first} --data {rows} --steps 2 --out tuned")
    assert helpers.read_json(tmp_path / "tuned/results.json")["config"]["size"] is None
    assert "ccuracy" in fastflex(f"regset evaluate --model tuned --data {rows} --out scored")


@needs_torch
def test_mt5_matches(tmp_path):
    size = {"d_model": 16, "d_kv": 8, "d_ff": 24, "num_heads": 2, "num_layers": 1}
    theirs = transformers.MT5ForConditionalGeneration(
        transformers.MT5Config(vocab_size=384, **size)
    )
    theirs.save_pretrained(tmp_path)
    assert_same_logits(t5_folders.load_t5(tmp_path), theirs.eval(), BATCH, 1e-3)


def test_a_folder_with_only_sentence_pieces_is_not_read_as_bytes(folder):
    library = pytest.importorskip("sentencepiece")
    with (folder / "spiece.model").open("wb") as file:
        ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
        lines = iter(["the red block", "the brown block"] * 9)
        library.SentencePieceTrainer.train(
            sentence_iterator=lines, model_writer=file, vocab_size=18, minloglevel=2, **ids
        )
    config = helpers.read_json(folder / "config.json") | {"vocabulary": None}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "T5Tokenizer"}')
    t5_folders.load_t5(folder).save(folder / "again")
    model, pieces = t5_folders.load_t5(folder / "again"), library.SentencePieceProcessor(file.name)
    assert model.encode("the red block").tolist() == [*pieces.encode("the red block"), 1]
    assert model.decode(model.encode("the red block")) == "the red block"


def test_what_transformers_would_read_differently_is_refused_by_name(model, folder):
    (folder / "added_tokens.json").write_text('{"True": 384}')
    with pytest.raises(InputError, match="added token 'True'"):
        t5_folders.load_t5(folder)
    (folder / "added_tokens.json").unlink()
    weights = t5_folders.torch_weights(model.params)
    weights["decoder.embed_tokens.weight"] = weights["shared.weight"] + 1
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    with pytest.raises(InputError, match=r"decoder\.embed_tokens\.weight differs"):
        t5_folders.load_t5(folder)


def test_a_pickle_is_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    if torch:
        torch.save({"weight": Trap()}, tmp_path / "zip.bin")
    (tmp_path / "plain.bin").write_bytes(pickle.dumps(Trap()))
    for path in list(tmp_path.iterdir()):
        with pytest.raises(InputError, match="only weights are read"):
            torch_files.read_torch_file(path)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"d_ff": 41}, "unlike config.json"),
        ({"num_layers": 1}, "has no place"),
        ({"num_layers": 3}, "is missing"),
        ({"model_type": "bert"}, "not a T5"),
        ({"format_version": 2}, "upgrade fastflex-jax"),
    ],
)
def test_a_folder_that_disagrees_with_itself_is_refused(folder, changes, message):
    path = folder / "config.json"
    path.write_text(json.dumps(helpers.read_json(path) | changes))
    with pytest.raises(InputError, match=message):
        t5_folders.load_t5(folder)


def test_input_that_is_too_long_is_refused(model):
    with pytest.raises(InputError, match=r"row 2.*too long"):
        byt5_recipe.predict(model, [Example("a", "a", True), Example("a*", "a" * 1024, True)])


@pytest.mark.slow
def test_padding_accumulation_and_rematerialisation_leave_the_step_as_it_was(model):
    def step(batch, micro_batches=1, **options):
        objective = byt5_recipe.TokenLosses(t5.T5(SHAPE, **options))
        stepper = Stepper(
            objective, optax.sgd(1.0), Placement.over_all_devices(1), 0, micro_batches
        )
        return jax.device_get(stepper.update(stepper.start(model.params), stepper.put_batch(batch)))

    plain, loss = step(BATCH)
    padded = {name: np.pad(rows, ((0, 1), (0, 5))) for name, rows in BATCH.items()}
    other, other_loss = step(padded, micro_batches=2, remat=True)
    assert other_loss == pytest.approx(loss, rel=1e-5)
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), plain.params, other.params
    )
    halved, halved_loss = step(BATCH, dtype=jax.numpy.bfloat16)
    assert 0 < abs(halved_loss - loss) < 0.03 * loss
    assert {weight.dtype.name for weight in jax.tree.leaves(halved.params)} == {"float32"}


@pytest.mark.slow
@pytest.mark.parametrize(("size", "count"), [("small", 299_637_760), ("large", 1_228_183_552)])
def test_the_shapes_have_as_many_weights_as_in_transformers(size, count):
    shape = t5.BYT5_SHAPES[size]
    config = t5_folders.T5Model(shape, tokenizers.Bytes(), {}).describe()
    ours = jax.eval_shape(lambda: t5.initial_params(shape, jax.random.key(0)))
    assert sum(w.size for w in jax.tree.leaves(ours)) == count
    if not torch:
        return
    with torch.device("meta"):
        theirs = transformers.T5ForConditionalGeneration(transformers.T5Config.from_dict(config))
    # `transformers` 5 ties the output layer until it has read weights that differ.
    head = theirs.lm_head.weight.numel() * (theirs.lm_head.weight is theirs.shared.weight)
    assert theirs.num_parameters() + head == count


@pytest.mark.thorough
@needs_torch
def test_real_weights_give_the_same_logits_and_text():
    name = "google/flan-t5-small"
    try:
        theirs = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    except OSError:
        pytest.skip(f"needs {name} from the Hugging Face hub")
    ours = t5_folders.load_t5(name)
    prompts = ["Translate to German: The red block is on top of the pile.", "Is the sky blue?"]
    batch = batch_of(ours.tokenizer, prompts, ["Der rote Block", "yes"])
    encoded = tokenizer(prompts, padding=True, return_tensors="pt")
    np.testing.assert_array_equal(batch["inputs"], encoded.input_ids)
    assert_same_logits(ours, theirs, batch, 1e-3)
    expected = theirs.generate(**encoded, max_new_tokens=16, do_sample=False)
    assert ours.generate(prompts, 16) == tokenizer.batch_decode(expected, skip_special_tokens=True)


@pytest.mark.slow
def test_byt5_large_traces_and_shards_on_eight_devices():
    code = """
import jax, math, numpy as np, sys
sys.path.append("launch")
from regset_byt5 import LARGE
from fastflex_jax.regset.models import t5
from fastflex_jax.regset import byt5_recipe
from fastflex_jax.training import mesh, steps
objective = byt5_recipe.TokenLosses(LARGE.module(t5.BYT5_SHAPES[LARGE.size]))
placement = mesh.Placement.over_all_devices(LARGE.schedule.min_sharded_size)
stepper = steps.Stepper(objective, LARGE.optimizer.build(10), placement)
batch = stepper.put_batch({"inputs": np.ones((16, 8), "i4"), "targets": np.ones((16, 6), "i4")})
state, _ = jax.eval_shape(stepper.update, stepper.shapes, batch)
arrays = jax.tree.leaves(stepper.shapes)
assert [a.shape for a in jax.tree.leaves(state)] == [a.shape for a in arrays]
print(sum(a.size for a in arrays) / sum(math.prod(a.sharding.shard_shape(a.shape)) for a in arrays))
"""
    assert 7.9 < float(helpers.finish(helpers.start("-c", code, devices=8)).split()[-1]) <= 8
