"""Values as people say them, and text as its writer keeps it."""

import json
import random

import pytest

import fastflex_jax as ff
from fastflex_jax.learners.edits import moments
from fastflex_jax.learners.edits.tokens import Tokens
from tests.edits.speakers import taught

NAMES = ("lamp", "oven", "pump")


def answer(turns, state, utterance):
    return json.dumps(taught(turns).predict(state, utterance), ensure_ascii=False)


def settings(values, write=lambda state: state, said="set {} to {}"):
    """Each value is what is said and what is then stored."""
    rng, turns = random.Random(0), []
    for number, (spoken, stored) in enumerate(values * 2):
        state = {name: rng.choice([v for _, v in values if v != stored]) for name in NAMES}
        name = NAMES[number % 3]
        turns.append((write(state), said.format(name, spoken), write({**state, name: stored})))
    return turns


def plain(*values):
    return [(value, value) for value in values]


@pytest.mark.parametrize(
    ("said", "values"),
    [
        ("−7", {"-7"}),
        (".25", {"0.25"}),
        ("3,75", {"3.75"}),
        ("1.200", {"1.200", "1200"}),
        ("1.234,5", {"1234.5"}),
        ("1’234", {"1234"}),
        ("12,34,567", {"1234567"}),
        ("$1,234.50", {"1234.50"}),
        ("٣٫٥", {"3.5"}),
        ("12 500", {"12", "500", "12500"}),
        ("2¾", {"2", "0.75", "2.75"}),
        ("1 1/2", {"1", "0.5", "1.5"}),
        ("40%", {"40", "0.4"}),
        ("three hundred and two", {"302"}),
        ("2.5 million", {"2500000"}),
        ("1.5k", {"1.5", "1500"}),
        ("minus four", {"4", "-4"}),
        ("zweiundzwanzig", {"22"}),
        ("1/0", set()),
        ("1.2.3", set()),
        ("9" * 60, set()),
    ],
)
def test_each_reading_of_a_number_is_found(said, values):
    assert {str(number.value) for number in Tokens(said).numbers} == values


@pytest.mark.parametrize(
    ("values", "said", "stored"),
    [
        (plain(3, 14, 27, 8), "−12", -12),
        (plain(3, 14, 27, 8), "forty two", 42),
        (plain(1.5, 2.25, 3.0, 0.5), "3/4", 0.75),
        (plain(1.5, 2.25, 3.0, 0.5), ".25", 0.25),
        ([("1.250", 1250), ("300", 300), ("4.800", 4800), ("75", 75)], "3.600", 3600),
        ([("1.250", 1.25), ("0.3", 0.3), ("4.875", 4.875), ("7.5", 7.5)], "3.625", 3.625),
        ([("20%", 0.2), ("75%", 0.75), ("5%", 0.05)], "35%", 0.35),
        ([("2 hours", 120), ("45 minutes", 45), ("1 hour", 60)], "3 hours", 180),
        ([("vier", 4), ("zwölf", 12), ("sieben", 7)], "dreizehn", 13),
        ([("2.5", 2.5), ("4", 4), ("1.5", 1.5), ("0.5", 0.5)], "7", 7),
        (plain("1.4", "2.0", "3.7", "5.1"), "1.20", "1.20"),
        (plain("ash", "elm", "oak", "fir"), "redWood", "redWood"),
        ([("3pm", "15:00"), ("9:30 am", "09:30"), ("noon", "12:00")], "4:45 pm", "16:45"),
        ([("3 May", "03.05.2031"), ("9 May", "09.05.2031")], "June 2nd", "02.06.2031"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
@pytest.mark.slow
def test_a_value_is_written_in_the_form_of_its_field(values, said, stored):
    state = dict.fromkeys(NAMES, values[0][1])
    found = answer(settings(values), state, f"set oven to {said}")
    assert found == json.dumps({**state, "oven": stored})


@pytest.mark.parametrize(
    ("held", "said", "written"),
    [
        ("2031-03-05", "make it Friday", {"2031-03-07"}),
        ("2031-03-05", "in two days", {"2031-03-07"}),
        ("Mar 5, 2031", "the 14th of April", {"Apr 14, 2031"}),
        ("2031-03-05T09:30", "tomorrow at 3pm", {"2031-03-06T15:00"}),
        ("9:30 AM", "4:15 pm", {"4:15 PM"}),
        ("09:30", "half past two", {"02:30", "14:30"}),
        ("9999-12-31", "tomorrow", set()),
    ],
)
def test_a_date_or_a_time_counts_from_the_state(held, said, written):
    (stamp,) = moments.stamps_of(held)
    found = moments.said(Tokens(said), stamp, stamp.moment)
    assert {stamp.written(each.moment) for each in found} == written


@pytest.mark.parametrize(("said", "stored"), [("2 hours", 120), ("90 seconds", 1.5), ("25", 25)])
def test_a_duration_is_in_the_unit_that_its_key_names(said, stored):
    state = {"timer_minutes": 10, "min_stay": 1}
    turns = [
        (state, "set timer to 15 minutes", {**state, "timer_minutes": 15}),
        (state, "set stay to 3 days", {**state, "min_stay": 3}),
        (state, "set timer to 40 minutes", {**state, "timer_minutes": 40}),
    ]
    learner = taught(turns)
    assert learner.predict(state, f"set timer to {said}") == {**state, "timer_minutes": stored}
    assert learner.predict(state, "set stay to 2 days") == {**state, "min_stay": 2}


def guesses(state, utterance, **options):
    learner = ff.make_learner(task="text" if isinstance(state, str) else "json", **options)
    return [guess.state for guess in learner.rank(state, utterance, 500)]


def test_a_relative_date_may_count_from_today_in_the_state():
    state = {"today": "2031-03-03", "tasks": [{"name": "tax", "due": "2031-04-10"}]}
    for due in ("2031-03-04", "2031-04-11"):
        assert {**state, "tasks": [{"name": "tax", "due": due}]} in guesses(
            state, "tax is due tomorrow"
        )


@pytest.mark.parametrize(
    "written",
    [
        lambda due: {"today": "2031-03-03", "due": due},
        lambda due: {"created": "2029-01-01", "due": due, "clock": {"currentDate": "2031-03-03"}},
        lambda due: f"today: 2031-03-03\ndue: {due}",
        lambda due: f"due {due} | today is 2031-03-03",
    ],
)
def test_tomorrow_is_the_day_after_the_state_says_that_today_is(written):
    assert guesses(written("2031-04-10"), "due tomorrow")[0] == written("2031-03-04")


@pytest.mark.parametrize(
    ("state", "said", "target"),
    [
        ({"rice": 150, "oil": 4}, "double the rice", {"rice": 300, "oil": 4}),
        ({"rice": 150, "oil": 4}, "halve the rice", {"rice": 75, "oil": 4}),
        ({"rice": 150, "oil": 4}, "increase the rice by 10%", {"rice": 165, "oil": 4}),
        (
            {"bus": "08:50", "tram": "10:00"},
            "delay bus by 15 minutes",
            {"bus": "09:05", "tram": "10:00"},
        ),
    ],
)
def test_a_calculation_is_listed_before_it_is_taught(state, said, target):
    assert target in guesses(state, said)[:5]


@pytest.mark.slow
def test_a_new_record_has_the_shape_of_its_neighbours_and_the_values_that_are_said():
    def order(dish, size, count):
        return {"dish": dish, "size": size, "count": count}

    held = [order("soup", "small", 1), order("rice", "large", 2)]
    new = [
        ("pie", "large", 3),
        ("fish stew", "small", 2),
        ("salad", "small", 4),
        ("tart", "large", 5),
    ]
    turns = [
        (held, f"add {n} {size} {dish}", [*held, order(dish, size, n)]) for dish, size, n in new
    ]
    assert taught(turns).predict(held, "add 6 small bean curry")[2:] == [
        order("bean curry", "small", 6)
    ]


def lines(state):
    return "\n".join(f"{name}={value}" for name, value in state.items())


@pytest.mark.parametrize(
    ("values", "before", "said", "after"),
    [
        (plain(3, 14, 27), "# oven=1\nlamp=5\noven=5", "9", "# oven=1\nlamp=5\noven=9"),
        (plain(3, 14, 27), "lamp=5\noven=5\n// oven=1", "9", "lamp=5\noven=9\n// oven=1"),
        (plain(3, 14, 27), "cre\u0300me=5\r\noven=5\r\n", "9", "cre\u0300me=5\r\noven=9\r\n"),
        (
            plain("ash", "elm", "oak"),
            "lamp=ash\noven=\npump=elm",
            "yew",
            "lamp=ash\noven=yew\npump=elm",
        ),
        (plain("ash", "elm", "oak"), 'lamp=ash\noven=""', "yew", 'lamp=ash\noven="yew"'),
        (plain(3, 14, 27), "lamp=5\noven=\npump=5", "9", "lamp=5\noven=9\npump=5"),
    ],
    ids=range(6),
)
@pytest.mark.slow
def test_a_setting_in_a_text_is_changed_and_nothing_else(values, before, said, after):
    assert taught(settings(values, lines)).predict(before, f"set oven to {said}") == after


@pytest.mark.slow
def test_a_section_that_is_named_decides_between_equal_keys():
    def text(ports):
        return "\n\n".join(f"[{name}]\nport = {port}" for name, port in ports.items())

    turns = settings(plain(80, 443, 22), text, "{} port {}")
    state = dict.fromkeys(NAMES, 1)
    assert taught(turns).predict(text(state), "pump port 7") == text({**state, "pump": 7})


@pytest.mark.parametrize("serials", ["1. 2. 3.", "0. 1. 2.", "01) 02) 03)", "a. b. c.", "A) B) C)"])
def test_a_list_keeps_its_way_of_counting(serials):
    def listed(*items):
        return "".join(f"{n} {item}\n" for n, item in zip(serials.split(), items, strict=False))

    state = listed("peel", "chop", "boil")
    assert guesses(state, "remove peel")[0] == listed("chop", "boil")
    assert guesses(listed("peel", "chop"), "add boil")[0] == state


@pytest.mark.parametrize("sign", ["#", "//", ";", "--", "%", "/*"])
def test_a_setting_that_is_commented_out_stays_so(sign):
    comment = f"{sign} debug = 0\n"
    assert guesses(f"{comment}port = 80", "set debug to 1")[0].startswith(comment)


@pytest.mark.parametrize("renumbers", [True, False])
@pytest.mark.slow
def test_a_numbered_list_counts_on_unless_its_writer_leaves_gaps(renumbers):
    def without(items, gone):
        kept = [(n, item) for n, item in enumerate(items, 1) if item != gone]
        pairs = enumerate((item for _, item in kept), 1) if renumbers else kept
        return "Steps\n" + "\n".join(f"{n}) {item}" for n, item in pairs)

    steps = ["peel", "chop", "boil", "drain", "serve"]
    turns = [(without(steps, None), f"skip {each}", without(steps, each)) for each in steps[:4]]
    others = ["sand", "prime", "paint"]
    assert taught(turns).predict(without(others, None), "skip sand") == without(others, "sand")
