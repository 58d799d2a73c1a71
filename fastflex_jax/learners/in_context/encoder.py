"""The context encoder: a vector for each cell and word of a turn, given all earlier turns.

It knows no task. A turn is words, cells with categorical features, and a label for each cell.
Nothing is trained online. What a word means is read off the turns that had it, by layers that were
trained on whole sessions to predict each turn from those before.

Training reads all of a session's turns in one causal pass. A live session reads one turn, and takes
what earlier turns left from a `Cache`, as a transformer does. One function does both.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float, Int

from fastflex_jax.errors import require_range
from fastflex_jax.learners.in_context import associations, spellings
from fastflex_jax.learners.in_context.associations import Associations
from fastflex_jax.learners.in_context.layers import (
    Block,
    Mlp,
    count_features,
    masked_mean,
    one_hot,
    shrunk_mean,
)
from fastflex_jax.learners.in_context.overlap import HistoryAccess, Overlap, word_overlap
from fastflex_jax.models import lookups
from fastflex_jax.models.layers import rms_norm, softmax_or_none
from fastflex_jax.online.algorithm import Fields

# What each turn leaves for later ones, by name, with a first axis of turns.
Cache = dict[str, Array]
_MASKED = -1e9
_WORD_POSITIONS = 12
_TURN_HEADS = 4


@dataclasses.dataclass(frozen=True)
class Sizes:
    """
    Attributes:
      feature_sizes: the values of each feature of a cell. Larger ones count as the last.
      classes: the labels that a cell can get.
      buckets: the rows of the table into which spellings are hashed.
      window: how many earlier turns a live session remembers.
      cell_keys, offer_keys: the keys of each cell, and of each token on offer, for `Associations`.
        A network with no cell keys has none of the parts that copy.
      cell_heads: for attention over the cells of earlier turns, which is slow on long states.
    """

    feature_sizes: tuple[int, ...]
    classes: int
    width: int = 64
    buckets: int = 8192
    window: int = 128
    cell_keys: int = 0
    offer_keys: int = 0
    cell_heads: int = 2

    def __post_init__(self) -> None:
        for size in (*self.feature_sizes, self.classes, self.buckets, self.window):
            require_range("each size", size, 1, 2**20)
        for count in (self.cell_keys, self.offer_keys, self.cell_heads):
            require_range("each count of keys or heads", count, 0, 64)
        require_range("width", self.width, 4, 4096)
        require_range("the remainder of width divided by 4", self.width % 4, 0, 0)

    @property
    def uses_proposals(self) -> bool:
        return self.cell_keys > 0

    def tables(self) -> dict[str, tuple[int, int]]:
        """The shapes of the tables that an answer holds for `Associations`."""
        shapes = {
            "cell_table": (self.cell_keys * associations.VALUES, associations.CELL_OUTCOMES),
            "offer_table": (self.offer_keys * associations.VALUES, associations.OFFER_OUTCOMES),
        }
        return {name: shape for name, shape in shapes.items() if shape[0]}


class Features(NamedTuple):
    """`turn` stands for the whole turn, and `similarity` is that of its words to earlier turns'."""

    cells: Float[Array, "turns cells width"]
    words: Float[Array, "turns words width"]
    offers: Float[Array, "turns offers width"] | None
    turn: Float[Array, "turns width"]
    similarity: Float[Array, "turns earlier"]


def empty_cache(sizes: Sizes, words: int, cells: int) -> Cache:
    """Room for what `sizes.window` turns of these padded lengths leave.

    Stored learners hold these arrays in the order of their names, so keep the names.
    """
    width, size = sizes.width, sizes.width // _TURN_HEADS
    hashes: dict[str, tuple] = dict.fromkeys(("words", "pairs", "starts", "ends"), (words,))
    hashes["cells"] = (cells, len(sizes.feature_sizes))
    vectors = {
        "change": (width,),
        "messages": (words, width + 1),
        "turn keys": (_TURN_HEADS + sizes.cell_heads, size),
        "turn values": (_TURN_HEADS, size),
        **{f"cell keys {head}": (cells, width // 4) for head in range(sizes.cell_heads)},
        **{f"cell values {head}": (cells, width // 4 + 1) for head in range(sizes.cell_heads)},
    }
    kinds: list[tuple[dict, type]] = [
        *((hashes, jnp.int32), ({"is word": (words,)}, bool)),
        *((vectors, float), (sizes.tables(), jnp.uint8)),
    ]
    return {
        name: jnp.zeros((sizes.window, *shape), dtype)
        for shapes, dtype in kinds
        for name, shape in shapes.items()
    }


class ContextEncoder(nn.Module):
    """A turn's features depend on its inputs and on earlier turns, and never on its own answer.

    Zeros pad every field. `words` are rows of `spellings.spell`, and `labels` count from 1.
    """

    sizes: Sizes

    @nn.compact
    def __call__(
        self, turns: Fields, ages: Int[Array, "turns earlier"], cache: Cache | None = None
    ) -> tuple[Features, Cache]:
        """Also gives what these turns leave. Without a `cache`, they are their own earlier turns.

        `ages` is how many turns ago each earlier turn was. One with an age under 1 is not seen.
        """
        sizes, cache_updates = self.sizes, {}

        def store_and_read_history(name: str, value: Array) -> Array:
            cache_updates[name] = value
            return value if cache is None else cache[name]

        is_cell, is_word = turns["cells"][..., 0] > 0, turns["words"][..., 0] != 0
        cells = Block(name="cell_block")(self._embed_cells(turns["cells"]), is_cell)
        edits, change = _Change(sizes.classes, name="change")(cells, turns["labels"])
        overlap = word_overlap(turns["words"], turns["cells"], ages, store_and_read_history)
        changes, similarity = (
            store_and_read_history("change", change),
            overlap.features[..., 0] * (ages > 0),
        )

        # The first token stands for the whole turn, and the others are its words.
        is_token = jnp.pad(is_word, [(0, 0), (1, 0)], constant_values=True)
        opening = self._embed_turn(masked_mean(cells, is_cell), changes, ages)
        words = self._embed_words(turns["words"], overlap, changes, ages)
        tokens = Block(name="word_block_0")(jnp.concatenate([opening[:, None], words], 1), is_token)
        turn, words = tokens[:, :1], tokens[:, 1:]
        unsaid, said = _WordMessages(name="messages")(
            words, change, overlap, ages, store_and_read_history
        )
        relevance, recalled = _TurnAttention(sizes.cell_heads, name="turn_attention")(
            (turn + unsaid)[:, 0], change, overlap, ages, store_and_read_history
        )
        tokens = jnp.concatenate([turn + unsaid + recalled[:, None], words + said], 1)
        tokens = Block(name="word_block_1")(tokens, is_token)

        def associated(item: str, hidden: int) -> Array:
            tables = store_and_read_history(f"{item}_table", turns[f"{item}_table"])
            heard = tokens[:, 1:], overlap.has_word, is_word
            layer = Associations(sizes.width, hidden, name=f"{item}_associations")
            return layer(turns[f"{item}_keys"], tables, *heard, similarity, ages)

        cell_queries = cells + nn.Dense(sizes.width, name="turn_to_cells")(rms_norm(tokens[:, :1]))
        if sizes.cell_keys:
            cell_queries += associated("cell", sizes.width // 2)
        if sizes.cell_heads:
            cell_queries += _CellAttention(name="cell_attention")(
                cell_queries, cells, edits, is_cell, relevance, store_and_read_history
            )
        for number in range(2):
            cell_queries = Block(name=f"joint_block_{number}")(
                cell_queries, is_cell, (tokens, is_token)
            )
        offers = associated("offer", sizes.width // 4) if sizes.offer_keys else None
        return Features(
            cell_queries, tokens[:, 1:], offers, tokens[:, 0], similarity
        ), cache_updates

    def _embed_cells(self, cells: Array) -> Array:
        """Each feature, and how many cells on either side have the same value of it."""
        same = (cells[:, :, None] == cells[:, None]) & (cells[:, None, :, :1] > 0)
        before = np.tri(cells.shape[1], k=-1, dtype=bool)
        counts = jnp.concatenate(
            [(same & side[..., None]).sum(2) for side in (before, before.T)], -1
        )
        parts = [one_hot(cells[..., n], size) for n, size in enumerate(self.sizes.feature_sizes)]
        parts.append(one_hot(counts, 3).reshape(*cells.shape[:2], -1))
        return nn.Dense(self.sizes.width, name="cell_embedding")(jnp.concatenate(parts, -1))

    def _embed_turn(self, state: Array, changes: Array, ages: Array) -> Array:
        seen = ages > 0
        recent = [
            shrunk_mean(seen * rate ** (ages - 1.0).clip(0), changes) for rate in (0.2, 0.8, 0.97)
        ]
        features = [rms_norm(state), *recent, count_features(seen.sum(-1))]
        return Mlp(self.sizes.width, name="turn_embedding")(jnp.concatenate(features, -1))

    def _embed_words(self, words: Array, overlap: Overlap, changes: Array, ages: Array) -> Array:
        """A word's spelling, and what happened in earlier turns with it and without it."""
        width, seen = self.sizes.width, (ages > 0)[:, None]
        start = nn.initializers.normal(0.1)
        table = lookups.Embed(
            self.sizes.buckets, 3 * width // 4, embedding_init=start, name="spellings"
        )
        spelled = table.summed(words[..., : spellings.LETTERS] % self.sizes.buckets)
        letters = (words[..., spellings.LETTERS, None] >> np.arange(31)) & 1
        had, similar = overlap.has_word & seen, overlap.has_similar_word & seen
        moments = shrunk_mean(had, jnp.concatenate([changes, changes**2], -1))
        mean, square = jnp.split(moments, 2, -1)
        features = [
            *(spelled, letters, mean, square - mean**2),
            (mean - shrunk_mean(seen & ~had, changes)) * had.any(-1, keepdims=True),
            shrunk_mean(had * 0.85 ** (ages - 1.0).clip(0)[:, None], changes),
            shrunk_mean(similar & ~had, changes),
            *(count_features(each.sum(-1)) for each in (had, similar & ~had, seen & ~had)),
        ]
        place = jnp.broadcast_to(np.arange(words.shape[1]), words.shape[:2])
        for position in (place, (words[..., 0] != 0).sum(1, keepdims=True) - 1 - place):
            features.append(one_hot(position, _WORD_POSITIONS))
        return Mlp(width, name="word_embedding")(jnp.concatenate(features, -1))


class _Change(nn.Module):
    """A vector for what happened to each cell, and one for the whole turn."""

    classes: int

    @nn.compact
    def __call__(self, cells: Array, labels: Array) -> tuple[Array, Array]:
        width, is_cell = cells.shape[-1], labels > 0
        label = jax.nn.one_hot(labels - 1, self.classes)
        each = nn.Dense(2 * width, name="cell")(rms_norm(cells))
        each = nn.relu(each + 4 * nn.Dense(2 * width, name="label")(label))
        # A maximum can say that no cell breaks a pattern, which a mean cannot.
        pooled = jnp.concatenate(
            [(each * is_cell[..., None]).max(1), masked_mean(each, is_cell)], -1
        )
        return jnp.concatenate([each, 4 * label], -1), rms_norm(Mlp(width, name="mlp")(pooled))


class _WordMessages(nn.Module):
    """Pools, for each word, a learned message from each earlier turn that contained it.

    A message depends on the word's context and on that turn's edit. The turn's own token pools the
    messages of the words that it left unsaid.
    """

    @nn.compact
    def __call__(
        self,
        words: Array,
        change: Array,
        overlap: Overlap,
        ages: Array,
        store_and_read_history: HistoryAccess,
    ) -> list[Array]:
        """The turn's pool, and its words' pools."""
        width = words.shape[-1]
        hidden = nn.Dense(2 * width, name="word")(rms_norm(words))
        hidden += nn.Dense(2 * width, name="change")(change)[:, None]
        message = nn.Dense(width + 1, name="message")(nn.relu(hidden))
        weight = nn.softplus(message[..., :1])
        messages = store_and_read_history(
            "messages", jnp.concatenate([weight, weight * message[..., 1:]], -1)
        )
        recency = ((ages > 0) * (ages.clip(1) / 8) ** -0.3)[:, None, :, None]
        rows, pools = messages.reshape(-1, width + 1), []
        # With the small operand transposed, the gradient need not transpose the large one.
        columns = jax.lax.optimization_barrier(rows.T) if len(words) > 1 else None
        for name, chosen in (("unsaid", overlap.unsaid[:, None]), ("said", overlap.same)):
            weights = jnp.where(chosen, recency, 0).reshape(-1, len(rows))
            if columns is None:
                total = weights @ rows
            else:
                total = jax.lax.optimization_barrier(jnp.einsum("dk,qk->dq", columns, weights)).T
            total = total.reshape(*chosen.shape[:2], -1)
            mass = total[..., :1]
            pooled = jnp.concatenate([total[..., 1:] / (mass + 0.5), jnp.log1p(mass)], -1)
            pools.append(nn.Dense(width, name=name)(pooled))
        return pools


class _TurnAttention(nn.Module):
    """Attention over whole turns. The scores of further heads guide attention over cells."""

    cell_heads: int

    @nn.compact
    def __call__(
        self,
        turn: Array,
        change: Array,
        overlap: Overlap,
        ages: Array,
        store_and_read_history: HistoryAccess,
    ) -> tuple[Float[Array, "heads turns earlier"], Array]:
        heads, width, turn = _TURN_HEADS + self.cell_heads, turn.shape[-1], rms_norm(turn)
        both, size = jnp.concatenate([turn, change], -1), width // _TURN_HEADS
        queries = nn.Dense(heads * size, name="query")(turn).reshape(-1, heads, size)
        keys = nn.Dense(heads * size, name="key")(both).reshape(-1, heads, size)
        values = nn.Dense(width, name="value")(both).reshape(-1, _TURN_HEADS, size)
        keys, values = (
            store_and_read_history("turn keys", keys),
            store_and_read_history("turn values", values),
        )
        hidden = nn.relu(nn.Dense(16, name="bias_hidden")(overlap.features))
        bias = nn.Dense(heads, name="bias")(hidden)
        bias += overlap.features[..., :1] * self.param("overlap", nn.initializers.ones, (heads,))
        scores = jnp.einsum("thd,shd->hts", queries, keys) / size + 3 * jnp.moveaxis(bias, -1, 0)
        scores = jnp.where(ages > 0, scores, _MASKED)
        mixed = jnp.einsum("hts,shd->thd", softmax_or_none(scores[:_TURN_HEADS]), values)
        return scores[_TURN_HEADS:], nn.Dense(width, name="output")(mixed.reshape(len(turn), width))


class _CellAttention(nn.Module):
    """What happened to cells like this one, in turns like this one."""

    @nn.compact
    def __call__(
        self,
        cell_queries: Array,
        cells: Array,
        edits: Array,
        is_cell: Array,
        turns: Array,
        store_and_read_history: HistoryAccess,
    ) -> Array:
        width, mixed = cell_queries.shape[-1], []
        cell_queries, cells, size = rms_norm(cell_queries), rms_norm(cells), width // 4
        for head, relevance in enumerate(softmax_or_none(turns)):
            # Scores are bounded, so their softmax needs no pass to find their maximum.
            queries = rms_norm(nn.Dense(size, name=f"query_{head}")(cell_queries))
            queries = (
                queries
                * nn.sigmoid(nn.Dense(1, name=f"sharpness_{head}")(cell_queries))
                * 12
                / size
            )
            keys = store_and_read_history(
                f"cell keys {head}", rms_norm(nn.Dense(size, name=f"key_{head}")(cells))
            )
            values = nn.Dense(size, name=f"value_{head}")(edits)
            values = jnp.pad(values, [(0, 0), (0, 0), (0, 1)], constant_values=1)
            values = store_and_read_history(f"cell values {head}", values * is_cell[..., None])
            weights = jnp.exp(queries @ keys.reshape(-1, size).T)
            weights *= jnp.repeat(relevance, keys.shape[1], -1)[:, None]
            total = weights @ values.reshape(-1, size + 1)
            mass = total[..., -1:] + 1.001 - relevance.sum(-1)[:, None, None]
            mixed += [total / mass, jnp.log(mass) / 4]
        return nn.Dense(width, name="output")(jnp.concatenate(mixed, -1))
