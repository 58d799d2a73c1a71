"""What an edit may write: a value seen before, or a number or words of the instruction."""

import collections
import functools
import heapq
import itertools
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from fastflex_jax.learners.edits import numerals, text_trees, trees
from fastflex_jax.learners.edits.listing import Listing, Traits
from fastflex_jax.learners.edits.memory import Template, Value, name_leaves
from fastflex_jax.learners.edits.places import Place
from fastflex_jax.learners.edits.trees import Leaf, Node
from fastflex_jax.learners.edits.words import Number, Span, folded

_MOST_KNOWN, _MOST_SPANS, _MOST_NUMBERS, _EXAMPLES = 10, 48, 4, 12


class Written(NamedTuple):
    node: Node
    parts: tuple[int, ...]
    span: Span | None = None


class Values:
    """Each method works out its values once for all the places of a kind."""

    def __init__(self, listing: Listing) -> None:
        self._listing, self._said, self._memory = listing, listing.said, listing.memory
        self.numbers = self._said.numbers[:_MOST_NUMBERS]
        self._known: dict[Any, list[Written]] = {}
        self._in_slot: dict[Any, dict[str, Leaf]] = collections.defaultdict(dict)
        for place in listing.places.all:
            if isinstance(place.node, Leaf):
                self._in_slot[place.slot][place.node.text] = place.node

    def known(self, depth: int, field: str, like: Node | None, slot: Any = None) -> list[Written]:
        """Those that turns have written at this depth, and that other places of the slot hold."""
        kind = _kind(like)
        if (key := (depth, field, kind, slot)) not in self._known:
            found = {
                text: value
                for (at, text), value in reversed([*self._memory.values.items()])
                if at == depth
                and ((field in value.fields and value.node.is_json) or _suits(kind, value))
                if value.is_constant or _kind(value.node) != "number" or text in self._last_written
            }
            others = [True, False] if kind == "bool" else []
            nodes = [*map(trees.from_json, others), *self._in_slot.get(slot, {}).values()]
            nodes = [
                n for n in nodes if _kind(n) in ("bool", "string") and kind in (_kind(n), None)
            ]
            for node in nodes[: 4 * _MOST_KNOWN]:
                value = found.get(node.text, Value(node))
                found[node.text] = value._replace(fields=(field, *value.fields))
            best = list(found.values())
            if hints := self._listing.hints:
                best = [
                    value
                    for value in best
                    if any(c.new and c.new.text == value.node.text for c in hints[:8])
                ]
            if len(best) > _MOST_KNOWN:
                best = heapq.nlargest(_MOST_KNOWN, best, key=lambda v: self._relevance(v, field))
            self._known[key] = [
                Written(value.node, (self.part_of(value.node, field in value.fields),))
                for value in best
            ]
        return self._known[key]

    def part_of(self, node: Node, fits: bool = True) -> int:
        def traits() -> Traits:
            place = Place(node, (), None)
            text = trees.core(node).text[:60]
            found: dict[Any, float] = {("value", text): 1, ("involves", text): 1}
            if node.is_json and not isinstance(node, Leaf):
                found |= {("value", *label): 1 for label in place.labels}
            if "conversation" not in self._listing.without:
                for age, past in enumerate(self._memory.past, start=1):
                    if any(c.old and c.old.text == node.text for c in past.changes):
                        found["just touched", "value", 0, -age, "removed"] = 1
                        found["touched earlier", "value", 0, past.number] = past.number < 5
            share = self._share_said(node)
            return {
                **found,
                ("fits the field",): fits,
                ("value is said",): share**2,
                ("unusual", "number"): _kind(node) == "number",
            }

        inner = trees.core(node)
        meaning = "value", folded(str(inner.value) if isinstance(inner, Leaf) else node.text)
        return self._listing.part(("value", node.text, fits), traits, meaning)

    def said_numbers(self, like: Node | None) -> Iterator[Written]:
        """Each in the form of `like`, which holds a number, and in its plainest form."""
        for number in self.numbers:
            forms = numerals.forms(like if isinstance(like, Leaf) else Leaf(0, "0"), number.value)
            for is_plain, leaf in enumerate(forms):
                variant = [("variant", "plain number")] if is_plain else []
                if folded(leaf.text) == self._said.words[number.word]:
                    variant.append(("variant", "as typed"))
                yield Written(leaf, (self.number_part(number), self._listing.having(*variant)))

    def number_part(self, number: Number) -> int:
        def traits() -> Traits:
            return {("number is said",): 1, **self._context(number.word, number.word + 1, "number")}

        return self._listing.part(("said", number.word), traits, ("value", str(number.value)))

    def amount_part(self, amount: Decimal) -> int:
        key = "value", str(amount)
        return self._listing.part(("amount", amount), lambda: {key: 1}, key)

    def copies(self, slot: Any, is_json: bool, examples: Sequence[str] = ()) -> Iterator[Written]:
        """Each span as typed, and in the form of the slot's values if that differs."""
        held = (node.value for node in self._in_slot.get(slot, {}).values())
        examples = [
            each for each in itertools.islice(held, _EXAMPLES) if isinstance(each, str)
        ] or examples
        for span in self.spans:
            usual = _in_form_of(examples, span.text)
            for text in dict.fromkeys([usual, span.text]):
                variant = self._listing.having(*[("unusual", "as typed")] * (text != usual))
                yield Written(trees.string(text, is_json), (self._span_part(span), variant), span)

    def items(self, holder: Place) -> Iterator[Written]:
        """New items for a list, each with a span as its name, in the form of earlier ones."""
        for number, (node, blank) in enumerate(self._templates(holder)):
            first: Any = trees.find(node, blank[0])
            named = (trees.find(each.node, blank[0]) for each in holder.children[:_EXAMPLES])
            examples = [str(each.value) for each in [first, *named] if isinstance(each, Leaf)]
            outline = _filled(node, blank, first._replace(text="…"), []).text
            shape = "variant", "template", numerals.NUMBER.sub("0", outline)[:60]
            for leaf, parts, span in self.copies(None, first.is_json, examples):
                assert span
                for details, steps in self._details(holder, node, blank, span):
                    variant = self._listing.having(
                        shape, *details, *[("unusual", "older")] * number
                    )
                    yield Written(_filled(node, blank, leaf, steps), (*parts, variant), span)

    def piece_part(self, span: Span, use: str) -> int:
        """A word that is found in a string, or written into it."""

        def traits() -> Traits:
            size = "context", use, "letters", min(len(span.text), 4)
            return {
                size: 1,
                ("copies a usual word", use): self._is_usual[span.start],
                **self._context(span.start, span.end, use),
            }

        return self._listing.part(("span", span.start, span.end, use), traits)

    def in_context(self, field: str, span: Span) -> int:
        """The words around a span, and any fields that it has been in, as evidence for this one."""
        fields = self._fields_of.get(folded(span.text), ())
        known = [("fits the field",) if field in fields else ("belongs elsewhere",)] * bool(fields)
        return self._listing.having(*self._context(span.start, span.end, field), *known)

    @functools.cached_property
    def _fields_of(self) -> dict[str, tuple[str, ...]]:
        known = (value for value in self._memory.values.values() if isinstance(value.node, Leaf))
        return {folded(str(each.node[0])): each.fields for each in known}

    @functools.cached_property
    def spans(self) -> list[Span]:
        spans = self._said.spans
        if self._listing.hints:
            written = folded(
                " ".join(
                    c.new.text + str(c.path[-1:]) for c in self._listing.hints[:-1][:8] if c.new
                )
            )
            spans = [
                s for s in spans if all(w in written for w in self._said.words[s.start : s.end])
            ]
        if len(spans) > _MOST_SPANS:
            spans = sorted(heapq.nsmallest(_MOST_SPANS, spans, key=self.usualness))
        return spans

    @functools.cached_property
    def _last_written(self) -> set[str]:
        return {c.new.text for past in self._memory.past[:1] for c in past.changes if c.new}

    @functools.cached_property
    def _is_usual(self) -> list[float]:
        """For each word, how surely it is one that is said and not copied."""
        heard, copied = self._memory.heard, self._memory.copied
        return [
            (heard.get(w, 0) - copied.get(w, 0)) / (heard.get(w, 0) + 1) for w in self._said.words
        ]

    def usualness(self, span: Span) -> float:
        return sum(self._is_usual[span.start : span.end]) + 0.01 * (span.end - span.start)

    def _span_part(self, span: Span) -> int:
        def traits() -> Traits:
            words, heard = self._said.words, self._memory.heard
            beside = (words[n] for n in (span.start - 1, span.end) if 0 <= n < len(words))
            return {
                ("copied",): 1,
                ("context", "length", min(span.end - span.start, 5)): 1,
                ("copies a new word",): any(w not in heard for w in words[span.start : span.end]),
                ("copies a usual word", "edge"): max(
                    self._is_usual[span.start], self._is_usual[span.end - 1]
                ),
                ("copies a usual word", "all"): min(self._is_usual[span.start : span.end]),
                ("leaves a new word",): sum(
                    w.isalpha() and (w not in heard or w in self._memory.copied) for w in beside
                ),
                **self._context(span.start, span.end, "span"),
            }

        return self._listing.part(
            ("span", span.start, span.end), traits, ("value", folded(span.text))
        )

    def _context(self, start: int, end: int, use: str) -> Traits:
        if "contexts" in self._listing.without:
            return {}
        before, after = self._said.word_at(start - 1), self._said.word_at(end)
        return {("context", use, "after", before): 1, ("context", use, "before", after): 1}

    def _share_said(self, node: Node) -> float:
        texts = [leaf.value for _, leaf in itertools.islice(trees.leaves(node), 8)]
        shares = [self._said.match(text).share for text in texts if isinstance(text, str)]
        is_used = shares and "names" not in self._listing.without
        return sum(shares) / len(shares) if is_used else 0.0

    def _relevance(self, value: Value, field: str) -> float:
        heard = self._memory.heard
        together = (value.words.get(w, 0) / (heard.get(w, 0) + 1) for w in self._said.words)
        is_recent = any(
            value.node.text in (c.old and c.old.text, c.new and c.new.text)
            for p in self._memory.past
            for c in p.changes
        )
        is_hint = value.is_constant and not value.uses
        return (
            3 * self._share_said(value.node)
            + 2 * max(together)
            + (field in value.fields)
            + is_recent
            + 5 * is_hint
        )

    def _templates(self, holder: Place) -> Sequence[Template]:
        known = self._memory.templates.get(holder.field, ())
        if suitable := [each for each in known if each.node.is_json == holder.node.is_json]:
            return suitable
        node: Node = trees.string("x", True)
        if holder.children:
            node = holder.children[-1].node
        elif not holder.node.is_json:
            node = text_trees.read("x", level=holder.depth + 1)
        blank = name_leaves(node, lambda leaf: leaf.value[:1].isalpha())
        return [Template(node, blank)] if blank else []

    def _details(
        self, holder: Place, node: Node, blank: Any, span: Span
    ) -> Iterator[tuple[list, list]]:
        """An item's other values are the template's, or are said. A serial number counts on."""
        numbers = [n for n in self.numbers if not span.start <= n.word < span.end]
        counted, said = [], []
        for path, leaf in itertools.islice(trees.leaves(node), 16):
            if path in blank:
                continue
            if numerals.number_in(leaf) is None:
                depth, key = holder.depth + 1 + len(path), path[-1]
                values = self.known(depth, key, leaf, (key, depth)) if isinstance(key, str) else []
                named = [each.node for each in values if self._share_said(each.node) == 1]
                outside = [
                    n for n in named if folded(str(trees.to_json(n))) not in folded(span.text)
                ]
                said += [(path, trees.put(each)) for each in outside[:1]]
                continue
            found = (trees.find(each.node, path) for each in holder.children[-64:])
            serial: list[Any] = list(map(numerals.number_in, found))
            if None not in serial:
                following = numerals.written_like(leaf, max(serial, default=Decimal(0)) + 1)
                counted.append((path, trees.put(following)))
            if numbers:
                said.append((path, trees.put(numerals.written_like(leaf, numbers[0].value))))
        yield [], []
        if counted:
            yield [("variant", "counts on")], counted[:1]
        if said:
            yield [("number is said", "detail")], said[-1:] if len(counted) > 1 else said
        if counted and (rest := [step for step in said if step[0] != counted[0][0]]):
            yield [("variant", "counts on"), ("number is said", "detail")], [counted[0], *rest]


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
    if isinstance(node.value, bool):
        return "bool"
    return "string" if numerals.number_in(node) is None else "number"


def _suits(kind: str | None, value: Value) -> bool:
    return kind is None or _kind(value.node) == kind or not value.uses


def _in_form_of(examples: Sequence[str], text: str) -> str:
    """
    >>> _in_form_of(["Fix login"], "buy milk"), _in_form_of(["to_do", "done"], "In Review")
    ('Buy milk', 'in_review')
    """
    cased = [each for each in examples if each.lower() != each.upper()]
    for sign in "_-":
        if any(sign in each for each in cased) and not any(" " in each for each in cased):
            text = text.replace(" ", sign)
    if cased and all(map(str.islower, cased)):
        return text.lower()
    if cased and all(map(str.isupper, cased)):
        return text.upper()
    if any(" " in each for each in cased) and all(map(str.istitle, cased)):
        return text.title()
    return (
        text[0].upper() + text[1:] if cased and all(each[0].isupper() for each in cased) else text
    )
