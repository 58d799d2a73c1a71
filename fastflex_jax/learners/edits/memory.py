"""What the host remembers of a session, apart from the weights. It never changes in place."""

import itertools
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from fastflex_jax.learners.edits import numerals, trees
from fastflex_jax.learners.edits.lexicon import Use
from fastflex_jax.learners.edits.text_trees import FIELDS, WORDS, Style
from fastflex_jax.learners.edits.trees import Change, Group, Leaf, Node, Path
from fastflex_jax.learners.edits.words import Said, folded

# The turns of a conversation that an instruction may refer to.
PAST_TURNS = 4
_MOST_VALUES, _MOST_HABITS, _MOST_UTTERANCES, _MOST_WORDS, _TEMPLATES = 512, 512, 2048, 20_000, 2
# A value with a longer text is not remembered.
_LONGEST_VALUE = 2000

Habit = tuple[Any, ...]
# A turn may make the last turn's edit again, there or elsewhere, or take it back. Such an edit has
# a part with one of these meanings.
REFERENCES = {kind: ("traits", "refers back", kind) for kind in ("there", "elsewhere", "undone")}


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


class Routine(NamedTuple):
    """Changes that an utterance made, whether or not an edit expresses them.

    Attributes:
      uses: how often in a row it made them.
      is_needed: whether some use had no other explanation.
    """

    changes: tuple[Change, ...]
    uses: int
    is_needed: bool


class Usage(NamedTuple):
    """What an utterance did when it was last used.

    Attributes:
      routines: the latest, and then any different one that had been confirmed before it.
      parts: of the edits that explain that use, such as their action and their place.
      is_reset: whether the last two uses led from different states to the same one.
      is_settled: whether they led from the same state to the same one.
    """

    routines: tuple[Routine, ...]
    state: str
    target: Node | None
    parts: frozenset[Hashable]
    is_reset: bool
    is_settled: bool = False


class Past(NamedTuple):
    """A turn of this conversation. `touched` has what happened at each path, and above it."""

    number: int
    state: Node
    target: str
    changes: Sequence[Change]
    touched: Mapping[Path, str]
    parts: frozenset[Hashable]


class Memory(NamedTuple):
    """Its mappings hold their newest entries last.

    Attributes:
      habits: the kinds of edit that turns have needed, with any constants, and how often.
      heard, copied: how often each word was said, and how often it was then written.
      referred: how often each word went with each kind of reference, and under "" could have.
      values: by depth and text.
      keys: that turns have added to or removed from objects, each with its object's depth.
      templates: by the field of their list.
      past: the latest turn first.
      uses: what the lexicon learns from.
    """

    turns: int = 0
    habits: Mapping[Habit, int] = {}
    heard: Mapping[str, int] = {}
    copied: Mapping[str, int] = {}
    referred: Mapping[tuple[str, str], int] = {}
    values: Mapping[tuple[int, str], Value] = {}
    keys: Mapping[tuple[int, str], int] = {}
    templates: Mapping[str, tuple[Template, ...]] = {}
    usages: Mapping[tuple[str, ...], Usage] = {}
    style: Style = Style()
    past: tuple[Past, ...] = ()
    uses: tuple[Use, ...] = ()

    def with_habits(self, habits: Iterable[Habit]) -> "Memory":
        return self._replace(habits=_counted(self.habits, habits, _MOST_HABITS))

    def reference_strength(self, kind: str, words: Sequence[str]) -> float:
        """From 0 to 1, how surely one of these words asks for that kind of reference.

        Edits also repeat by chance, so a word counts only if it has nearly always gone with it.
        """
        counts = ((self.referred.get((kind, w), 0), self.referred.get(("", w), 0)) for w in words)
        rates = ((count - 1) / uses for count, uses in counts if count > 0.7 * uses > 0)
        return min(max(rates, default=0), 1) ** 2

    def _references(self, said: Said, target: Node, parts: frozenset[Hashable]) -> list[tuple]:
        """A word that the last turn had too says nothing, since it may simply mean the same."""
        if not self.past:
            return []
        kinds = ["", *(kind for kind in ("there", "elsewhere") if REFERENCES[kind] in parts)]
        if target.text == self.past[0].state.text != self.past[0].target:
            kinds.append("undone")
        last = next(reversed([(), *self.usages]))
        return [(kind, word) for kind in kinds for word in said.words if word not in last]

    def with_hints(self, said: Said, changes: Sequence[Change]) -> "Memory":
        """With the parts of a target that the instruction does not give, as yet unused."""
        values, keys, templates = dict(self.values), dict(self.keys), dict(self.templates)
        for path, old, new in changes[:16]:
            if path and isinstance(path[-1], str):
                is_unsaid_key = old is None and folded(path[-1]) not in said.span_of
                if new is None or is_unsaid_key:
                    keys.setdefault((len(path) - 1, path[-1]), 0)
            if new is None or len(new.text) > _LONGEST_VALUE:
                continue
            blank = _said_leaves(said, new) if old is None else ()
            if not is_said(said, new) and not (blank and trees.is_list(new)):
                known = values.get(key := (len(path), new.text), Value(new))
                values[key] = known._replace(is_constant=True)
            if blank:
                field, shape = field_of(path[:-1]), _shape(Template(new, blank))
                others = (each for each in templates.get(field, ()) if _shape(each) != shape)
                templates[field] = (Template(new, blank), *others)[:_TEMPLATES]
        return self._replace(values=values, keys=keys, templates=templates)

    def learned(
        self, said: Said, state: Node, target: Node, parts: frozenset[Hashable], is_listed: bool
    ) -> "Memory":
        """`is_listed` says whether one edit, other than a routine, gave the target."""
        changes = trees.changes(state, target)
        memory = self.with_hints(said, changes)
        values, keys, copied = dict(memory.values), [], set[str]()
        for path, old, new in changes[:16]:
            is_new_key = old is None and isinstance(path[-1], str)
            keys += [(len(path) - 1, path[-1])] * is_new_key if path else []
            texts = [path[-1]] if is_new_key else []
            if new is not None and len(new.text) <= _LONGEST_VALUE:
                known = values.pop(key := (len(path), new.text), Value(new))
                field = field_of(path, old and trees.find(state, path[:-1]))
                values[key] = known._replace(
                    fields=tuple(dict.fromkeys([field, *known.fields]))[:16],
                    words=_counted(known.words, said.words, 256),
                    uses=known.uses + 1,
                    is_setting=known.is_setting or old is not None,
                )
                texts += [str(leaf.value) for _, leaf in trees.leaves(new)]
            for span in filter(None, (said.span_of.get(folded(text)) for text in texts)):
                copied.update(said.words[span.start : span.end])
        usages = dict(self.usages)
        earlier = usages.pop(said.words, None)
        usages[said.words] = _usage(earlier, state, target, changes, parts, is_listed)
        return memory._replace(
            turns=self.turns + 1,
            heard=_counted(self.heard, said.words, _MOST_WORDS),
            copied=_counted(self.copied, sorted(copied), _MOST_WORDS),
            referred=_counted(self.referred, self._references(said, target, parts), _MOST_WORDS),
            values=_newest(values, _MOST_VALUES),
            keys=_counted(memory.keys, keys, _MOST_VALUES),
            usages=_newest(usages, _MOST_UTTERANCES),
        ).after(state, target, parts)

    def after(self, state: Node, target: Node, parts: frozenset[Hashable]) -> "Memory":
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


def _said_leaves(said: Said, node: Node) -> tuple[Path, ...]:
    is_alone = isinstance(trees.core(node), Leaf)
    return name_leaves(
        node,
        lambda leaf: (
            said.match(leaf.value).share == 1
            and (is_alone or leaf.is_json or numerals.number_in(leaf) is None)
        ),
    )


def is_said(said: Said, node: Node) -> bool:
    inner = trees.core(node)
    if (number := numerals.number_in(inner)) is not None:
        return any(number == each.value for each in said.numbers)
    return folded(str(inner.value) if isinstance(inner, Leaf) else node.text) in said.span_of


def _shape(template: Template) -> list[str]:
    pairs = trees.leaves(template.node)
    others = (leaf.text for path, leaf in pairs if path not in template.blank)
    return [numerals.NUMBER.sub("0", text) for text in others]


def _usage(
    earlier: Usage | None,
    state: Node,
    target: Node,
    changes: Sequence[Change],
    parts: frozenset[Hashable],
    is_listed: bool,
) -> Usage:
    routines: tuple[Routine, ...] = (Routine(tuple(changes), 1, not is_listed),)
    if earlier is None:
        return Usage(routines, state.text, target, parts, False)
    for number, routine in enumerate(earlier.routines):
        if joined := _joined(routine, state, target, changes, is_listed):
            routines = (joined, *(each for each in earlier.routines[:number] if each.uses > 1))
            break
    else:
        if earlier.target and (shared := _shared_results(changes, state, target, earlier.target)):
            routines = (Routine(shared, 2, not is_listed),)
        routines += tuple(each for each in earlier.routines if each.uses > 1)[:1]
    is_same_target = earlier.target is not None and earlier.target.text == target.text
    is_reset = is_same_target and (earlier.is_reset or earlier.state != state.text)
    is_settled = is_same_target and earlier.state == state.text
    return Usage(routines, state.text, target, parts, is_reset, is_settled)


def _joined(
    routine: Routine, state: Node, target: Node, changes: Sequence[Change], is_listed: bool
) -> Routine | None:
    """A use shows only the settings that had work to do, since a light may already be on."""
    is_needed = routine.is_needed or not is_listed
    if (result := replayed(routine.changes, state)) and result.text == target.text:
        return Routine(routine.changes, routine.uses + 1, is_needed)
    paths = {change.path for change in routine.changes}
    union = (*routine.changes, *(change for change in changes if change.path not in paths))
    if all(c.old is not None and c.new is not None for c in union):
        result = replayed(union, state)
        if result and result.text == target.text:
            # If the two uses share no change, the first may only have been left standing.
            is_shared = len(union) < len(routine.changes) + len(changes)
            return Routine(union, routine.uses + is_shared, is_needed or is_shared)
    return None


def _shared_results(
    changes: Sequence[Change], state: Node, target: Node, earlier: Node
) -> tuple[Change, ...]:
    """Two uses may make different changes to leave the same values, as when a list is replaced."""
    found: dict[Path, Change] = {}
    for path, _, _ in changes:
        for above in (path[:length] for length in range(1, len(path) + 1)):
            old, new, other = (trees.find(tree, above) for tree in (state, target, earlier))
            if old and new and other and new.text == other.text:
                found[above] = Change(above, old, new)
                break
        else:
            return ()
    result = replayed(shared := tuple(found.values()), state)
    return shared if result and result.text == target.text else ()


def replayed(changes: Sequence[Change], state: Node) -> Node | None:
    """The same changes, made to another state."""
    try:
        return trees.apply(state, list(_steps(changes, state)))
    except trees.InapplicableError:
        return None


def _steps(changes: Sequence[Change], state: Node) -> Iterator[trees.Step]:
    for path, old, new in changes:
        parent, here = trees.find(state, path[:-1]), trees.find(state, path)
        if not path:
            yield path, trees.put(new)  # type: ignore[arg-type]
        elif not isinstance(parent, Group) or trees.is_list(parent) == isinstance(path[-1], str):
            raise trees.InapplicableError
        elif new is None and old is not None:
            texts = [item.text for item in parent.items]
            if parent.keys is None and (here is None or here.text != old.text):
                path, here = (
                    ((*path[:-1], texts.index(old.text)), old)
                    if old.text in texts
                    else (path, None)
                )
            yield from [(path, trees.remove)] * (here is not None)
        elif parent.keys is None and old is None:
            yield path[:-1], lambda g, n=path[-1], new=new: g.inserted(n and len(g.items), [new])  # type: ignore[misc]
        elif parent.keys is not None and here is None:
            yield path[:-1], lambda g, key=path[-1], new=new: g.with_key(key, new)  # type: ignore[misc]
        else:
            yield path, trees.put(new)  # type: ignore[arg-type]


def _counted(counts: Mapping[Any, int], keys: Iterable[Any], most: int) -> Mapping[Any, int]:
    counts = dict(counts)
    for key in dict.fromkeys(keys):
        counts[key] = counts.pop(key, 0) + 1
    return _newest(counts, most)


def _newest(entries: dict[Any, Any], most: int) -> dict[Any, Any]:
    for key in list(itertools.islice(entries, max(len(entries) - most, 0))):
        del entries[key]
    return entries
