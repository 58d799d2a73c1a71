import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from fastflex_jax.blocks import encoding
from fastflex_jax.models.encoder_decoder import ARCHITECTURES, cell_logits
from fastflex_jax.models.lstm import LSTM
from fastflex_jax.online.padding import stack_padded
from tests import helpers, reference

close = functools.partial(np.testing.assert_allclose, atol=2e-5, rtol=1e-4)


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


def test_the_lstm_and_its_gradient_match_the_plain_one_in_lanes_of_different_lengths():
    rng = np.random.default_rng(0)
    shapes = {"input_kernel": (4, 16), "hidden_kernel": (4, 16), "bias": (16,)}
    params = {name: rng.normal(size=(3, *shape)).astype("f") for name, shape in shapes.items()}
    inputs, lengths = rng.normal(size=(3, 6, 4)).astype("f"), np.array([1, 5, 3])

    def fast(params, inputs, length):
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
