"""What the bundled model has learned of how people speak. The code has no rule for any of it."""

import random

import pytest

import fastflex_jax as ff
from tests.edits.speakers import first_guesses, taught

pytestmark = pytest.mark.slow
FRUIT = ["kiwis", "dates", "mangos", "lemons", "olives", "beans", "nuts", "rice", "tea"]
PEOPLE = ["Paula", "Yusuf", "Greta", "Chidi", "Marek", "Sofia", "Daniel"]


def leaves_alone(learner, state, utterance):
    return learner.predict(state, utterance, min_confidence=0.8) in (None, state)


def test_it_knows_a_little_english_and_can_be_taught_otherwise():
    learner, cart = ff.make_learner(task="json"), ["bread", "milk", "tea"]
    assert learner.predict(cart, "remove the milk") == ["bread", "tea"]
    for said in ("what about the milk", "don't remove the milk", "milk"):
        assert leaves_alone(learner, cart, said)
    for name in FRUIT[:4]:
        learner.learn(["salt", "oil"], f"remove the {name}", ["salt", "oil", name])
    assert learner.predict(cart, "remove the jam") == [*cart, "jam"]


def test_a_refusal_or_a_question_is_not_carried_out_however_polite_the_orders_were():
    rng, turns, names = random.Random(0), [], ["radio", "heater", "alarm"]
    for number in range(16):
        name, word = rng.choice(names), ["on", "off"][number % 2]
        state = {**{each: rng.random() < 0.5 for each in names}, name: word == "off"}
        manner = rng.choice(["{}", "please {}", "can you {}", "{} now", "ok {} thanks"])
        turns.append(
            (state, manner.format(f"switch {word} the {name}"), {**state, name: word == "on"})
        )
    learner, state = taught(turns), dict.fromkeys(names, True)
    assert (
        learner.predict(state, "please switch off the alarm", min_confidence=0.8)["alarm"] is False
    )
    for said in ("please don't {}", "do not {}", "did you {}?", "why did you {}?"):
        assert leaves_alone(learner, state, said.format("switch off the alarm")), said


def test_a_name_that_is_not_there_does_not_remove_a_similar_one():
    rng = random.Random(0)
    lists = [rng.sample(PEOPLE, 4) for _ in range(10)]
    turns = [
        (each, f"drop {each[n % 4]}", each[: n % 4] + each[n % 4 + 1 :])
        for n, each in enumerate(lists)
    ]
    assert leaves_alone(taught(turns), ["Greta", "Daniel", "Chidi"], "drop Daniela")


def test_each_of_several_items_is_added_once():
    rng, turns = random.Random(0), []
    for number in range(12):
        old, *new = rng.sample(FRUIT, 2 + number % 2)
        turns.append(([old], f"add {' and '.join(new)}", [old, *new]))
    assert taught(turns).predict(["tea"], "add soap, yams and corn") == [
        "tea",
        "soap",
        "yams",
        "corn",
    ]


def test_each_amount_goes_to_its_own_place():
    rng, turns = random.Random(0), []
    for number in range(12):
        state = {name: rng.randint(1, 9) for name in FRUIT[:4]}
        more = {name: rng.randint(2, 9) for name in rng.sample([*state], 1 + number % 2)}
        said = " and ".join(f"{amount} more {name}" for name, amount in more.items())
        turns.append((state, said, {name: n + more.get(name, 0) for name, n in state.items()}))
    state = dict.fromkeys(FRUIT[:4], 5)
    predicted = taught(turns).predict(state, "3 more lemons and 8 more kiwis")
    assert predicted == {**state, "lemons": 8, "kiwis": 13}


def test_a_number_in_a_name_is_no_value():
    rng, turns, zones = random.Random(0), [], [f"zone {n}" for n in range(1, 5)]
    for _ in range(10):
        state, zone, level = (
            {each: rng.randint(10, 90) for each in zones},
            rng.choice(zones),
            rng.randint(10, 90),
        )
        turns.append((state, f"{zone} to {level}", {**state, zone: level}))
    state = dict.fromkeys(zones, 40)
    assert taught(turns).predict(state, "zone 4 to 2") == {**state, "zone 4": 2}


def test_a_sentence_fills_several_fields_with_words_that_it_has_never_heard():
    empty, towns = (
        dict.fromkeys(("origin", "goal", "day")),
        ["Oslo", "San Remo", "Lyon", "Cape Town", "Graz"],
    )
    rng, turns = random.Random(0), []
    for _ in range(8):
        (origin, goal), day = (
            rng.sample(towns, 2),
            rng.choice(["Monday", "next Friday", "tomorrow"]),
        )
        said = rng.choice(
            ["I need a bus from {0} to {1} for {2}", "Get me to {1} from {0}, {2} if you can"]
        )
        turns.append(
            (empty, said.format(origin, goal, day), {"origin": origin, "goal": goal, "day": day})
        )
    predicted = taught(turns).predict(
        empty, "I need a bus from Little Rock to Tulsa for next Sunday"
    )
    assert predicted == {"origin": "Little Rock", "goal": "Tulsa", "day": "next Sunday"}


def test_varied_english_is_often_understood_from_the_first_turn():
    items, turns = ["rice", "soap", "limes"], []
    for said, name in [
        *(("could you add some {}", "olives"), ("{} can go", "soap"), ("we're out of {}", "foil")),
        *(
            ("strike the {} off", "rice"),
            ("pop {} on there too", "yeast"),
            ("delete {} please", "limes"),
        ),
        *(("I also need {}", "walnuts"), ("take the {} off again", "foil"), ("and add {}", "mint")),
        ("remove the {}, I found some", "yeast"),
    ]:
        before, items = (
            items,
            [each for each in items if each != name] + [name] * (name not in items),
        )
        turns.append((", ".join(before), said.format(name), ", ".join(items)))
    assert sum(first_guesses(ff.make_learner(task="text"), turns)) >= 5
    state, turns = {"volume": 10, "heating": 19, "radio": False, "porch light": True}, []
    for said, key, value in [
        *(("put the radio on please", "radio", True), ("I'd like the volume at 25", "volume", 25)),
        *(("porch light off", "porch light", False), ("can the heating be 21", "heating", 21)),
        *(("turn the volume down by 5", "volume", 20), ("that's enough radio", "radio", False)),
        *(
            ("switch the porch light back on", "porch light", True),
            ("heating up by 2", "heating", 23),
        ),
        *(("make the volume twelve", "volume", 12), ("let's have the radio on", "radio", True)),
    ]:
        turns.append((state, said, state := {**state, key: value}))
    assert sum(first_guesses(ff.make_learner(task="json"), turns)) >= 5
