"""Your own model and data, through the k-copy engine.

A classifier is trained on a factory's sensor. Each customer's sensor is mounted at an angle of its
own, so a small first layer adapts online while the rest stays frozen.
"""

import flax.linen as nn
import jax
import numpy as np
import optax

import fastflex_jax as ff


class Classifier(nn.Module):
    @nn.compact
    def __call__(self, reading: jax.Array) -> jax.Array:
        upright = nn.Dense(2, use_bias=False, name="mounting")(reading)
        return nn.Dense(4)(nn.tanh(nn.Dense(16)(upright)))


def readings(seed: int, count: int, angle: float) -> tuple[np.ndarray, np.ndarray]:
    """Points near one of four directions, and which one."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(4, size=count)
    turned = angle + labels * np.pi / 2 + rng.normal(0, 0.2, count)
    return np.stack([np.cos(turned), np.sin(turned)], -1, dtype=np.float32), labels


model, cross_entropy = Classifier(), optax.softmax_cross_entropy_with_integer_labels
x, y = readings(0, 256, angle=0)


@jax.jit
def pretrain(params: dict) -> dict:
    gradient = jax.grad(lambda p: cross_entropy(model.apply(p, x), y).mean())
    return jax.lax.fori_loop(
        0, 500, lambda _, p: jax.tree.map(lambda w, g: w - 0.2 * g, p, gradient(p)), params
    )


task = ff.Task(
    params=pretrain(model.init(jax.random.key(0), x[0])),
    logits=lambda params, inputs: model.apply(params, inputs["reading"]),
    loss=lambda logits, example: cross_entropy(logits, example["label"]),
    adapts=lambda path: "mounting" in path,
    restart=lambda key: model.init(key, x[0]),  # Each copy starts from its own guess.
)

# A session is a list of (inputs, answer). The answer stays hidden until after the prediction.
customers = [readings(seed, 30, angle=seed) for seed in range(1, 6)]
sessions = [
    [({"reading": reading}, {"label": label}) for reading, label in zip(*customer, strict=True)]
    for customer in customers
]
answers = np.array([labels for _, labels in customers])

for name, steps in (("without adapting", 0), ("with 7 copies", 20)):
    predictions = task.run(sessions, ff.Settings(copies=7, steps=steps, learning_rate=0.1))
    print(f"{name}: {np.mean(predictions == answers):.0%}")
