"""What each utterance did when it was last used, so that any change can be made again."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fastflex_jax.learners.edits import trees
from fastflex_jax.learners.edits.trees import Change, Group, Node, Path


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
      is_reset: whether the last two uses led from different states to the same one.
      is_settled: whether they led from the same state to the same one.
    """

    routines: tuple[Routine, ...]
    state: str
    target: Node | None
    is_reset: bool
    is_settled: bool = False


def after_use(
    earlier: Usage | None,
    state: Node,
    target: Node,
    changes: Sequence[Change],
    is_listed: bool,
) -> Usage:
    routines: tuple[Routine, ...] = (Routine(tuple(changes), 1, not is_listed),)
    if earlier is None:
        return Usage(routines, state.text, target, False)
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
    return Usage(routines, state.text, target, is_reset, is_settled)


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
