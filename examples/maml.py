"""MAML through `ff.rollout`: learn starting weights from which sine waves are quick to learn."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import fastflex_jax as ff

model = nn.Sequential([nn.Dense(40), nn.relu, nn.Dense(40), nn.relu, nn.Dense(1)])
task = ff.Task(
    params=model.init(jax.random.key(0), jnp.zeros(1)),
    logits=lambda params, inputs: model.apply(params, inputs["x"]),
    loss=lambda output, example: jnp.square(output - example["y"]).sum(),
    adapts=lambda path: True,
    regression=True,
)
algorithm = ff.ensemble(task, ff.Settings(1, 2, "sgd", 0.005, select="vote", batch_size=4))


def online_loss(params: dict, key: jax.Array) -> jax.Array:
    """The mean loss over a new session of 16 turns, each predicted before it is learned."""
    wave_key, x_key, key = jax.random.split(key, 3)
    amplitude, phase = jax.random.uniform(wave_key, (2,)) * jnp.array([5, jnp.pi])
    x = jax.random.uniform(x_key, (16, 1), minval=-5, maxval=5)
    y = amplitude * jnp.sin(x + phase)
    return ff.rollout(algorithm, params, key, {"x": x}, {"y": y}).loss.mean()


def mean_loss(params: dict, key: jax.Array, sessions: int) -> jax.Array:
    return jax.vmap(online_loss, in_axes=(None, 0))(params, jax.random.split(key, sessions)).mean()


def main(steps: int = 2000) -> list[float]:
    optimizer = optax.chain(optax.clip_by_global_norm(1), optax.adam(3e-3))
    held_out_key, key = jax.random.split(jax.random.key(1))
    held_out = jax.jit(lambda params: mean_loss(params, held_out_key, 256))

    @jax.jit
    def step(params: dict, state: optax.OptState, key: jax.Array) -> tuple[dict, optax.OptState]:
        updates, state = optimizer.update(jax.grad(mean_loss)(params, key, 8), state)
        return optax.apply_updates(params, updates), state

    params, state = task.params, optimizer.init(task.params)
    for number in range(steps):
        params, state = step(params, state, jax.random.fold_in(key, number))
    before, after = float(held_out(task.params)), float(held_out(params))
    print(f"held-out online loss: {before:.2f} before, and {after:.2f} after")
    return [before, after]


if __name__ == "__main__":
    main()
