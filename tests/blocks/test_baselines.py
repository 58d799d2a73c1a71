import pytest

from fastflex_jax import catalog
from fastflex_jax.domains.blocks import readers
from fastflex_jax.engine.learners import predict_then_learn
from fastflex_jax.engine.runner import Engine
from fastflex_jax.evaluation import adaptation, outcomes
from fastflex_jax.learners import parser
from fastflex_jax.learners.baselines.blocks_memory import MemoryLearner
from fastflex_jax.sessions.turns import Request
from tests import helpers

BASELINES = ("parser", "memory")

RED = ("with", ("red",))
STATE = ((2,), (), (1,), (0, 2), (3,))


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        (("remove", RED), ((), (), (1,), (0,), (3,))),
        (("add", ("all",), ("cyan",)), ((2, 0), (), (1, 0), (0, 2, 0), (3, 0))),
        (("remove", ("leftmost", ("not", RED))), ((2,), (), (), (0, 2), (3,))),
        (("remove", ("not", ("rightmost", RED))), ((), (), (), (0, 2), ())),
    ],
)
def test_actions_worked_by_hand(action, expected):
    assert action in parser.ACTIONS
    assert parser.execute(action, STATE) == expected


def test_the_parser_carries_meanings_to_new_states_and_wordings():
    learner, state = parser.ParserLearner(), ((0,), (1,), (2,), (3,), (2,), (1,), (0,))
    for _ in range(3):
        for utterance, action in {
            "zap rojo": ("remove", RED),
            "zap azul": ("remove", ("with", ("cyan",))),
            "zap first rojo": ("remove", ("leftmost", RED)),
            "zap pardo": ("remove", ("with", ("brown",))),
            "zap first azul": ("remove", ("leftmost", ("with", ("cyan",)))),
        }.items():
            learner.learn(Request(state, utterance), parser.execute(action, state))
    new = ((3,), (2,), (1, 2))
    assert learner.predict(Request(new, "please zap rojo")).output == ((3,), (), (1,))
    assert learner.predict(Request(new, "zap first rojo now")).output == ((3,), (), (1, 2))


def test_the_parser_is_as_good_as_the_games_own_on_the_validation_speakers(public_data):
    sessions = readers.read_sessions([public_data / "shrdlurn"], "validation")
    played = adaptation.adapt(catalog.method_of("parser", None, {}), sessions, Engine())
    live = sum(session.live_accuracy() for session in sessions) / 3
    assert outcomes.online_accuracy(played) == pytest.approx(live, abs=0.03)


def test_memory_repeats_the_closest_utterance_and_the_latest_of_equals():
    learner = MemoryLearner()
    assert learner.predict(Request(STATE, "anything")).output == STATE
    learner.learn(Request(((1,), (1,)), "take one"), ((), (1,)))
    learner.learn(Request(((1,), (1,)), "put one"), ((1,), (1, 3)))
    assert learner.predict(Request(((0,), (0,), (0,)), "take it")).output == ((), (0,), (0,))
    assert learner.predict(Request(((0,), (0,), (0,)), "one")).output == ((0,), (0, 3), (0,))


@pytest.mark.parametrize("name", BASELINES)
def test_a_restored_baseline_carries_on_identically(name):
    examples = [(turn.request, turn.target) for turn in helpers.small_session(0, 20).turns]
    whole = list(predict_then_learn(catalog.method_of(name, None, {}).learner(), examples))
    restored = catalog.method_of(name, None, {}).learner()
    restored.restore(examples[:12], {})
    assert list(predict_then_learn(restored, examples[12:])) == whole[12:]
