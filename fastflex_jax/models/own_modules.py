"""A user's Linen or NNX module, as pure functions of flat weights."""

import contextvars
import inspect
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from flax import traverse_util
from jaxtyping import Array, PRNGKeyArray

from fastflex_jax.errors import InputError
from fastflex_jax.models.layers import Mask, Sequence

# True while a user's module is being applied.
is_running = contextvars.ContextVar("is_running", default=False)


class OwnModule:
    """The module maps one utterance's `(vectors, mask)` to new vectors of the same shape.

    A Linen module is also given `train`, if it takes that. An NNX module is put in training or
    evaluation mode, and its own weights are the starting ones.
    """

    def __init__(self, module: Any) -> None:
        self.module, self._is_linen = module, isinstance(module, nn.Module)
        self.name = type(module).__name__
        if not self._is_linen:
            from flax import nnx  # It is slow to import.

            if not isinstance(module, nnx.Module):
                raise InputError(
                    f"expected an instance of a Linen or NNX module, not {module!r:.80}"
                )
            self._refuse_statistics(jax.tree.leaves(nnx.state(module, nnx.BatchStat)))
            self.module = nnx.clone(module)

    def initial_params(self, key: PRNGKeyArray, width: int) -> dict[str, Array]:
        if not self._is_linen:
            from flax import nnx

            found = nnx.to_flat_state(nnx.state(self.module, nnx.Param))
            return {_name(path): variable.get_value() for path, variable in found}
        example = jnp.ones((1, width)), jnp.ones(1, bool)
        variables = dict(nn.unbox(self.module.init(key, *example, **self._mode(False))))
        params = variables.pop("params", {})
        self._refuse_statistics(variables)
        return {_name(path): w for path, w in traverse_util.flatten_dict(params).items()}

    def __call__(
        self, params: dict[str, Array], words: Sequence, mask: Mask, key: PRNGKeyArray | None
    ) -> Sequence:
        """With a key, it uses dropout."""
        if mask.ndim > 1:
            keys = None if key is None else jax.random.split(key, len(mask))
            return jax.vmap(self, in_axes=(None, 0, 0, 0))(params, words, mask, keys)
        inside = contextvars.copy_context()
        inside.run(is_running.set, True)
        encoded = inside.run(self._linen if self._is_linen else self._nnx, params, words, mask, key)
        if getattr(encoded, "shape", None) != words.shape:
            raise InputError(
                f"{self.name} must give one array with its input's shape, {words.shape}, and gave "
                f"{jax.tree.map(jnp.shape, encoded)}"
            )
        return jnp.where(mask[:, None], encoded, 0).astype(words.dtype)

    def _linen(self, params: dict[str, Array], words: Array, mask: Array, key: Any) -> Any:
        nested = {tuple(k.replace("%2F", "/") for k in p.split("/")): w for p, w in params.items()}
        variables = {"params": traverse_util.unflatten_dict(nested)}
        rngs = None if key is None else {"dropout": key}
        return self.module.apply(variables, words, mask, rngs=rngs, **self._mode(key is not None))

    def _nnx(self, params: dict[str, Array], words: Array, mask: Array, key: Any) -> Any:
        from flax import nnx

        graph, state = nnx.split(self.module)
        module = nnx.merge(graph, state, copy=True)
        for number, (path, variable) in enumerate(nnx.to_flat_state(nnx.state(module))):
            if isinstance(variable, nnx.Param):
                variable.set_value(params[_name(path)])
            elif isinstance(variable, nnx.RngKey) and key is not None:
                variable.set_value(jax.random.fold_in(key, number))
        module.eval() if key is None else module.train()
        return module(words, mask)

    def _mode(self, train: bool) -> dict[str, bool]:
        return {"train": train} if "train" in inspect.signature(self.module).parameters else {}

    def _refuse_statistics(self, statistics: Any) -> None:
        if statistics:
            raise InputError(
                f"{self.name} keeps running statistics or other state, which pre-training would "
                "not update; use LayerNorm in place of BatchNorm"
            )


def _name(path: tuple) -> str:
    """Linen's `WeightNorm` puts slashes inside a name."""
    return "/".join(str(part).replace("/", "%2F") for part in path)
