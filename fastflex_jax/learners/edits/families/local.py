"""Edits of one place, and the words that they claim."""

from collections.abc import Callable, Sequence

from fastflex_jax.learners.edits import trees
from fastflex_jax.learners.edits.memory import Need
from fastflex_jax.learners.edits.places import Place
from fastflex_jax.learners.edits.traits import at
from fastflex_jax.learners.edits.trees import Node
from fastflex_jax.learners.edits.values import Form
from fastflex_jax.learners.edits.view import NO_WORDS, Blank, Edit, Local, Part, Span, View


def edit_of(
    view: View,
    action: str,
    place: Place,
    rewrite: trees.Rewrite,
    parts: tuple[Part, ...],
    needs: tuple[Need, ...],
    only_here: tuple[Part, ...] = (),
    value: Sequence[int] | None = None,
) -> Edit:
    """
    Args:
      only_here: parts that would not hold of the place's siblings.
      value: the words that give its value, if any do. With None, the edit is made alone.
    """
    claim = None if value is None else claim_of(view, place, value)
    only_here += _pairing(view, place, value) if value else ()
    every, steps = (*at(view, place), *parts, *only_here), ((place.path, rewrite),)
    return Edit(action, every, steps, needs, claim, None, Local(place, parts))


def blank_of(
    view: View,
    action: str,
    place: Place,
    field: str,
    form: Form,
    rewriting: Callable[[Node], trees.Rewrite],
    parts: tuple[Part, ...],
    needs: tuple[Need, ...],
    holder: Place | None = None,
) -> Edit:
    """It writes a span in this form. The step is at the place, or else at its `holder`."""
    name = [view.places.word_of(place.named)] if place.named else []
    held = "" if place.children and place.node.is_json else place.node.text[:200]
    blank = Blank(field, form.words or (*name,), held, lambda span: rewriting(form.write(span)))
    steps = (((holder or place).path, trees.remove),)
    return Edit(action, (*at(view, place), *form.parts, *parts), steps, needs, None, blank)


def claim_of(view: View, place: Place | None, value: Sequence[int]) -> Span:
    """Where several places are named, they may share a value, so each claims a word of its name."""
    named = place and place.named
    if named and (not value or named.depth in view.places.named_together):
        value = [view.places.word_of(named)]
    return (value[0], value[-1] + 1) if value else NO_WORDS


def _pairing(view: View, place: Place, value: Sequence[int]) -> tuple[Part, ...]:
    """How the words of a value stand to those of the place's name."""
    if not (named := place.named):
        return ()
    name, word = named.name.words, value[0]
    if word in name:
        return (view.having(("pairing", "in the name")),)
    if named.depth not in view.places.named_together:
        return ()
    between = range(word + 1, name[0]) if word < name[0] else range(name[-1] + 1, word)
    is_apart = any(n in view.places.naming for n in between) or any(
        number.words[0] in between for number in view.numbers
    )
    distance = "apart" if is_apart else min(len(between), 3)
    side = "before" if word < name[0] else "after"
    return (view.having(("pairing", side, distance), ("pairing", side, "is apart", is_apart)),)
