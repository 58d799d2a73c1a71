"""A network that learns in context: it labels the cells of a state, given all earlier turns.

It knows no task. A turn is words, cells with categorical features, and a label for each cell.
Nothing is trained online. What a word means is read off the turns that had it, by layers that were
trained on whole sessions to predict each turn from those before.

Training reads all of a session's turns in one causal pass. A live session reads one turn, and takes
what earlier turns left from a `Memory`, as a transformer does from its cache.
One function does both.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Bool, Float, Int

from fastflex_jax.errors import require_range
from fastflex_jax.models import lookups, spellings
from fastflex_jax.models.layers import attend, rms_norm, softmax_or_none

# What each turn leaves for later ones, by name, with a first axis of turns.
Memory = dict[str, Array]
_Recall = Callable[[str, Array], Array]
_MASKED = -1e9
_WORD_POSITIONS = 12
_TURN_HEADS, _CELL_HEADS = 4, 2


@dataclasses.dataclass(frozen=True)
class MetaSizes:
    """
    Attributes:
      feature_sizes: the values of each feature of a cell. Larger ones count as the last.
      classes: the labels that a cell can get.
      buckets: the rows of the table into which spellings are hashed.
      window: how many earlier turns a live session remembers.
    """

    feature_sizes: tuple[int, ...]
    classes: int
    width: int = 64
    buckets: int = 8192
    window: int = 128

    def __post_init__(self) -> None:
        for size in (*self.feature_sizes, self.classes, self.buckets, self.window):
            require_range("each size", size, 1, 2**20)
        require_range("width", self.width, 4, 4096)
        require_range("the remainder of width divided by 4", self.width % 4, 0, 0)


class Turns(NamedTuple):
    """Zeros pad. Words are rows of `spellings.spell`, and labels count from 1."""

    words: Int[Array, "turns words spelling"]
    cells: Int[Array, "turns cells features"]
    labels: Int[Array, "turns cells"]


class Read(NamedTuple):
    cells: Float[Array, "turns cells width"]
    words: Float[Array, "turns words width"]


def empty_memory(sizes: MetaSizes, words: int, cells: int) -> Memory:
    """Room for what `sizes.window` turns of these padded lengths leave."""
    width, size = sizes.width, sizes.width // _TURN_HEADS
    hashes: dict[str, tuple] = dict.fromkeys(("words", "pairs", "starts", "ends"), (words,))
    hashes["cells"] = (cells, len(sizes.feature_sizes))
    vectors = {
        "change": (width,),
        "messages": (words, width + 1),
        "turn keys": (_TURN_HEADS + _CELL_HEADS, size),
        "turn values": (_TURN_HEADS, size),
        **{f"cell keys {head}": (cells, width // 4) for head in range(_CELL_HEADS)},
        **{f"cell values {head}": (cells, width // 4 + 1) for head in range(_CELL_HEADS)},
    }
    kinds = ((hashes, jnp.int32), ({"is word": (words,)}, bool), (vectors, float))
    return {
        name: jnp.zeros((sizes.window, *shape), dtype)
        for shapes, dtype in kinds
        for name, shape in shapes.items()
    }


class Reader(nn.Module):
    """Gives a vector for each cell and word of each turn, without seeing that turn's labels."""

    sizes: MetaSizes

    @nn.compact
    def __call__(
        self, turns: Turns, ages: Int[Array, "turns earlier"], memory: Memory | None = None
    ) -> tuple[Read, Memory]:
        """Also gives what these turns leave. Without a `memory`, they are their own earlier turns.

        `ages` is how many turns ago each earlier turn was. One with an age under 1 is not seen.
        """
        left: Memory = {}

        def recall(name: str, value: Array) -> Array:
            left[name] = value
            return value if memory is None else memory[name]

        is_cell = turns.cells[..., 0] > 0
        cells = _Block()(self._embed_cells(turns.cells), is_cell)
        edits, change = self._changes(cells, turns.labels)
        overlap = _Overlap.of(turns, recall, ages)
        changes = recall("change", change)

        # The first token stands for the whole turn, and the others are its words.
        is_token = jnp.pad(turns.words[..., 0] != 0, [(0, 0), (1, 0)], constant_values=True)
        opening = self._turn_token(_mean(cells, is_cell), changes, ages)
        words = self._embed_words(turns.words, overlap, changes, ages)
        tokens = _Block()(jnp.concatenate([opening[:, None], words], 1), is_token)
        tokens += self._earlier_uses(tokens[:, 1:], change, overlap, ages, recall)
        relevance, recalled = self._earlier_turns(tokens[:, 0], change, overlap, ages, recall)
        tokens = _Block()(tokens.at[:, 0].add(recalled), is_token)

        asked = cells + nn.Dense(self.sizes.width)(rms_norm(tokens[:, :1]))
        asked += self._earlier_cells(asked, cells, edits, is_cell, relevance, recall)
        for _ in range(2):
            asked = _Block()(asked, is_cell, (tokens, is_token))
        return Read(asked, tokens[:, 1:]), left

    def _embed_cells(self, cells: Array) -> Array:
        """Each feature, and how many cells on either side have the same value of it."""
        same = (cells[:, :, None] == cells[:, None]) & (cells[:, None, :, :1] > 0)
        before = np.tri(cells.shape[1], k=-1, dtype=bool)
        counts = jnp.concatenate(
            [(same & side[..., None]).sum(2) for side in (before, before.T)], -1
        )
        parts = [_one_hot(cells[..., n], size) for n, size in enumerate(self.sizes.feature_sizes)]
        parts.append(_one_hot(counts, 3).reshape(*cells.shape[:2], -1))
        return nn.Dense(self.sizes.width)(jnp.concatenate(parts, -1))

    def _changes(self, cells: Array, labels: Array) -> tuple[Array, Array]:
        """A vector for what happened to each cell, and one for the whole turn."""
        width, is_cell = self.sizes.width, labels > 0
        label = jax.nn.one_hot(labels - 1, self.sizes.classes)
        each = nn.relu(nn.Dense(2 * width)(rms_norm(cells)) + 4 * nn.Dense(2 * width)(label))
        # A maximum can say that no cell breaks a pattern, which a mean cannot.
        pooled = jnp.concatenate([(each * is_cell[..., None]).max(1), _mean(each, is_cell)], -1)
        return jnp.concatenate([each, 4 * label], -1), rms_norm(_mlp(pooled, width))

    def _turn_token(self, state: Array, changes: Array, ages: Array) -> Array:
        seen = ages > 0
        recent = [
            _weighted(seen * rate ** (ages - 1.0).clip(0), changes) for rate in (0.2, 0.8, 0.97)
        ]
        count = _counts(seen.sum(-1))
        return _mlp(jnp.concatenate([rms_norm(state), *recent, count], -1), self.sizes.width)

    def _embed_words(self, words: Array, overlap: "_Overlap", changes: Array, ages: Array) -> Array:
        """A word's spelling, and what happened in earlier turns with it and without it."""
        width, seen = self.sizes.width, (ages > 0)[:, None]
        table = lookups.Embed(
            self.sizes.buckets, 3 * width // 4, embedding_init=nn.initializers.normal(0.1)
        )
        spelled = table.summed(words[..., : spellings.LETTERS] % self.sizes.buckets)
        letters = (words[..., spellings.LETTERS, None] >> np.arange(31)) & 1
        had, kin = overlap.had & seen, overlap.had_kin & seen
        mean, square = jnp.split(_weighted(had, jnp.concatenate([changes, changes**2], -1)), 2, -1)
        features = [
            *(spelled, letters, mean, square - mean**2),
            (mean - _weighted(seen & ~had, changes)) * had.any(-1, keepdims=True),
            _weighted(had * 0.85 ** (ages - 1.0).clip(0)[:, None], changes),
            _weighted(kin & ~had, changes),
            *(_counts(each.sum(-1)) for each in (had, kin & ~had, seen & ~had)),
        ]
        place = jnp.broadcast_to(np.arange(words.shape[1]), words.shape[:2])
        for position in (place, (words[..., 0] != 0).sum(1, keepdims=True) - 1 - place):
            features.append(_one_hot(position, _WORD_POSITIONS))
        return _mlp(jnp.concatenate(features, -1), width)

    def _earlier_uses(
        self, words: Array, change: Array, overlap: "_Overlap", ages: Array, recall: _Recall
    ) -> Array:
        """Each use of a word leaves a message, which knows what the words beside it explained.

        A word pools those of its own uses. The turn pools those of the words that it left unsaid.
        """
        width = self.sizes.width
        hidden = nn.Dense(2 * width)(rms_norm(words)) + nn.Dense(2 * width)(change)[:, None]
        message = nn.Dense(width + 1)(nn.relu(hidden))
        weight = nn.softplus(message[..., :1])
        messages = recall("messages", jnp.concatenate([weight, weight * message[..., 1:]], -1))
        recency = ((ages > 0) * (ages.clip(1) / 8) ** -0.3)[:, None, :, None]
        # With the small operand transposed, the gradient need not transpose the large one.
        columns = jax.lax.optimization_barrier(messages.reshape(-1, width + 1).T)
        pools = []
        for chosen in (overlap.unsaid[:, None], overlap.same):
            weights = jnp.where(chosen, recency, 0).reshape(-1, columns.shape[1])
            total = jax.lax.optimization_barrier(jnp.einsum("dk,qk->dq", columns, weights))
            total = total.T.reshape(*chosen.shape[:2], -1)
            mass = total[..., :1]
            pooled = jnp.concatenate([total[..., 1:] / (mass + 0.5), jnp.log1p(mass)], -1)
            pools.append(nn.Dense(width)(pooled))
        return jnp.concatenate(pools, 1)

    def _earlier_turns(
        self, turn: Array, change: Array, overlap: "_Overlap", ages: Array, recall: _Recall
    ) -> tuple[Float[Array, "heads turns earlier"], Array]:
        """Attention over whole turns. The scores of further heads guide attention over cells."""
        heads, width, turn = _TURN_HEADS + _CELL_HEADS, self.sizes.width, rms_norm(turn)
        both, size = jnp.concatenate([turn, change], -1), width // _TURN_HEADS
        queries = nn.Dense(heads * size)(turn).reshape(-1, heads, size)
        keys = recall("turn keys", nn.Dense(heads * size)(both).reshape(-1, heads, size))
        values = recall("turn values", nn.Dense(width)(both).reshape(-1, _TURN_HEADS, size))
        bias = nn.Dense(heads)(nn.relu(nn.Dense(16)(overlap.features)))
        bias += overlap.features[..., :1] * self.param("overlap", nn.initializers.ones, (heads,))
        scores = jnp.einsum("thd,shd->hts", queries, keys) / size + 3 * jnp.moveaxis(bias, -1, 0)
        scores = jnp.where(ages > 0, scores, _MASKED)
        mixed = jnp.einsum("hts,shd->thd", softmax_or_none(scores[:_TURN_HEADS]), values)
        return scores[_TURN_HEADS:], nn.Dense(width)(mixed.reshape(len(turn), width))

    def _earlier_cells(
        self,
        asked: Array,
        cells: Array,
        edits: Array,
        is_cell: Array,
        turns: Array,
        recall: _Recall,
    ) -> Array:
        """What happened to cells like this one, in turns like this one."""
        size, mixed = self.sizes.width // 4, []
        asked, cells = rms_norm(asked), rms_norm(cells)
        for head, relevance in enumerate(softmax_or_none(turns)):
            # Scores are bounded, so their softmax needs no pass to find their maximum.
            queries = rms_norm(nn.Dense(size)(asked)) * nn.sigmoid(nn.Dense(1)(asked)) * 12 / size
            keys = recall(f"cell keys {head}", rms_norm(nn.Dense(size)(cells)))
            values = jnp.pad(nn.Dense(size)(edits), [(0, 0), (0, 0), (0, 1)], constant_values=1)
            values = recall(f"cell values {head}", values * is_cell[..., None])
            weights = jnp.exp(queries @ keys.reshape(-1, size).T)
            weights *= jnp.repeat(relevance, keys.shape[1], -1)[:, None]
            total = weights @ values.reshape(-1, size + 1)
            mass = total[..., -1:] + 1.001 - relevance.sum(-1)[:, None, None]
            mixed += [total / mass, jnp.log(mass) / 4]
        return nn.Dense(self.sizes.width)(jnp.concatenate(mixed, -1))


class Labeller(nn.Module):
    """Scores each cell's labels, given the labels of the cells to its left."""

    sizes: MetaSizes

    @nn.compact
    def __call__(
        self, cells: Float[Array, "rows cells width"], labels: Int[Array, "rows cells"]
    ) -> Float[Array, "rows cells classes"]:
        width, classes = self.sizes.width, self.sizes.classes
        cells, label = rms_norm(cells), jax.nn.one_hot(labels - 1, classes)
        decided = _mlp(jnp.concatenate([cells, 4 * label], -1), width)
        previous = jnp.pad(label, [(0, 0), (1, 0), (0, 0)])[:, :-1]
        before = np.tri(labels.shape[1], k=-1, dtype=bool)
        used = jnp.minimum(before @ label, 2)
        hidden = cells + nn.Dense(width)(2 * jnp.concatenate([previous, used], -1))
        hidden += _attend(hidden, decided, before)
        for _ in range(2):
            hidden += _mlp(rms_norm(hidden), width)
        return nn.Dense(classes)(rms_norm(hidden))


class _Overlap(NamedTuple):
    """How the words of each turn match those of earlier turns. None of it is learned.

    Attributes:
      had_kin: whether an earlier turn had a word that starts or ends as this one does.
      unsaid: whether a word of an earlier turn is absent from this turn.
      features: of each pair of turns, the first of which is their share of words in common.
    """

    same: Bool[Array, "turns words earlier words"]
    had: Bool[Array, "turns words earlier"]
    had_kin: Bool[Array, "turns words earlier"]
    unsaid: Bool[Array, "turns earlier words"]
    features: Float[Array, "turns earlier features"]

    @classmethod
    def of(cls, turns: Turns, recall: _Recall, ages: Array) -> "_Overlap":
        def equal(name: str, keys: Array) -> Array:
            return (keys[:, :, None, None] == recall(name, keys)) & (keys != 0)[:, :, None, None]

        whole, starts, ends = (turns.words[..., column] for column in spellings.MATCHED)
        is_word = whole != 0
        same, was_word = equal("words", whole), recall("is word", is_word)
        had, said = same.any(-1), same.any(1)
        pairs = (whole * 31 + jnp.pad(whole, [(0, 0), (1, 0)])[:, :-1]) * is_word
        rarity = is_word / (1 + (had & (ages > 0)[:, None]).sum(-1))
        ours, theirs = _share(had, is_word), said.sum(-1) / was_word.sum(-1).clip(1)
        in_order = _share(equal("pairs", pairs).any(-1), is_word)
        same_state = (turns.cells[:, None] == recall("cells", turns.cells)).all((-2, -1))
        features = [
            *(ours * theirs, ours, theirs, in_order, in_order * theirs == 1, _share(had, rarity)),
            *(same_state, ages == 1, jnp.log(ages.clip(1)) / 3),
        ]
        had_kin = (equal("starts", starts) | equal("ends", ends)).any(-1)
        return cls(same, had, had_kin, was_word & ~said, jnp.stack(features, -1, dtype=float))


class _Block(nn.Module):
    """A transformer block within each turn, which may also attend to that turn's other vectors."""

    @nn.compact
    def __call__(self, x: Array, mask: Array, others: tuple[Array, Array] | None = None) -> Array:
        seen = x
        if others:
            seen, mask = (jnp.concatenate(pair, 1) for pair in zip((x, mask), others, strict=True))
        x += _attend(x, seen, mask[:, None])
        return x + _mlp(rms_norm(x), x.shape[-1])


def _attend(x: Array, seen: Array, mask: Any) -> Array:
    width = x.shape[-1]
    queries = nn.Dense(width // 2)(rms_norm(x)) * (width // 4) ** -0.5
    keys = nn.Dense(width // 2)(seen := rms_norm(seen))
    values = nn.Dense(width)(seen)
    return nn.Dense(width)(attend(queries, keys, values, mask, heads=2))


def _mlp(x: Array, width: int) -> Array:
    return nn.Dense(width)(nn.relu(nn.Dense(2 * width)(x)))


def _mean(x: Array, mask: Array) -> Array:
    return (x * mask[..., None]).sum(1) / mask.sum(1, keepdims=True).clip(1)


def _weighted(weights: Float[Array, "*batch earlier"], values: Array) -> Array:
    """A mean that shrinks towards zero where there is little to go on."""
    return (weights / (weights.sum(-1, keepdims=True) + 0.25)) @ values


def _share(had: Bool[Array, "turns words earlier"], weights: Array) -> Array:
    return (had * weights[..., None]).sum(1) / weights.sum(1, keepdims=True).clip(1e-6)


def _counts(count: Array) -> Array:
    return jnp.stack([count == 0, 1 / (1 + count), jnp.log1p(count.clip(max=64)) / 2], -1)


def _one_hot(values: Array, size: int) -> Array:
    return jax.nn.one_hot(jnp.minimum(values, size - 1), size)
