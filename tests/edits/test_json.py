"""The edits learner on JSON: what it learns, and what a program may rely on."""

import copy
import json
import random

import numpy as np
import pytest

import fastflex_jax as ff
from fastflex_jax.datasets import everyday
from fastflex_jax.evaluation import confidence
from fastflex_jax.learners.edits import history
from tests import helpers
from tests.edits.speakers import first_guesses, switches, taught

OFF = {"wifi": False, "fan": True, "lamp": False}


def random_json(rng, depth=0):
    kind = rng.choice(["list", "object"] + ["leaf"] * 2 * depth)
    if kind == "leaf" or depth > 3:
        return rng.choice([0, 1, 1.0, -2.5, "1", "", "a", "two words", "猫", True, False, None])
    items = [random_json(rng, depth + 1) for _ in range(rng.randint(0, 4))]
    return items if kind == "list" else dict(zip(rng.sample("abcde", 4), items, strict=False))


def randomly_edited(rng, value, depth=0):
    if not (value and isinstance(value, dict | list)) or rng.random() < 0.15:
        return random_json(rng, depth)
    value = copy.copy(value)
    for _ in range(rng.choice([1, 1, 3])):
        step = rng.choice(list(value)) if isinstance(value, dict) else rng.randrange(len(value))
        value[step] = randomly_edited(rng, value[step], depth + 1)
    if rng.random() < 0.3:
        del value[step]
    return value


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_any_edit_that_is_taught_twice_is_then_repeated(seed):
    rng = random.Random(seed)
    for _ in range(20):
        target = randomly_edited(rng, state := random_json(rng))
        learner = taught([(state, "zorp it", target)] * 2)
        (predicted, _), *_ = guesses = learner.rank(state, "zorp it")
        assert sum(guess.probability for guess in guesses) < 1.001
        assert json.dumps(predicted, sort_keys=True) == json.dumps(target, sort_keys=True), state


@pytest.mark.parametrize(
    ("turns", "asked"),
    [
        (
            [({"milk": 1}, "2 more milk", {"milk": 3})],
            ({"milk": 3, "eggs": 6}, "1 more eggs", {"milk": 3, "eggs": 7}),
        ),
        (
            [({"Küche": 0, "Bad": 0}, "küchen an", {"Küche": 1, "Bad": 0})],
            ({"Küche": 0, "Keller": 0}, "KELER an", {"Küche": 0, "Keller": 1}),
        ),
        (
            [({"卧室": "开", "厨房": "开"}, "关闭卧室", {"卧室": "关", "厨房": "开"})],
            ({"卧室": "开", "厨房": "开"}, "关闭厨房", {"卧室": "开", "厨房": "关"}),
        ),
        (
            [(list("abc"), "pop", list("ab")), (list("defg"), "pop", list("def"))],
            (list("vwxyz"), "pop", list("vwxy")),
        ),
        (
            [(list("abc"), "flip", list("cba")), (list("defg"), "flip", list("gfed"))],
            (list("vwxyz"), "flip", list("zyxwv")),
        ),
        (
            [([3, 1, 4, 2], "tidy", [1, 2, 3, 4]), ([9, 7, 5, 8], "tidy", [5, 7, 8, 9])],
            ([6, 40, 4], "tidy", [4, 6, 40]),
        ),
        (
            [(list("xaxb"), "no x", list("ab")), (list("cyyd"), "no y", list("cd"))],
            (list("zezfz"), "no z", list("ef")),
        ),
        (
            [({"a": 1, "b": 2, "c": 3}, "swap a and b", {"a": 2, "b": 1, "c": 3})] * 2,
            ({"a": 4, "b": 5, "c": 6}, "swap b and c", {"a": 4, "b": 6, "c": 5}),
        ),
        (
            [(["Fix login"], "add write docs", ["Fix login", "Write docs"])],
            (["Plan"], "add buy milk", ["Plan", "Buy milk"]),
        ),
        (
            [({"t": 20.0, "n": "7"}, "t to 21", {"t": 21.0, "n": "7"})],
            ({"t": 20.0, "n": "7"}, "t to 18", {"t": 18.0, "n": "7"}),
        ),
    ],
)
def test_a_kind_of_edit_carries_over_to_a_new_state(turns, asked):
    state, utterance, target = asked
    assert json.dumps(taught(turns).predict(state, utterance)) == json.dumps(target)


@pytest.mark.slow
def test_everyday_domains_are_learned_and_confidence_is_calibrated():
    sessions = [everyday.speaker(name, 7) for name in list(everyday.DOMAINS)[:6]]
    played = ff.run_sessions(sessions, ff.make_learner(task="json"))
    assert min(np.mean(each.correct[25:]) for each in played) >= 0.84
    rows = [row for each in played for row in each.records()]
    sure, right = ([row[name] for row in rows] for name in ("confidence", "correct"))
    assert confidence.reliability(sure, right).calibration_error < 0.1


def test_types_and_key_order_are_kept_and_the_callers_objects_are_not_touched():
    state = {"z": 1, "wifi": False, "a": [1.0, "1", True, None]}
    target, before = {"a": state["a"], "wifi": True, "z": 1}, copy.deepcopy(state)
    learner = taught([(state, "wifi on", target)])
    predicted = learner.predict(state, "wifi on")
    assert json.dumps(predicted) == json.dumps({**before, "wifi": True})
    assert type(predicted) is dict
    predicted["a"].clear()
    assert json.dumps(state) == json.dumps(before)
    state["a"].clear()
    assert learner.turns[0].state == before


def test_no_state_that_fails_valid_is_ever_given(tmp_path):
    def valid(state):
        return not (state.get("wifi") and state.get("fan"))

    learner = taught(switches(8), valid=valid)
    assert taught(switches(8)).predict(OFF, "turn wifi on") == {**OFF, "wifi": True}
    learner.save(tmp_path)
    with pytest.raises(ff.InputError, match="valid"):
        ff.load_learner(tmp_path)
    for one in (learner, ff.load_learner(tmp_path, valid=valid)):
        answers = [guess.state for guess in one.rank(OFF, "turn wifi on", 100)]
        answers.append(one.explain(OFF, "turn wifi on").state)
        answers.append(one.act(OFF, "turn wifi on", min_confidence=0))
        assert len(answers) > 2
        assert all(map(valid, answers))
    assert ff.make_learner(task="json", valid=lambda _: False).predict(OFF, "wifi") is None


def test_an_explanation_names_the_edit_its_words_and_its_turns():
    learner = taught(switches(10, on="zap {}", off="mute {}"))
    why = learner.explain(OFF, "zap wifi")
    assert why.state == learner.predict(OFF, "zap wifi") == {**OFF, "wifi": True}
    assert why.edit == "changes “wifi” from false to true"
    assert learner.meanings()["zap"].text == "sets the item that is named to true"
    assert "“zap” sets the item that is named to true." in str(why)
    assert "wifi" in dict(why.words)
    assert "zap" in dict(learner.explain(OFF, "zap fan", OFF).words)
    assert why.turns[0][0].utterance.startswith("zap")


def test_a_word_means_what_sets_its_turns_apart():
    rng, modes = random.Random(0), {"zap": "warm", "mute": "cold", "flib": "off"}
    turns = []
    for word in [*modes] * 5:
        state, room = dict.fromkeys(("den", "hall"), "auto"), rng.choice(["den", "hall"])
        turns.append((state, f"{word} the {room}", {**state, room: modes[word]}))
    meanings = taught(turns).meanings()
    assert [mode in meanings[word].text for word, mode in modes.items()] == [True] * 3
    assert meanings.get("the", ff.Meaning("", 0)).strength < 0.5 < meanings["zap"].strength


def test_an_order_with_an_unheard_word_is_not_carried_out():
    learner = taught(switches(12))
    assert learner.predict(OFF, "turn wifi on", min_confidence=0.9)
    for said in ("never turn wifi on", "is wifi on?", "turn garage on"):
        assert learner.predict(OFF, said, min_confidence=0.8) in (None, OFF)


def counters(said, step, count, seed):
    rng = random.Random(seed)
    states = ({name: rng.randint(10, 50) for name in "abc"} for _ in range(count))
    return [(state, said, {**state, step: state[step] + 1}) for state in states]


def test_it_follows_a_change_of_meaning_and_survives_a_mistake():
    # With `repetition`, these turns fit "do the last thing again" just as well.
    turns = counters("bump", "a", 10, 0) + counters("bump", "c", 1, 1)
    learner = taught(turns, without=["repetition"])
    assert all(first_guesses(learner, counters("bump", "a", 5, 2)))
    assert all(first_guesses(learner, counters("bump", "b", 10, 3))[5:])
    learner = taught(turns)
    assert all(first_guesses(learner, counters("bump", "a", 5, 2))[1:])
    assert all(first_guesses(learner, counters("bump", "b", 10, 3))[5:])


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (3, "object or list"),
        ({"a": {1, 2}}, r"\['a'\].*no such set"),
        ({"a": [float("nan")]}, r"\['a'\]\[0\] is nan"),
        ({1: 2}, "keys are strings"),
        ([0] * 20_001, "20,000 values"),
        (json.loads("[" * 70 + "]" * 70), "64 levels"),
        ('{"a": 1,\n "b": }', "line 2, column 7"),
        (["\ud800"], "Unicode"),
        ("[1e-99999999999999999999]", "1e-99999999999999999999 is out of range"),
        ("[-1e999]", "-1e999 is out of range"),
    ],
    ids=range(10),
)
def test_a_bad_state_is_named_and_changes_nothing(state, message):
    learner = taught(switches(2))
    before = learner.rank(OFF, "turn wifi on")
    for turn in ((state, "x", OFF), (OFF, "x", state)):
        with pytest.raises(ff.InputError, match=message):
            learner.learn(*turn)
    assert learner.rank(OFF, "turn wifi on") == before


@pytest.mark.slow
def test_a_large_and_deep_state_is_edited_in_one_place():
    def state(on):
        devices = {f"lamp{n}": {"on": n in on, "level": n} for n in range(1000)}
        return json.loads('{"in": ' * 30 + json.dumps(devices) + "}" * 30)

    learner = taught([(state([]), f"lamp{n} on", state([n])) for n in (3, 700)])
    assert learner.predict(state([]), "lamp512 on") == state([512])


@pytest.mark.slow
def test_a_session_longer_than_the_slots_keeps_a_rare_phrase_and_is_saved_small(tmp_path):
    rare = counters("zork", "b", 4, 0)
    learner = taught([*rare[:3], *switches(history.CAPACITY + 40)])
    learner.save(tmp_path)
    assert (tmp_path / "learner.safetensors").stat().st_size < 10**6
    assert ff.load_learner(tmp_path).rank(*rare[3][:2]) == learner.rank(*rare[3][:2])
    assert learner.predict(*rare[3][:2]) == rare[3][2]


def test_a_users_own_family_is_learned_like_any_other():
    def tripling(state, utterance):
        return [({**state, key: 3 * value}, ["triple", key]) for key, value in state.items()]

    turns = [({"a": n, "b": n + 1}, "thrice a", {"a": 3 * n, "b": n + 1}) for n in (3, 8, 21, 50)]
    assert first_guesses(ff.make_learner(task="json", families=[tripling]), turns)[2:] == [True] * 2
    assert not any(first_guesses(ff.make_learner(task="json"), turns))


@pytest.mark.parametrize(
    ("part", "turn"),
    [
        ("removals", (["a", "b"], "no a", ["b"])),
        ("additions", (["a"], "add b", ["a", "b"])),
        ("settings", ({"on": False}, "on", {"on": True})),
    ],
)
def test_a_family_gives_targets_that_no_other_does(part, turn):
    for without in ([], [part]):
        learner = ff.make_learner(task="json", without=without)
        assert (turn[2] in [guess.state for guess in learner.rank(*turn[:2], 200)]) == (not without)


def test_a_family_that_is_switched_off_lists_nothing():
    turns = [({"n": n}, "2 more", {"n": n + 2}) for n in (10, 20, 30)]
    assert first_guesses(ff.make_learner(task="json"), turns)[-1]
    assert not first_guesses(ff.make_learner(task="json", without=["amounts"]), turns)[-1]
    with pytest.raises(ff.InputError, match="without must"):
        ff.make_learner(task="json", without=["magic"])


def test_adapt_sweep_and_compare_take_json_and_count_what_no_edit_gives(fastflex, tmp_path):
    odd = ff.Turn({"a": "<b>"}, "scramble", {"a": "<i>", "k": [[1]]})
    helpers.write_session(tmp_path / "json", ff.Session("s", (*switches(7), odd)))
    run = "--task json --sessions json"
    fastflex(f"adapt {run} --out edits")
    fastflex(f"adapt {run} --study 4 --replace_words --out studied")
    fastflex(f"sweep {run} --learner memory,unchanged --out swept")
    assert len(fastflex("compare edits swept --out both").splitlines()) == 1 + 3 + 1
    first = json.loads((tmp_path / "edits/predictions.jsonl").read_text().splitlines()[0])
    assert first["target"] == switches(1)[0].target
    assert "inexpressible_share" in helpers.read_json(tmp_path / "edits/results.json")
    report = (tmp_path / "edits/report.html").read_text("utf-8")
    assert "<ins>" in report
    assert "<i>" not in report


def test_a_target_that_no_edit_gives_can_be_found_out():
    learner = ff.make_learner(task="json", without=["routines"])
    odd = ff.Turn([1, 2, 3, 4, 5, 6], "shuffle", [4, 1, 6, 2, 3, 5])
    assert learner.explain(*odd).edit is None
    assert learner.explain(odd.state, "drop", odd.state[1:]).edit.startswith("remove")
    (outcome,) = ff.run_sessions([ff.Session("", (odd, switches(1)[0]))], learner)
    assert [row["expressible"] for row in outcome.records()] == [False, True]


def test_a_target_counts_as_listed_only_if_it_was_when_it_was_predicted():
    turns = tuple(ff.Turn([n, 0, 9, 5, 7], "zorp", [7, 5, 9, 0, n]) for n in (1, 2))
    (outcome,) = ff.run_sessions([ff.Session("", turns)], ff.make_learner(task="json"))
    assert [row["expressible"] for row in outcome.records()] == [False, True]


def test_a_cell_of_a_table_holds_json(tmp_path):
    (path := tmp_path / "s.csv").write_text(
        'conversation,state,utterance,target\nx,"{""a"": 1}",up,"{""a"": 1.0}"\ny,[],add,[true]\n'
    )
    (session,) = ff.read_sessions(path, task="json")
    assert json.dumps(session.turns) == '[[{"a": 1}, "up", {"a": 1.0}], [[], "add", [true]]]'
    assert session.conversations == (0, 1)


def test_a_user_who_has_always_named_things_can_start_to_use_a_nickname():
    names = [f"{first}{last}" for first in ("ba", "ko", "mi", "su", "te") for last in "dfglnprvxz"]
    state = dict.fromkeys(names, 5)
    learner = taught([(state, f"{name} to 7", {**state, name: 7}) for name in names[:14]])
    assert learner.predict(state, f"{names[25]} to 9") == {**state, names[25]: 9}
    turns = [ff.Turn(state, f"my favourite to {n}", {**state, "mip": n}) for n in range(10, 16)]
    assert all(first_guesses(learner, turns)[-2:])


def test_a_key_with_a_percent_sign_is_kept():
    learner = taught([({"%s": 1, "a%": 2}, "a to 3", {"%s": 1, "a%": 3})])
    assert learner.predict({"%s": 1, "a%": 2}, "a to 4") == {"%s": 1, "a%": 4}
