"""The judge of every fast path: seq2conv and Algorithm 1, written as the paper writes them.

Nothing here is padded, batched or differentiated by hand, and no layer comes from the package.
"""

import jax
import jax.numpy as jnp
import numpy as np


def lstm(params, prefix, inputs):
    hidden = cell = jnp.zeros(inputs.shape[-1])
    outputs = []
    for x in inputs:
        total = x @ params[f"{prefix}/input_kernel"] + hidden @ params[f"{prefix}/hidden_kernel"]
        i, f, g, o = jnp.split(total + params[f"{prefix}/bias"], 4)
        cell = jax.nn.sigmoid(f) * cell + jax.nn.sigmoid(i) * jnp.tanh(g)
        hidden = jax.nn.sigmoid(o) * jnp.tanh(cell)
        outputs.append(hidden)
    return jnp.stack(outputs)


def logits(module, params, vectors, cells):
    for layer in range(module.architecture.lstm_layers):
        vectors = lstm(params, f"encoder/lstm_{layer}", vectors)
    sizes = np.array(module.feature_sizes)
    rows = jnp.minimum(cells, sizes - 1) + np.cumsum(sizes) - sizes
    hidden = params["decoder/cells/kernel"][rows].sum(axis=1)
    mixing = jnp.concatenate(
        [params[f"decoder/attention/{h}/kernel"] for h in ("context", "hidden")]
    )
    for layer in range(module.architecture.conv_layers):
        context = jax.nn.softmax(hidden @ vectors.T) @ vectors
        joined = jnp.concatenate([context, hidden], axis=1)
        hidden = jnp.tanh(joined @ mixing + params["decoder/attention/hidden/bias"])
        kernel = params[f"decoder/conv_{layer}/window/kernel"].reshape(3, -1, hidden.shape[1])
        convolved = jax.lax.conv_general_dilated(
            hidden[None], kernel, (1,), "SAME", dimension_numbers=("NWC", "WIO", "NWC")
        )[0]
        hidden = jnp.tanh(convolved + params[f"decoder/conv_{layer}/window/bias"] + hidden)
    return hidden @ params["decoder/output/kernel"] + params["decoder/output/bias"]


def loss(module, adapted, frozen, words, cells, labels):
    """A word's embedding is the weight named `word:` and the word."""
    params = {**frozen, **adapted}
    vectors = jnp.stack([params[f"word:{word}"] for word in words])
    log_probabilities = jax.nn.log_softmax(logits(module, params, vectors, cells))
    return -log_probabilities[jnp.arange(len(labels)), labels - 1].sum()


_gradient = jax.jit(jax.grad(loss, argnums=1), static_argnums=(0, 3))


def train(module, adapted, frozen, examples, settings):
    """One copy takes one step on each example."""
    adapted = dict(adapted)
    first = dict.fromkeys(adapted, 0.0)
    second = dict.fromkeys(adapted, 0.0)
    for step, example in enumerate(examples, start=1):
        for name, gradient in jax.device_get(_gradient(module, adapted, frozen, *example)).items():
            change = gradient + settings.l2 * adapted[name]
            if settings.optimizer == "adam":
                first[name] = 0.9 * first[name] + 0.1 * change
                second[name] = 0.999 * second[name] + 0.001 * change**2
                scale = np.sqrt(second[name] / (1 - 0.999**step)) + 1e-8
                change = first[name] / (1 - 0.9**step) / scale
            adapted[name] = adapted[name] - settings.learning_rate * change
    return adapted
