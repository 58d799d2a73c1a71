"""What the host remembers of a session. It holds no weights, and never changes in place."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from fastflex_jax.learners.edits import numerals, routines, trees
from fastflex_jax.learners.edits.routines import Usage
from fastflex_jax.learners.edits.text_trees import FIELDS, WORDS, Style
from fastflex_jax.learners.edits.tokens import Tokens, folded, parts_of
from fastflex_jax.learners.edits.trees import Change, Group, Leaf, Node, Path

# The turns of a conversation that an instruction may refer to.
PAST_TURNS = 4
_MOST_VALUES, _MOST_NEEDS, _MOST_UTTERANCES, _MOST_WORDS, _TEMPLATES = 512, 512, 2048, 20_000, 2
# A value with a longer text is not remembered.
_LONGEST_VALUE = 2000

# A kind of edit that is listed only once a turn has needed it, with any constants.
Need = tuple[Any, ...]


class Value(NamedTuple):
    """One that a turn wrote.

    Attributes:
      words: how often each word was said when it was written.
      is_constant: whether some turn wrote it without saying it.
      is_setting: whether it has replaced another value, so that it is unlikely to be a name.
    """

    node: Node
    fields: tuple[str, ...] = ()
    words: Mapping[str, int] = {}
    uses: int = 0
    is_constant: bool = False
    is_setting: bool = False


class Template(NamedTuple):
    """An item of a list, and the leaves in it that hold its name."""

    node: Node
    blank: tuple[Path, ...]


class Past(NamedTuple):
    """A turn of this conversation.

    Attributes:
      touched: what happened at each path, and above it.
      parts: codes for the parts of the edits that explain it, such as their action and place.
    """

    number: int
    state: Node
    target: str
    changes: Sequence[Change]
    touched: Mapping[Path, str]
    parts: frozenset[int]


class Memory(NamedTuple):
    """Its mappings hold their newest entries last.

    Attributes:
      needs, heard: how many turns have had each need, and each word.
      values: by depth and text.
      keys: that turns have added to or removed from objects, each with its object's depth.
      templates: by the field of their list.
      past: the latest turn first.
      is_terse: whether a fractional number last became whole as 2, rather than as 2.0.
      copied: only for a model of version 1, how many turns have written each word.
    """

    turns: int = 0
    needs: Mapping[Need, int] = {}
    heard: Mapping[str, int] = {}
    values: Mapping[tuple[int, str], Value] = {}
    keys: Mapping[tuple[int, str], int] = {}
    templates: Mapping[str, tuple[Template, ...]] = {}
    usages: Mapping[tuple[str, ...], Usage] = {}
    style: Style = Style()
    past: tuple[Past, ...] = ()
    is_terse: bool = False
    copied: Mapping[str, int] | None = None

    def lift(self, value: Value, word: str) -> float:
        """In nats, how much likelier a word is when this value is written, as in naive Bayes."""
        if not (count := value.words.get(word)):
            return 0.0
        expected = value.uses * self.heard.get(word, 0) / max(self.turns, 1)
        return max(math.log((count + 1) / (expected + 1)), 0)

    def with_needs(self, needs: Iterable[Need]) -> "Memory":
        return self._replace(needs=_counted(self.needs, needs, _MOST_NEEDS))

    def with_hints(self, tokens: Tokens, state: Node, changes: Sequence[Change]) -> "Memory":
        """With the parts of a target that the instruction does not give, as yet unused."""
        values, keys, templates = dict(self.values), dict(self.keys), dict(self.templates)
        is_terse = self.is_terse
        for path, old, new in changes[:16]:
            if isinstance(old, Leaf) and isinstance(new, Leaf) and type(old.value) is float:
                is_whole = type(new.value) in (int, float) and new.value % 1 == 0
                is_terse = type(new.value) is int if is_whole else is_terse
            is_key = bool(path) and isinstance(path[-1], str)
            if is_key and (new is None or (old is None and not tokens.has(path[-1]))):
                keys.setdefault((len(path) - 1, path[-1]), 0)
            if new is None or len(new.text) > _LONGEST_VALUE:
                continue
            blank = _said_leaves(tokens, state, new) if old is None else ()
            if not is_said(tokens, new, old) and not (blank and trees.is_list(new)):
                known = values.get(key := (len(path), new.text), Value(new))
                values[key] = known._replace(is_constant=True)
            if blank:
                field, shape = field_of(path[:-1]), _shape(Template(new, blank))
                others = (each for each in templates.get(field, ()) if _shape(each) != shape)
                templates[field] = (Template(new, blank), *others)[:_TEMPLATES]
        return self._replace(values=values, keys=keys, templates=templates, is_terse=is_terse)

    def learned(self, tokens: Tokens, state: Node, target: Node, is_explained: bool) -> "Memory":
        """`is_explained` says whether edits other than a routine gave the target."""
        changes = trees.changes(state, target)
        memory = self.with_hints(tokens, state, changes)
        values, keys = dict(memory.values), []
        for path, old, new in changes[:16]:
            if old is None and isinstance(path[-1], str):
                keys.append((len(path) - 1, path[-1]))
            if new is not None and len(new.text) <= _LONGEST_VALUE:
                known = values.pop(key := (len(path), new.text), Value(new))
                field = field_of(path, old and trees.find(state, path[:-1]))
                values[key] = known._replace(
                    fields=tuple(dict.fromkeys([field, *known.fields]))[:16],
                    words=_counted(known.words, tokens.words, 256),
                    uses=known.uses + 1,
                    is_setting=known.is_setting or old is not None,
                )
        if self.copied is not None:
            written = folded(" ".join(new.text for _, _, new in changes[:16] if new))
            said = (word for word in tokens.words if word in parts_of(written))
            memory = memory._replace(copied=_counted(self.copied, said, _MOST_WORDS))
        usages = dict(self.usages)
        earlier = usages.pop(tokens.words, None)
        usages[tokens.words] = routines.after_use(earlier, state, target, changes, is_explained)
        return memory._replace(
            turns=self.turns + 1,
            heard=_counted(self.heard, tokens.words, _MOST_WORDS),
            values=_newest(values, _MOST_VALUES),
            keys=_counted(memory.keys, keys, _MOST_VALUES),
            usages=_newest(usages, _MOST_UTTERANCES),
            style=self.style.having_seen(target),
        )

    def after(self, state: Node, target: Node, parts: frozenset[int]) -> "Memory":
        """With this as the conversation's last turn. Nothing else changes."""
        changes, touched = trees.changes(state, target), dict[Path, str]()
        for path, old, new in changes:
            how = "gained" if is_empty(old) else "lost" if is_empty(new) else "changed"
            for length in range(1, len(path) + 1):
                touched[path[:length]] = (
                    how if touched.get(path[:length], how) == how else "changed"
                )
        number = self.past[0].number + 1 if self.past else 1
        last = Past(number, state, target.text, changes[:16], touched, parts)
        return self._replace(past=(last, *self.past)[:PAST_TURNS])


def field_of(path: Path, parent: Node | None = None) -> str:
    """The last key on the path, and how many lists lie below it. A word's is where it stands."""
    if isinstance(parent, Group) and not parent.is_json and len(path) > WORDS:
        return f"word {path[FIELDS]} {path[-1] - len(parent.items)}"
    keys = (n for n in reversed(range(len(path))) if isinstance(path[n], str))
    start = next(keys, -1)
    return ("" if start < 0 else path[start]) + "[]" * (len(path) - start - 1)


def is_empty(node: Node | None) -> bool:
    return node is None or (not node.items if isinstance(node, Group) else node.value in (None, ""))


def name_leaves(node: Node, is_name: Any) -> tuple[Path, ...]:
    """The longest run of an item's strings that pass the test. In JSON, a run is one string."""

    def run_of(pair: tuple[Path, Leaf]) -> Any:
        path, leaf = pair
        is_text = isinstance(leaf.value, str) and is_name(leaf)
        return is_text and (path if leaf.is_json else path[:-1],)

    pairs = itertools.islice(trees.leaves(node), 64)
    runs = (list(run) for key, run in itertools.groupby(pairs, run_of) if key)
    longest = max(runs, key=lambda run: sum(len(leaf.text) for _, leaf in run), default=[])
    return tuple(path for path, _ in longest)


def _said_leaves(tokens: Tokens, state: Node, node: Node) -> tuple[Path, ...]:
    """Of a record's strings, one that the state does not hold is likelier to be its name."""
    is_alone = isinstance(trees.core(node), Leaf)

    def is_name(leaf: Leaf) -> bool:
        is_word = is_alone or leaf.is_json or numerals.number_in(leaf) is None
        return is_word and tokens.match(leaf.value).share == 1

    new = node.is_json and name_leaves(node, lambda n: is_name(n) and n.text not in state.text)
    return new or name_leaves(node, is_name)


def is_said(tokens: Tokens, node: Node, old: Node | None = None) -> bool:
    """A number is said too if its difference from the `old` one is."""
    inner = trees.core(node)
    if (number := numerals.number_in(inner)) is not None:
        step = number if (before := numerals.number_in(old)) is None else abs(number - before)
        return any(each.value in (number, step) for each in tokens.numbers)
    return tokens.has(str(inner.value) if isinstance(inner, Leaf) else node.text)


def _shape(template: Template) -> list[str]:
    pairs = trees.leaves(template.node)
    others = (leaf.text for path, leaf in pairs if path not in template.blank)
    return [numerals.NUMBER.sub("0", text) for text in others]


def _counted(counts: Mapping[Any, int], keys: Iterable[Any], most: int) -> Mapping[Any, int]:
    counts = dict(counts)
    for key in dict.fromkeys(keys):
        counts[key] = counts.pop(key, 0) + 1
    return _newest(counts, most)


def _newest(entries: dict[Any, Any], most: int) -> dict[Any, Any]:
    for key in list(itertools.islice(entries, max(len(entries) - most, 0))):
        del entries[key]
    return entries
