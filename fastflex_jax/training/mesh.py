"""Where arrays live during supervised training."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

_AXIS = "data"


@dataclasses.dataclass(frozen=True)
class Placement:
    """One mesh axis over all devices of all hosts. It splits batches, and large weights too.

    Attributes:
      min_sharded_size: arrays with fewer elements are replicated, since gathering them at every
        step would cost more than their memory is worth.
    """

    mesh: Mesh
    min_sharded_size: int

    @classmethod
    def over_all_devices(cls, min_sharded_size: int) -> "Placement":
        return cls(Mesh(np.array(jax.devices()), (_AXIS,)), min_sharded_size)

    @property
    def replicated(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec())

    @property
    def by_row(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec(_AXIS))

    def of_state(self, shapes: PyTree) -> PyTree[NamedSharding]:
        """Splits each large array along its longest axis that the devices divide."""

        def place(array: Any) -> NamedSharding:
            axes = [axis for axis, size in enumerate(array.shape) if size % self.mesh.size == 0]
            if not axes or array.size < self.min_sharded_size:
                return self.replicated
            longest = max(axes, key=lambda axis: array.shape[axis])
            return NamedSharding(self.mesh, PartitionSpec(*[None] * longest, _AXIS))

        return jax.tree.map(place, shapes)

    def put(self, array: np.ndarray, sharding: NamedSharding) -> jax.Array:
        """Places an array that every host holds whole."""
        return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)

    def put_batch(self, batch: PyTree[np.ndarray], parts: int = 1) -> PyTree[jax.Array]:
        """Splits a batch. Rows of zeros make each device's share a multiple of `parts`."""

        def put(rows: np.ndarray) -> jax.Array:
            if missing := -len(rows) % (self.mesh.size * parts):
                rows = np.concatenate([rows, np.zeros((missing, *rows.shape[1:]), rows.dtype)])
            return self.put(rows, self.by_row)

        return jax.tree.map(put, batch)

    def own_rows(self, count: int, parts: int = 1) -> list[int]:
        """The rows of a batch of `count` that `put_batch` gives to this host's devices."""
        total = count + -count % (self.mesh.size * parts)
        shares = self.by_row.addressable_devices_indices_map((total,)).values()
        return [row for share in shares if share for row in range(count)[share[0]]]

    def to_host(self, tree: PyTree[jax.Array]) -> PyTree[np.ndarray]:
        """Whole arrays, on every host."""
        return jax.device_get(jax.jit(_same, out_shardings=self.replicated)(tree))


def filling(batch_size: int, devices: int) -> int:
    """The least batch of at least this size that leaves no device computing on zeros."""
    return batch_size + -batch_size % devices


def _same(tree: PyTree) -> PyTree:
    return tree
