"""The suite that every learner must pass. A new learner joins it with a line in `LEARNERS`."""

import functools
import pickle
from collections.abc import Callable
from typing import NamedTuple

import pytest

import fastflex_jax as ff
from fastflex_jax.engine.runner import Engine
from fastflex_jax.evaluation import adaptation
from fastflex_jax.sessions import training_data
from tests import helpers
from tests.edits import speakers

pytestmark = pytest.mark.slow
# The third turn asks what the second did, so a learner that saw a target early would show it.
BLOCKS = [(turns := helpers.small_session(0, 6).turns)[0], turns[1], *turns[1:]]
WORDS = ["pile", "stone", "stone", "garden", "milk", "river", "cloud"]
TEXT = [ff.Turn(word, "zorp the blick", f"{word}§") for word in WORDS]
JSON = [(turns := speakers.switches(6))[0], turns[1], *turns[1:]]
FORMS = [ff.Turn({"to": None}, f"go to {word}", {"to": word}) for word in WORDS]


class Case(NamedTuple):
    make: Callable[[], ff.Learner]
    turns: list[ff.Turn]
    learns: bool = True


def case(kind, turns, model=None, learns=True, **options):
    @functools.cache
    def loaded():
        return ff.load_model(model) if isinstance(model, str) else model and model()

    return Case(lambda: ff.make_learner(kind, model=loaded(), **options), turns, learns)


def stored(name):
    return str(helpers.ROOT / "tests" / "compatibility" / name / "model")


LEARNERS = {
    **{kind: case(kind, BLOCKS) for kind in ("meta", "prior", "parser", "memory")},
    "ensemble": case("ensemble", BLOCKS, helpers.random_model, copies=2, steps=5),
    "frozen": case("frozen", BLOCKS, helpers.random_model, learns=False),
    "unchanged": case("unchanged", BLOCKS, learns=False),
    "general": case("meta", TEXT, task="text"),
    "text ensemble": case("ensemble", TEXT, stored("version_2/text"), copies=2, steps=5),
    "text frozen": case("frozen", TEXT, stored("version_2/text"), learns=False),
    "text edits": case("edits", TEXT, task="text"),
    "text memory": case("memory", TEXT, task="text"),
    "text unchanged": case("unchanged", TEXT, learns=False, task="text"),
    "json edits": case("edits", JSON, task="json"),
    "trained edits": case("edits", JSON, stored("version_3/trained")),
    "json ensemble": case("ensemble", JSON, task="json", copies=2),
    "crf": case("crf", FORMS, task="json"),
    "json memory": case("memory", JSON, task="json"),
    "json unchanged": case("unchanged", JSON, learns=False, task="json"),
}


@pytest.fixture(params=LEARNERS)
def each(request):
    return LEARNERS[request.param]


def played(each, *sessions):
    sessions = [ff.Session("", tuple(turns)) for turns in sessions]
    return ff.run_sessions(sessions, each.make())


def seen(outcome):
    return [(row["predicted"], row["confidence"]) for row in outcome.records()]


def test_no_prediction_depends_on_its_target_or_on_later_turns(each):
    first, second, *rest = each.turns[:4]
    is_blocks = each.turns is BLOCKS
    lie = second._replace(
        target=[pile[:-1] for pile in second.state] if is_blocks else second.state
    )
    whole, altered, short = map(
        seen, played(each, [first, second, *rest], [first, lie, *rest], [first, second])
    )
    assert whole[:2] == altered[:2] == short
    assert whole[2] != altered[2] if each.learns else whole[2][0] == altered[2][0]


def test_asking_changes_nothing(each):
    *turns, last = each.turns
    silent, asked, distracted = (each.make() for _ in range(3))
    for turn in turns[:3]:
        asked.predict(*turn.request)
        distracted.predict(*turn.request)
        distracted.rank(last.state, "some other words")
        for learner in (silent, asked, distracted):
            learner.learn(*turn)
    assert asked.rank(*last.request) == distracted.rank(*last.request) == silent.rank(*last.request)


def test_it_goes_on_alike_after_being_saved_or_pickled(each, tmp_path):
    *turns, last = each.turns
    learner, restored = each.make(), pickle.loads(pickle.dumps(each.make()))
    for turn in turns[:2]:
        for one in (learner, restored):
            one.learn(*turn)
        restored.save(tmp_path)
        restored = ff.load_learner(tmp_path)
        assert restored.rank(*last.request) == learner.rank(*last.request)
    assert restored.turns == learner.turns == tuple(turns[:2])
    assert pickle.loads(pickle.dumps(learner)).rank(*last.request) == learner.rank(*last.request)


def test_undo_takes_back_every_turn(each):
    *turns, last = each.turns
    learner, before = each.make(), []
    for turn in turns:
        before.append(learner.rank(*last.request))
        learner.learn(*turn)
    while before:  # The last few come from copies, and the rest by learning again.
        learner.undo()
        assert learner.rank(*last.request) == before.pop()
    with pytest.raises(ff.InputError, match="no turn to undo"):
        learner.undo()


def test_a_live_learner_predicts_what_a_batch_run_does_and_is_as_sure(each):
    learner, (outcome,) = each.make(), played(each, each.turns)
    for turn, batched, (_, confidence) in zip(
        each.turns, outcome.predictions, seen(outcome), strict=True
    ):
        predicted, ranked = learner.predict(*turn.request), learner.rank(*turn.request)
        assert predicted == batched
        assert 0 <= confidence < 1
        assert len({str(guess.state) for guess in ranked}) == len(ranked) <= 5
        if predicted is not None:
            assert ranked[0] == (predicted, pytest.approx(confidence, abs=1e-4))
        assert learner.predict(*turn.request, min_confidence=max(confidence - 1e-4, 0)) == predicted
        assert learner.predict(*turn.request, min_confidence=min(confidence + 1e-4, 1)) is None
        learner.learn(*turn)


@pytest.mark.parametrize(
    "name",
    [
        helpers.thorough("meta"),
        "general",
        helpers.thorough("text edits"),
        "json edits",
        helpers.thorough("trained edits"),
    ],
)
def test_a_wide_batch_predicts_what_a_narrow_one_does(name):
    """Training amplifies rounding, so the ensemble is compared with a plain loop instead."""
    method, turns = LEARNERS[name].make()._method, tuple(LEARNERS[name].turns)
    sessions = [training_data.parsed(method.domain, ff.Session("", t)) for t in (turns, turns[3:6])]
    narrow, wide = (adaptation.adapt(method, sessions, Engine(width)) for width in (1, 2))
    assert [one.predictions for one in wide] == [one.predictions for one in narrow]


def test_a_call_that_it_cannot_use_is_refused_by_name(each):
    learner, turn = each.make(), each.turns[0]
    if learner._method.describe()["learner"] == "edits":
        learner.reject(*turn)
        assert learner.turns == ()
        return
    calls = {"reject": turn, "act": turn.request, "explain": turn.request, "start_conversation": ()}
    for name, arguments in calls.items():
        with pytest.raises(ff.InputError, match=f"cannot use {name}"):
            getattr(learner, name)(*arguments)
