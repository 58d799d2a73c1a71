import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from fastflex_jax.engine.cpu import layers as cpu_layers
from fastflex_jax.errors import InputError
from fastflex_jax.learners.ensemble import encoding
from fastflex_jax.models.encoder_decoder import ARCHITECTURES, Architecture, cell_logits
from fastflex_jax.models.layers import LSTM
from fastflex_jax.online.padding import stack_padded
from tests import helpers, reference

close = functools.partial(np.testing.assert_allclose, atol=2e-5, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_padding_changes_no_loss_or_gradient(name):
    model = helpers.random_model(name)
    # More piles, and a higher one, than the model has embeddings for.
    state = ((3, 1), (), (0, 1, 2, 3, 0), (1,), (), (2,), (), (), (3,))
    example = (
        np.array([3, 9, 4]),
        encoding.encode_state(state),
        encoding.encode_target(state, tuple(pile[:-1] for pile in state)),
    )

    @jax.jit
    @jax.value_and_grad
    def loss(params, words, cells, labels):
        return encoding.cell_loss(cell_logits(model.module, params, words, cells), labels).sum()

    # Padded along the sequences, and with a row that is nothing but padding.
    padded = [stack_padded([field, field[:0]], len(field) + 5) for field in example]
    expected = loss(model.params, *example)
    jax.tree.map(close, loss(model.params, *padded), expected)
    assert all(np.abs(gradient).max() > 0 for gradient in expected[1].values())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "words", "own"),
    [("seq2conv", 3, "encoder"), ("seq2conv", 8, ""), ("conv2seq", 1, "decoder")],
)
def test_the_cpu_layers_give_the_plain_loss_and_gradients(name, words, own):
    """Weights whose path starts with `own` differ from lane to lane, and the others are shared."""
    model, rng = helpers.random_model(name), np.random.default_rng(0)
    lanes = {
        path: weight + rng.normal(0, 0.1, (3, *weight.shape)).astype("f")
        for path, weight in model.params.items()
        if path.startswith(own)
    }
    shared = {path: weight for path, weight in model.params.items() if path not in lanes}
    state = ((3, 1), (), (0,))
    fields = encoding.encode_state(state), encoding.encode_target(state, ((3,), (2,), (0,)))
    cells, labels = (stack_padded([field], 7)[0] for field in fields)
    said = rng.integers(1, 9, (3, words)) * (np.arange(words) < [[words], [1], [2]])

    def gradients(on_cpu):
        def loss(lane, shared, said):
            with cpu_layers.enabled(on_cpu):
                logits = cell_logits(model.module, lane | shared, said, cells)
            return encoding.cell_loss(logits, labels)

        traced = jax.jit(jax.vmap(jax.value_and_grad(loss, (0, 1)), (0, None, 0)))
        assert ("optimization_barrier" in str(traced.trace(lanes, shared, said).jaxpr)) == on_cpu
        return traced(lanes, shared, said)

    jax.tree.map(close, gradients(True), gradients(False))


def test_an_unknown_encoder_is_refused_and_a_new_field_renames_nothing():
    with pytest.raises(InputError, match="arch must be one of"):
        Architecture("gru2conv")
    later = dataclasses.make_dataclass(
        "Later", [("heads", int, 1)], bases=(Architecture,), frozen=True
    )
    assert later().describe() == Architecture().describe() != later(heads=2).describe()


@pytest.mark.parametrize("on_cpu", [False, True])
def test_the_lstm_and_its_gradient_match_the_reference_in_lanes_of_different_lengths(on_cpu):
    rng = np.random.default_rng(0)
    shapes = {"input_kernel": (4, 16), "hidden_kernel": (4, 16), "bias": (16,)}
    params = {name: rng.normal(size=(3, *shape)).astype("f") for name, shape in shapes.items()}
    inputs, lengths = rng.normal(size=(3, 6, 4)).astype("f"), np.array([1, 5, 3])

    def fast(params, inputs, length):
        with cpu_layers.enabled(on_cpu):
            return jnp.sin(LSTM().apply({"params": params}, inputs, jnp.arange(6) < length)).sum()

    def plain(params, inputs, length):
        named = {f"l/{name}": value for name, value in params.items()}
        return jnp.sin(reference.lstm(named, "l", inputs[:length])).sum()

    found = jax.jit(jax.vmap(jax.value_and_grad(fast, (0, 1))))(params, inputs, lengths)
    for lane, length in enumerate(lengths):
        pick = functools.partial(jax.tree.map, lambda value, lane=lane: value[lane])
        wanted = jax.jit(jax.value_and_grad(plain, (0, 1)), static_argnums=2)
        jax.tree.map(close, pick(found), wanted(pick(params), inputs[lane], int(length)))


def test_dropout_needs_a_key(tiny_model):
    apply = jax.jit(functools.partial(cell_logits, tiny_model.module, tiny_model.params))
    inputs = np.array([1, 2]), encoding.encode_state(((1,), (2,)))
    assert not np.allclose(apply(*inputs, jax.random.key(0)), apply(*inputs))
