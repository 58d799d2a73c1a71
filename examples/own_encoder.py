"""An NNX transformer in place of the LSTM: pre-trained by our loop, and adapted by our engine.

python examples/own_encoder.py SESSION_FILE_OR_FOLDER
"""

import sys

import jax
import jax.numpy as jnp
from flax import nnx

import fastflex_jax as ff


class Transformer(nnx.Module):
    """An encoder maps one utterance's word vectors to as many new vectors."""

    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.positions = nnx.Embed(16, width, rngs=rngs)
        self.attention = nnx.MultiHeadAttention(4, width, decode=False, rngs=rngs)
        self.norms = nnx.List([nnx.LayerNorm(width, rngs=rngs) for _ in range(2)])
        self.up = nnx.Linear(width, 2 * width, rngs=rngs)
        self.down = nnx.Linear(2 * width, width, rngs=rngs)
        self.dropout = nnx.Dropout(0.1, rngs=rngs)

    def __call__(self, words: jax.Array, mask: jax.Array) -> jax.Array:
        x = self.dropout(words + self.positions(jnp.minimum(jnp.arange(len(words)), 15)))
        x += self.attention(self.norms[0](x), mask=mask[None, None])  # The mask hides padding.
        return jnp.tanh(x + self.down(nnx.gelu(self.up(self.norms[1](x)))))


def main(speaker: ff.Session, width: int = 64, **size: int) -> ff.Outcome:
    encoder = Transformer(width, nnx.Rngs(0))
    ff.pretrain(encoder=encoder, width=width, folder="runs/transformer", callback=show, **size)

    # A folder holds weights and no code, so opening it takes the module again.
    model = ff.load_model("runs/transformer", encoder=encoder)
    learner = ff.make_learner(
        "ensemble", model=model, adapt=lambda path: path.startswith(("words", "encoder/attention"))
    )
    (outcome,) = ff.run_sessions([speaker], learner, folder="runs/adapted", overwrite=True)
    print(f"{outcome.accuracy:.1%} of {len(speaker.turns)} turns; see runs/adapted/report.html")
    return outcome


def show(metrics: dict[str, float]) -> None:
    if "validation_accuracy" in metrics:
        print(f"step {metrics['step']}: {metrics['validation_accuracy']:.1%} on validation")


if __name__ == "__main__":
    ff.one_core_per_program()
    main(ff.read_sessions(sys.argv[1])[0], steps=3000)
