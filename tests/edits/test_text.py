"""Text as people write it, through the edits learner."""

import json
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastflex_jax as ff
from fastflex_jax.datasets import everyday, named
from fastflex_jax.learners.edits import text_trees, trees
from tests import helpers
from tests.edits.speakers import first_guesses, taught, word_edits

PIECES = [
    *" \t\n,|;:=#-*[]{}()\"'.、",
    "\r\n",
    "  ",
    ", ",
    " | ",
    "- [ ] ",
    "1. ",
    "a",
    "Bo",
    "21.5",
    "猫",
    "http://a.b/c",
]
TEXTS = st.text(max_size=30) | st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


def rewritten(node):
    return node if isinstance(node, trees.Leaf) else node.with_items(map(rewritten, node.items))


@settings(max_examples=600)
@given(TEXTS | st.sampled_from(['{ "a" :[1 , 2.50],\n\t"b":{} }\n', ' [[], "\\u00e9"]']))
def test_any_text_survives_being_read_and_written(text):
    assert rewritten(text_trees.read(text)).text == text


@pytest.mark.parametrize("seed", range(12))
def test_lines_that_an_edit_does_not_touch_are_unchanged_in_every_guess(seed):
    rng = random.Random(seed)
    pieces = [piece for piece in PIECES if "\n" not in piece]
    lines = [f"x{n}" + "".join(rng.choices(pieces, k=6)) for n in range(4)]

    def text(level):
        return "\n".join([*lines[:2], f"hall:  {level}", *lines[2:]])

    turns = [(text(n), f"hall to {n + 7}", text(n + 7)) for n in (1, 12, 30)]
    learner = taught(turns, without=["several"])  # So each guess is one edit.
    guesses = learner.rank(text(5), "hall to 44", 30)
    assert guesses[0].state == text(44)
    for guess in guesses:
        assert len(set(text(5).split("\n")) - set(guess.state.split("\n"))) <= 1


@pytest.mark.parametrize(
    "turns",
    [
        [
            ("den 20 | hall 19", "hall to 18.5", "den 20 | hall 18.5"),
            ("den 20 | hall 18.5", "den to 23", "den 23 | hall 18.5"),
            ("den 23 | hall 18", "den to 21.5.", "den 21.5 | hall 18"),
        ],
        [
            ("tea; jam", "put figs on the list", "tea; jam; figs"),
            ("rye", "put oat milk on the list", "rye; oat milk"),
        ],
        [
            ("- [ ] call Bo\n- [ ] pay", "pay is done", "- [ ] call Bo\n- [x] pay"),
            ("- [ ] cook\n- [ ] read\n", "cook is done", "- [x] cook\n- [ ] read\n"),
        ],
        [
            ("take 008", "next", "take 009"),
            ("take 041", "next", "take 042"),
            ("take 099", "next", "take 100"),
        ],
        [
            ("due=2031-01-05 by=Al", "due 2031-02-11", "due=2031-02-11 by=Al"),
            ("due=2030-12-01 by=Bo", "due 2032-07-30", "due=2032-07-30 by=Bo"),
        ],
        [
            ("Preis: 3,50 €", "Preis 4,20", "Preis: 4,20 €"),
            ("Preis: 1,00 €", "Preis 12,75", "Preis: 12,75 €"),
        ],
        [
            ('{\n  "a": 1,\n  "b": 2\n}', "a is 5", '{\n  "a": 5,\n  "b": 2\n}'),
            ('{"a":1,  "b":2}', "b is 9", '{"a":1,  "b":9}'),
        ],
        [
            ("a", "indent", "    a"),
            ("be c", "indent", "    be c"),
            ("d = 1", "indent", "    d = 1"),
        ],
        [
            ("IŞIK açık | ısı açık", "ısı kapat", "IŞIK açık | ısı kapalı"),
            ("IŞIK açık | ısı açık", "ışık kapat", "IŞIK kapalı | ısı açık"),
        ],
        [
            ("牛奶、面包、鸡蛋", "不要面包", "牛奶、鸡蛋"),
            ("Apple TV、茶", "不要茶", "Apple TV"),
            ("米、茶叶、盐", "不要茶叶", "米、盐"),
        ],
    ],
    ids=range(10),
)
def test_the_last_turn_is_written_exactly(turns):
    *earlier, (state, utterance, target) = turns
    assert taught(earlier).predict(state, utterance) == target


def test_an_unknown_phrase_that_edits_a_word_sticks_from_its_third_use():
    edits = {
        "zorp": lambda word: f"{word}s",
        "blick it": lambda word: word[1:],
        "frum": str.upper,
        "wug wug": lambda word: word[::-1],
        "dax": lambda word: f"un{word}",
        "mell": lambda word: word[0] + word,
    }
    assert all(first_guesses(ff.make_learner(task="text"), word_edits(9, edits))[2 * len(edits) :])


def on_one_line(state):
    def words(value):
        if isinstance(value, dict | list):
            return (
                " ".join(map(words, value.values()))
                if isinstance(value, dict)
                else ", ".join(value)
            )
        return {True: "yes", False: "no"}[value] if isinstance(value, bool) else str(value)

    if isinstance(state, list):
        return ", ".join(map(words, state))
    colon = ":" * any(isinstance(each, list) for each in state.values())
    return " | ".join(f"{key}{colon} {words(value)}".rstrip() for key, value in state.items())


def pasted(state):
    return json.dumps(state, indent=2, ensure_ascii=False)


@pytest.mark.slow
def test_text_is_learned_nearly_as_well_as_the_same_json():
    sessions = [everyday.speaker(name, 7, 30) for name in list(everyday.DOMAINS)[:6]]
    written = list(map(named.rewritten, sessions, [named.as_text, on_one_line, pasted] * 2))
    as_json = ff.run_sessions(sessions, ff.make_learner(task="json"))
    as_text = ff.run_sessions(written, ff.make_learner(task="text"))
    assert np.mean([a.accuracy - b.accuracy for a, b in zip(as_json, as_text, strict=True)]) < 0.08


def test_white_space_counts_in_files_and_scores_unless_words_are_asked_for(fastflex, tmp_path):
    turns = tuple(ff.Turn(line, "indent", f"  {line}") for line in ("a b", "c d"))
    helpers.write_session(tmp_path / "text", ff.Session("s", turns))
    for flags, accuracy in (("--out 0", 0), ("--tokens words --out 1", 1)):
        fastflex(f"adapt --task text --learner unchanged --sessions text {flags}")
        results = helpers.read_json(tmp_path / str(accuracy) / "results.json")
        assert results["online_accuracy"] == accuracy


def test_a_number_out_of_range_in_pasted_json_is_named():
    with pytest.raises(ff.InputError, match="1e-99999999999999999999 is out of range"):
        ff.make_learner(task="text").predict('{"a": 1e-99999999999999999999}', "more")


def test_a_comment_is_edited_only_for_a_user_who_has_edited_one():
    def text(old, new):
        return f"# limit={old}\nrate={new}\nsize=3"

    learner = taught([(text(1, n), f"rate to {n + 2}", text(1, n + 2)) for n in (4, 7)])
    assert all("# limit=1" in each.state for each in learner.rank(text(1, 5), "limit to 8", 5))
    for n in (2, 6):
        learner.learn(text(1, 5), f"limit to {n}", text(n, 5))
    assert learner.predict(text(1, 5), "limit to 8") == text(8, 5)
