"""For a model of version 1, whose reader weighs each span by its traits."""

import heapq
from collections.abc import Sequence

from fastflex_jax.learners.edits.tokens import folded, shape_of
from fastflex_jax.learners.edits.trees import Leaf
from fastflex_jax.learners.edits.view import Edit, Edits, Span, Traits, View

_MOST_SPANS, _LONGEST = 48, 8
_RECASED = "unusual", "recased"


def spelled_out(view: View, listed: Sequence[Edit]) -> Edits:
    """Each edit with a blank becomes one edit for each of the likeliest spans."""
    tokens, heard, copied = view.tokens, view.memory.heard, view.memory.copied or {}
    words = tokens.words
    usual = [(heard.get(w, 0) - copied.get(w, 0)) / (heard.get(w, 0) + 1) for w in words]
    ends = [n for n, word in enumerate(words) if any(map(str.isalnum, word))]
    every = [(a, b + 1) for a in ends for b in ends if a <= b < a + _LONGEST]
    spans = heapq.nsmallest(
        _MOST_SPANS, every, lambda s: sum(usual[slice(*s)]) + (s[1] - s[0]) / 100
    )
    leaves = (each for each in view.memory.values.values() if isinstance(each.node, Leaf))
    fields = {folded(str(each.node[0])): each.fields for each in leaves}

    def around(span: Span, use: str) -> list[tuple]:
        sides = ("after", span[0] - 1), ("before", span[1])
        return [("context", use, side, tokens.word_at(index)) for side, index in sides]

    def traits(start: int, end: int) -> Traits:
        beside = (words[n] for n in (start - 1, end) if 0 <= n < len(words))
        return dict.fromkeys(around((start, end), "span"), 1.0) | {
            ("context", "length", min(end - start, 5)): 1,
            ("copied", "copies a new word"): any(word not in heard for word in words[start:end]),
            ("copied", "leaves a new word"): sum(
                w.isalpha() and (w not in heard or w in copied) for w in beside
            ),
            ("copies a usual word", "edge"): max(usual[start], usual[end - 1]),
            ("copies a usual word", "all"): min(usual[start:end]),
        }

    for edit, after in zip(listed, [*listed[1:], None], strict=True):
        if not edit.blank:
            yield edit
            continue
        parts = tuple(part for part in edit.parts if _RECASED not in part.traits)
        twin = (
            after
            if after and after.blank and any(_RECASED in p.traits for p in after.parts)
            else None
        )
        for span in spans:
            text, facts = tokens.text(*span), around(span, edit.blank.field)
            if known := fields.get(folded(text)):
                facts.append(
                    ("fits the field",)
                    if edit.blank.field in known
                    else ("copied", "belongs elsewhere")
                )
            facts += [("copied", "has the same form")] * (
                shape_of(text) == shape_of(edit.blank.held.strip('"'))
            )
            # That version wrote a span in the case of its field, and took that as usual.
            facts += [("unusual", "as typed")] * (twin is not None)
            own = view.part(("span", span), traits, *span, meaning=("value", folded(text)))
            yield Edit(
                edit.action,
                (*parts, own, view.having(*facts)),
                edit.all_steps(span),
                edit.needs,
                span,
            )
