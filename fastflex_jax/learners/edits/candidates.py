"""All the edits that a turn may make, and the results of making some of them together."""

from collections.abc import Iterable

from fastflex_jax.learners.edits import families, traits, trees
from fastflex_jax.learners.edits.families.selections import selections
from fastflex_jax.learners.edits.families.spans import spelled_out
from fastflex_jax.learners.edits.tokens import code_of
from fastflex_jax.learners.edits.trees import Node
from fastflex_jax.learners.edits.values import Values
from fastflex_jax.learners.edits.view import Edit, Part, Span, View

# What `without` may switch off.
PARTS = (*families.FAMILIES, "selections", "several", *traits.PLACE_TRAITS, *traits.OTHER_TRAITS)
MOST_CANDIDATES, MOST_BLANKS = 4096, 32
# The first two candidates stand for a result that no other gives, and for changing nothing.
UNLISTED, NOTHING = 0, 1
# An edit's number, and the span that fills it if it has a blank.
Choice = tuple[int, Span | None]
# How a part makes an edit differ from the conversation's last one.
_NO_DIFFERENCE, _OTHER_PLACE, _OTHER_EDIT = range(3)


class Candidates:
    """`blanks` numbers each distinct field and `beside` that the edits' blanks have."""

    def __init__(self, view: View, own: Iterable[Edit] = ()) -> None:
        self.view, values = view, Values(view)
        listed = [Edit("unlisted", (), ()), Edit("nothing", (), ()), *own]
        for name, family in families.FAMILIES.items():
            listed += family(view, values) if name not in view.without else ()
        if "selections" not in view.without:
            listed += list(selections(view, listed))
        if view.memory.copied is not None:
            listed = list(spelled_out(view, listed))
        self.blanks: dict[tuple[str, tuple[int, ...]], int] = {}
        self.edits: list[Edit] = []
        for edit in listed[: MOST_CANDIDATES * (4 if view.hints else 1)]:
            if edit.blank and edit.blank[:2] not in self.blanks:
                if len(self.blanks) == MOST_BLANKS:
                    continue
                self.blanks[edit.blank[:2]] = len(self.blanks)
            self.edits.append(edit)
        self._differences: dict[Part, int] = {}
        self._results: dict[tuple[Choice, ...], Node | None] = {}

    def parts_of(self, edit: Edit) -> tuple[Part, ...]:
        """With those of its action, and of making the conversation's last edit again."""
        view, key = self.view, ("action", edit.action)
        parts = view.part(key, dict, {key: 1}), *edit.parts
        if view.memory.past and view.without.isdisjoint(("conversation", "repetition")):
            difference = self._difference(parts[0])
            if difference != _OTHER_EDIT and edit.steps:
                difference = max(map(self._difference, parts))
                if difference != _OTHER_EDIT:
                    return *parts, view.having(("repeats", "elsewhere" if difference else "there"))
        return parts

    def result(self, *choices: Choice) -> Node | None:
        """None if these edits cannot be made together."""
        if choices not in self._results:
            try:
                steps = [step for n, span in choices for step in self.edits[n].all_steps(span)]
                if len(choices) > 1 and self._writes_twice(steps):
                    raise trees.InapplicableError
                self._results[choices] = trees.apply(self.view.state, steps)
            except trees.InapplicableError:
                self._results[choices] = None
        return self._results[choices]

    def claim(self, choice: Choice) -> Span | None:
        is_alone = "several" in self.view.without
        return None if is_alone else choice[1] or self.edits[choice[0]].claim

    def _writes_twice(self, steps: list[trees.Step]) -> bool:
        paths = [
            path for path, _ in steps if isinstance(trees.find(self.view.state, path), trees.Leaf)
        ]
        return len({*paths}) < len(paths)

    def _difference(self, part: Part) -> int:
        if (found := self._differences.get(part)) is None:
            kind = part.meaning[0]
            if kind == "traits" or code_of(part.meaning) in self.view.memory.past[0].parts:
                found = _NO_DIFFERENCE
            else:
                found = _OTHER_PLACE if kind in ("at", "selection") else _OTHER_EDIT
            self._differences[part] = found
        return found
