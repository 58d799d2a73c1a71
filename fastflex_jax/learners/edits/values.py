"""What an edit may write: a value seen before, a number that is said, or a span in some form."""

import collections
import datetime as dt
import functools
import heapq
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from fastflex_jax.domains.json.json_schemas import Facts
from fastflex_jax.learners.edits import moments, numerals, text_trees, trees
from fastflex_jax.learners.edits.memory import Template, Value, name_leaves
from fastflex_jax.learners.edits.places import Place
from fastflex_jax.learners.edits.readings import Number
from fastflex_jax.learners.edits.tokens import UNSAID, Match, folded
from fastflex_jax.learners.edits.trees import Leaf, Node
from fastflex_jax.learners.edits.view import Part, Span, Traits, View

_MOST_KNOWN, _MOST_DETAILS, _EXAMPLES = 10, 8, 12
# Stored models know these two readings of a date by these names.
_USUAL_BASE, _OTHER_BASE = "from its own date", "from another date"


class Written(NamedTuple):
    """`words` are those that say it."""

    node: Node
    parts: tuple[Part, ...]
    words: tuple[int, ...] = ()


class Form(NamedTuple):
    """A way to write a span. `words` are any others that it uses."""

    write: Callable[[Span], Node]
    parts: tuple[Part, ...]
    words: tuple[int, ...] = ()


class Values:
    """Each method works out its values once for all the places of a kind."""

    def __init__(self, view: View) -> None:
        self._view, self._tokens, self._memory = view, view.tokens, view.memory
        self._known: dict[Any, list[Written]] = {}
        self._numbers: dict[Any, list[Written]] = {}
        self._held: dict[Any, dict[str, Leaf]] = collections.defaultdict(dict)
        for place in view.places.all:
            # The numbers that other places hold are never offered.
            if type(node := place.node) is Leaf and type(node.value) not in (int, float):
                self._held[place.field, place.depth][node.text] = node

    def known(self, depth: int, field: str, like: Node | None, kind: Any = None) -> list[Written]:
        """Those that turns have written at this depth, and that other places of the kind hold."""
        sort = _kind(like)
        if (key := (depth, field, sort, kind)) not in self._known:
            found = {
                value.node.text: value
                for value in self._usable.get(depth, ())
                if (field in value.fields and value.node.is_json)
                or (field.endswith("[]") and not sort)
                or self._suits(sort, value)
            }
            others = [True, False] if sort == "bool" else []
            is_box = like is not None and like.text in text_trees.TRUTH_VALUES
            boxes = [Leaf(text, text) for text in text_trees.TRUTH_VALUES if is_box]
            nodes = [*map(trees.from_json, others), *boxes, *self._held.get(kind, {}).values()]
            nodes = [
                n
                for n in nodes
                if _kind(n) in ("bool", "check box", "string") and sort in (_kind(n), None)
            ]
            for node in nodes[: 4 * _MOST_KNOWN]:
                value = found.get(node.text, Value(node))
                found[node.text] = value._replace(fields=(field, *value.fields))
            best = list(found.values())
            if hints := self._view.hints:
                written = {change.new.text for change in hints[:16] if change.new}
                best = [value for value in best if value.node.text in written]
            if len(best) > _MOST_KNOWN:
                best = heapq.nlargest(_MOST_KNOWN, best, key=lambda v: self._order(v, field))
            self._known[key] = [self.written(value.node, field in value.fields) for value in best]
        return self._known[key]

    def allowed(self, place: Place, offered: Sequence[Written]) -> Sequence[Written]:
        """Those that the schema allows there, with its own values and any numbers said."""
        if not (facts := place.facts):
            return offered
        texts = {each.node.text for each in offered}
        listed = {
            node.text: node for node in map(trees.from_json, facts.values) if node.text not in texts
        }
        best = heapq.nlargest(
            2 * _MOST_KNOWN, listed.values(), key=lambda node: self._match(node).share
        )
        takes_numbers = "string" not in facts.types and numerals.number_in(place.node) is None
        more = self.said_numbers(None) if takes_numbers or not facts.types else []
        more = [each for each in more if each.node.text not in texts]
        return [
            each
            for each in (*offered, *map(self.written, best), *more)
            if facts.takes(trees.to_json(each.node))
        ]

    def written(self, node: Node, fits: bool = True) -> Written:
        inner, said = trees.core(node), self._match(node)
        meaning = "value", folded(str(inner.value) if isinstance(inner, Leaf) else node.text)
        part = self._view.part(
            ("value", node.text, fits), self._traits, node, fits, meaning=meaning
        )
        return Written(node, (part,), said.words if said.share > 0.5 else ())

    def said_numbers(self, like: Node | None) -> list[Written]:
        """Each in the form of `like`, which holds a number, and in its plainest form."""
        like = like if isinstance(like, Leaf) else Leaf(0, "0")
        key = like.text if isinstance(like.value, str) else type(like.value)
        if key not in self._numbers:
            self._numbers[key] = []
            for number in self._view.numbers:
                forms = numerals.forms(like, number.value, self._memory.is_terse)
                for is_plain, leaf in enumerate(forms):
                    variant = [("variant", "plain number")] if is_plain else []
                    if folded(leaf.text.strip('"')) == self._tokens.words[number.words[0]]:
                        variant.append(("variant", "as typed"))
                    parts = self.number_part(number), self._view.having(*variant)
                    self._numbers[key].append(Written(leaf, parts, number.words))
        return self._numbers[key]

    def said_moments(
        self, like: Node, kind: tuple[str, int], facts: Facts | None = None
    ) -> list[Written]:
        """Dates and times in the format of `like`, or else of other places of its kind."""
        own = like.value if isinstance(like, Leaf) else False
        formatted = facts and facts.formatted
        if not isinstance(own, str | None) or not (
            formatted or self._view.allows("moment", at_first=True)
        ):
            return []
        found: dict[str, Written] = {}
        for stamp in moments.stamps_of(own or "".join(self.examples(kind)[:1]) or formatted or ""):
            for base, moment in self._bases(stamp, kind):
                for new, words, reading in moments.said(self._tokens, stamp, moment):
                    text, readings = stamp.written(new), (reading, base, stamp.format)
                    if text not in found and not self._tokens.has(text):
                        part = self._view.having(*(("reading", each) for each in readings))
                        found[text] = Written(trees.string(text, like.is_json), (part,), words)
        return list(found.values())

    def number_part(self, number: Number) -> Part:
        def traits() -> Traits:
            context = self._context(number.words[0], "number", number.words[-1])
            reading = {("reading", number.reading): 1} if number.reading else {}
            return {("number is said",): 1, **reading, **context}

        return self._view.part(("said", number), traits, meaning=("value", str(number.value)))

    def amount_part(self, amount: Decimal) -> Part:
        key = "value", str(amount)
        return self._view.part(("amount", amount), dict, {key: 1}, meaning=key)

    def piece_part(self, word: int, use: str) -> Part:
        """A word that is found in a string, or written into it."""

        def traits() -> Traits:
            heard = self._view.heard.get(self._tokens.words[word], 0)
            return {
                ("context", use, "letters", min(len(self._tokens.typed[word]), 4)): 1,
                ("context", use, "word", self._tokens.words[word]): 1,
                ("copies a usual word", use): heard / (heard + 1),
                **self._context(word, use),
            }

        return self._view.part(("span", word, use), traits)

    def examples(self, kind: tuple[str, int]) -> list[str]:
        """Strings that places of this kind hold, or else that turns have given them."""
        held = (node.value for node in self._held.get(kind, {}).values())
        found = [each for each in itertools.islice(held, _EXAMPLES) if isinstance(each, str)]
        return found or self._strings_by_field.get(kind[0], [])[:_EXAMPLES]

    def forms(self, is_json: bool, examples: Sequence[str]) -> list[Form]:
        """As typed, and in the case of the examples if the session has needed that."""
        view, copied = self._view, self._view.having(("copied",))

        def write(case: Callable[[str], str], span: Span) -> Node:
            return trees.string(case(self._tokens.text(*span)), is_json)

        found = [Form(functools.partial(write, str), (copied,))]
        if view.allows("reading", "recased"):
            case = _casing(tuple(examples))
            if any(case(each) != each for each in (*self._tokens.typed, self._tokens.utterance)):
                recased = view.having(("reading", "recased"), ("unusual", "recased"))
                found.append(Form(functools.partial(write, case), (copied, recased)))
        return found

    def items(self, holder: Place) -> Iterator[Form]:
        """New items for a list, each with a span as its name, in the form of earlier ones."""
        for number, (node, blank) in enumerate(self._templates(holder)):
            first: Any = trees.find(node, blank[0])
            named = (trees.find(each.node, blank[0]) for each in holder.children[:_EXAMPLES])
            examples = [str(each.value) for each in [first, *named] if isinstance(each, Leaf)]
            outline = _filled(node, blank, first._replace(text="…"), []).text
            shape = "variant", "template", numerals.NUMBER.sub("0", outline)[:60]
            ways = itertools.product(
                self.forms(first.is_json, examples), self._details(holder, node, blank)
            )
            for name, (details, steps, words) in ways:
                write = functools.partial(_named, node, blank, name.write, steps)
                variant = self._view.having(shape, *details, *[("unusual", "older")] * number)
                yield Form(write, (*name.parts, variant), words)

    def _bases(self, stamp: moments.Stamp, kind: tuple[str, int]) -> list[tuple[str, dt.datetime]]:
        """What a date may count from: usually today, if the state has it, or else its own date."""
        if not stamp.has_date:
            return [(_USUAL_BASE, stamp.moment)]
        if self._today:
            return [(_USUAL_BASE, self._today), (_OTHER_BASE, stamp.moment)]
        others = [(_OTHER_BASE, day) for other, day in self._dates if other != kind]
        return [*others[:1], (_USUAL_BASE, stamp.moment)]

    @functools.cached_property
    def _today(self) -> dt.datetime | None:
        """The date whose key says that it is today's. In text, its key is the words before it."""
        for place in self._view.places.all:
            text = str(place.node.value) if isinstance(place.node, Leaf) else ""
            if dates := [each.moment for each in moments.stamps_of(text) if each.has_date]:
                before = (each.node.text.partition(text)[0] for each in place.lineage)
                if moments.names_today(place.key or next(filter(str.strip, before), "")):
                    return dates[0]
        return None

    @functools.cached_property
    def _dates(self) -> list[tuple[tuple[str, int], Any]]:
        """One for each kind of place that holds only one, the outermost first."""
        lone = (
            (k, node) for k, held in self._held.items() if len(held) == 1 for node in held.values()
        )
        stamps = ((kind, moments.stamps_of(str(node.value))) for kind, node in lone)
        found = [(kind, each[0].moment) for kind, each in stamps if each and each[0].has_date]
        return sorted(found, key=lambda pair: pair[0][1])

    @functools.cached_property
    def _usable(self) -> dict[int, list[Value]]:
        """By depth, the newest first. A value that turns have always said must be said again."""
        recent = {c.new.text for past in self._memory.past[:1] for c in past.changes if c.new}
        found = collections.defaultdict(list)
        for (depth, text), value in reversed([*self._memory.values.items()]):
            is_said = _kind(value.node) != "number" and self._match(value.node).share
            if value.is_constant or text in recent or is_said:
                found[depth].append(value)
        return found

    @functools.cached_property
    def _strings_by_field(self) -> dict[str, list[str]]:
        found = collections.defaultdict(list)
        for node, fields, *_ in reversed([*self._memory.values.values()]):
            if isinstance(node, Leaf) and isinstance(node.value, str) and fields:
                found[fields[0]].append(node.value)
        return found

    def _suits(self, sort: str | None, value: Value) -> bool:
        """Whether a value from another field may be meant. An empty field takes a said one."""
        if not value.uses:
            return True
        return _kind(value.node) == sort if sort else self._match(value.node).share == 1

    def _traits(self, node: Node, fits: bool) -> Traits:
        text = trees.core(node).text[:60]
        text = text_trees.TRUTH_VALUES.get(text, text)
        found: dict[Any, float] = {("value", text): 1, ("involves", text): 1}
        if node.is_json and not isinstance(node, Leaf):
            found |= {("value", *label): 1 for label in Place(node, (), None).labels}
        turns = () if "conversation" in self._view.without else self._memory.past
        for age, past in enumerate(turns, start=1):
            if any(c.old and c.old.text == node.text for c in past.changes):
                found["just touched", "value", 0, -age, "removed"] = 1
                found["touched earlier", "value", 0, past.number] = past.number < 5
        said = self._match(node)
        if said.share > 0.5:
            found["named", "value", "in full" if said.share == 1 else "loosely"] = 1
        return {
            **found,
            ("fits the field",): fits,
            ("value is said",): said.share**2,
            ("unusual", "number"): _kind(node) == "number",
        }

    def _context(self, word: int, use: str, last: int = 0) -> Traits:
        if "contexts" in self._view.without:
            return {}
        before, after = self._tokens.word_at(word - 1), self._tokens.word_at(max(word, last) + 1)
        return {("context", use, "after", before): 1, ("context", use, "before", after): 1}

    def _match(self, node: Node) -> Match:
        """How much of its strings is said."""
        if "names" in self._view.without:
            return UNSAID
        if isinstance(node, Leaf):
            return self._tokens.match(node.value) if isinstance(node.value, str) else UNSAID
        texts = [leaf.value for _, leaf in itertools.islice(trees.leaves(node), 8)]
        found = [self._tokens.match(text) for text in texts if isinstance(text, str)] or [UNSAID]
        words = tuple(sorted({word for each in found for word in each.words}))
        return Match(sum(each.share for each in found) / len(found), 0, words)

    def _order(self, value: Value, field: str) -> tuple[Any, ...]:
        """First those that are said, then this field's, then those written after these words."""
        lifts = (self._memory.lift(value, word) for word in {*self._tokens.words})
        together = math.log1p(value.uses) + sum(lifts)
        return self._match(value.node).share > 0.5, field in value.fields, together

    def _templates(self, holder: Place) -> Sequence[Template]:
        known = self._memory.templates.get(holder.field, ())
        if suitable := [each for each in known if each.node.is_json == holder.node.is_json]:
            return suitable
        node: Node = trees.string("x", True)
        facts = holder.facts and holder.facts.inside(len(holder.children))
        if (
            facts and facts.keys
        ):  # A new record has the schema's defaults, and not its neighbour's values.
            example = facts.example()
            name = next((key for key in facts.keys if example[key] == ""), None)
            return [Template(trees.from_json(example), ((name,),))] if name else []
        if holder.children:
            node = holder.children[-1].node
        elif not holder.node.is_json:
            node = text_trees.read("x", level=holder.depth + 1)
        blank = name_leaves(node, lambda leaf: leaf.value[:1].isalpha())
        return [Template(node, blank)] if blank else []

    def _details(self, holder: Place, node: Node, blank: Any) -> Iterator[tuple[list, list, tuple]]:
        """An item's other values are the template's, or are said. A serial number counts on."""
        counted, options = [], []
        item = Place(node, (*holder.path, len(holder.children)), holder)
        for path, leaf in itertools.islice(trees.leaves(node), 16):
            if path in blank:
                continue
            key, depth = path[-1], holder.depth + 1 + len(path)
            if numerals.number_in(leaf) is None:
                known = self.known(depth, key, leaf, (key, depth)) if isinstance(key, str) else []
                place = Place(leaf, (*item.path, *path), item if len(path) == 1 else None)
                said = [
                    each for each in self.allowed(place, known) if self._match(each.node).share == 1
                ][:1]
                said += self.said_moments(leaf, (key, depth), place.facts)[:3]
                options.append([None, *((path, each.node, each.words) for each in said)])
                continue
            found = (trees.find(each.node, path) for each in holder.children[-64:])
            serial: list[Any] = list(map(numerals.number_in, found))
            if None not in serial:
                following = numerals.written_like(leaf, max(serial, default=Decimal(0)) + 1)
                counted.append((path, trees.put(following)))
            numbers = (
                (numerals.written_like(leaf, n.value), n.words) for n in self._view.numbers[:3]
            )
            options.append([None, *((path, *each) for each in numbers)])
        ways = (
            [*filter(None, each)] for each in itertools.islice(itertools.product(*options), 256)
        )
        apart = [
            way
            for way in ways
            if all({*a[2]}.isdisjoint(b[2]) for a, b in itertools.combinations(way, 2))
        ]
        best = [*sorted(apart[1:], key=len, reverse=True)[:_MOST_DETAILS], []]
        # All the ways that fill something share their words, and so share one blank.
        words = tuple(sorted({word for way in best for *_, own in way for word in own}))
        for way in best:
            steps = [(path, trees.put(new)) for path, new, _ in way]
            facts: list[tuple] = [("variant", "fills", str(path[-1])) for path, *_ in way]
            facts += [("number is said", "detail")] * bool(way)
            facts += [("variant", "leaves out a detail")] * (len(way) < len(best[0]))
            yield facts, steps, words * bool(way)
            if counted and all(path != counted[0][0] for path, _ in steps):
                yield [*facts, ("variant", "counts on")], [counted[0], *steps], words * bool(way)


def _named(
    node: Node, blank: Any, write: Callable[[Span], Node], steps: Sequence[Any], span: Span
) -> Node:
    return _filled(node, blank, write(span), steps)


def _filled(node: Node, blank: Sequence[trees.Path], name: Node, steps: Sequence[Any]) -> Node:
    return trees.apply(
        node, [(blank[0], trees.put(name)), *((p, trees.remove) for p in blank[1:]), *steps]
    )


def _kind(node: Node | None) -> str | None:
    """None goes with anything."""
    if node is None or (isinstance(node, Leaf) and node.value is None):
        return None
    if not isinstance(node, Leaf):
        return "group"
    if node.text in text_trees.TRUTH_VALUES:
        return "check box"
    if isinstance(node.value, bool):
        return "bool"
    return "string" if numerals.number_in(node) is None else "number"


@functools.lru_cache(maxsize=2**12)
def _casing(examples: tuple[str, ...]) -> Callable[[str], str]:
    """Writes a text as these are written.

    >>> _casing(("Fix login",))("buy milk"), _casing(("to_do", "done"))("In Review")
    ('Buy milk', 'in_review')
    """
    cased = [each for each in examples if each.lower() != each.upper()]
    has_spaces = any(" " in each for each in cased)
    gap = next((s for s in "_-" if not has_spaces and any(s in each for each in cased)), " ")
    cases: list[tuple[Any, Callable[[str], str]]] = [
        (not cased, str),
        (all(map(str.islower, cased)), str.lower),
        (all(map(str.isupper, cased)), str.upper),
        (has_spaces and all(map(str.istitle, cased)), str.title),
        (all(each[0].isupper() for each in cased), lambda text: text[0].upper() + text[1:]),
    ]
    case = next((case for holds, case in cases if holds), str)
    return lambda text: case(text.replace(" ", gap))
