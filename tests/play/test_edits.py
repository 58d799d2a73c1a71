"""Teaching the edits learner text and JSON, over HTTP and in Chromium."""

import dataclasses
import json
import os
import random
import re
from concurrent import futures
from unittest import mock

import httpx
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

import fastflex_jax as ff
from fastflex_jax.domains.json.states import JSON
from fastflex_jax.domains.text import texts
from fastflex_jax.play import worlds
from fastflex_jax.play.games import GameStore
from tests import helpers
from tests.play.player import paste, teach, visit
from tests.play.test_server import act, new_game

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("optimised_edits")]
# By example, the result of its suggestion.
SUGGESTED = {
    "text": {
        0: "milk, eggs, bread, green tea",
        1: "- [ ] call Ann\n- [x] pay rent\n- [x] book train",
        2: "kitchen off 21 | bedroom off 18 | hall on 20",
    },
    "json": {
        0: {"milk": 3, "eggs": 6, "apples": 4},
        1: {"todo": ["write docs"], "doing": ["plan launch"], "done": ["fix login"]},
        2: {"lamp": {"on": True, "level": 40}, "fan": {"on": True, "level": 10}},
    },
}
NAMED = "the item that is named"
FOODS = ["tea", "figs", "oat milk", "rice", "jam", "olive oil", "leeks", "soap", "plums", "salt"]


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with (
        mock.patch.dict(os.environ, JAX_DISABLE_MOST_OPTIMIZATIONS="0"),
        helpers.Server(tmp_path_factory.mktemp("text"), "--task=text") as text,
        helpers.Server(tmp_path_factory.mktemp("json"), "--task=json") as of_json,
    ):
        yield {"text": text, "json": of_json}


@pytest.fixture
def teacher(player, servers):
    visit(player, servers["text"])
    return player


def shopping(rng, items):
    if len(items) > 4 or (len(items) > 2 and rng.random() < 0.5):
        return f"no more {items.pop(rng.randrange(len(items)))}"
    items.append(rng.choice([food for food in FOODS if food not in items]))
    return f"we need {items[-1]}"


def ticking(rng, tasks):
    tasks[name] = not tasks[name := rng.choice(list(tasks))]
    return f"{name} is done" if tasks[name] else f"reopen {name}"


def counting(rng, cart):
    name, count, sign = rng.choice(list(cart)), rng.randint(1, 4), rng.choice([1, -1])
    cart[name] += sign * count
    return f"{count} {'more' if sign > 0 else 'fewer'} {name}"


def checklist(tasks):
    return "\n".join(f"- [{'x' if done else ' '}] {name}" for name, done in tasks.items())


@pytest.mark.parametrize(
    ("task", "state", "write", "change", "meanings"),
    [
        ("text", FOODS[:3], ", ".join, shopping, ["adds an item", f"removes {NAMED}"]),
        (
            "text",
            dict.fromkeys(["call Ann", "pay rent", "pack"], False),
            checklist,
            ticking,
            [f"ticks {NAMED}", f"unticks {NAMED}"],
        ),
        (
            "json",
            {"milk": 20, "eggs": 30, "<b>": 25},
            json.dumps,
            counting,
            [f"{verb} {NAMED} by the amount that is said" for verb in ("raises", "lowers")],
        ),
    ],
    ids=["commas", "checklist", "json"],
)
def test_twenty_turns_teach_it_a_domain(player, servers, task, state, write, change, meanings):
    rng, state, read = random.Random(0), state.copy(), json.loads if task == "json" else str
    visit(player, servers[task])
    paste(player, write(state))
    right, said = [], []
    for _ in range(20):
        right.append(teach(player, change(rng, state), write(state), read))
        said.append(player["message"].text_content())
    assert sum(right[10:]) >= 8
    assert read(player.board("now")) == read(write(state))
    assert player.page.locator("#words td:nth-child(2)").all_text_contents()[:2] in (
        meanings,
        meanings[::-1],
    )
    assert not player.page.locator("#now b, #history b").count()
    assert not re.search(r"\bmove", player.page.locator("main").inner_text() + " ".join(said))


def test_an_example_a_rejection_its_reasons_and_the_latest_turns(teacher):
    teacher.page.get_by_role("button", name="A checklist").click()
    expect(teacher["utterance"]).to_have_value("rent is done")
    teacher.ask("")
    wrong = teacher.board("guess")
    teacher.click("That’s wrong")
    assert teacher.board("guess") != wrong
    assert "0%" not in teacher.page.locator("#ranked b").all_text_contents()
    teacher["utterance"].fill("")
    teach(teacher, "rent is done", "- [ ] call Ann\n- [x] pay rent\n- [x] book train")
    teacher.ask("Ann is done")
    teacher.sees("It ticks “call Ann”.", "summary-of-guess")
    teacher.sees("It is like your earlier “rent is done”.", "why")
    teacher.page.get_by_text("Latest turns").click()
    expect(teacher.page.locator("#history li").first.locator("ins")).to_contain_text("x")
    teacher.sees("you called this guess wrong", "history")
    results = Axe().run(teacher.page)
    assert not results.violations_count, results.generate_report()


def test_the_editor_opens_on_the_guess_shown_and_earlier_work_can_be_had_back(teacher):
    teacher.ask("add tea")
    teacher.click("Edit the result")
    teacher["result"].fill("a draft")
    teacher.click("Edit the result", "↓ Next")
    shown = teacher.board("guess")
    teacher.click("Edit the result")
    expect(teacher["result"]).to_have_value(shown)
    teacher["result"].fill("another draft")
    teacher["utterance"].fill("drop eggs")
    teacher["utterance"].press("Enter")
    teacher.sees("Guess 1", "caption")
    teacher.sees("No turns yet", "score")
    teacher.click("Bring back my unconfirmed result")
    expect(teacher["result"]).to_have_value("another draft")


def test_a_guess_that_changes_nothing_says_so_and_a_notice_goes(teacher):
    for _ in range(2):
        teacher["utterance"].fill("hello")
        teacher.click("Edit the result")
        teacher["result"].fill(teacher.board("now"))
        teacher.click("Confirm my result")
        teacher.sees("You have changed nothing")
        teacher.click("Confirm my result")
    teacher["utterance"].press("x")
    expect(teacher["message"]).to_be_empty()
    teacher["utterance"].fill("")
    teacher.ask("hello")
    teacher.sees("no change", "caption")


def test_a_pasted_state_is_kept_by_reset_and_by_an_empty_field(teacher):
    paste(teacher, "a, b")
    teach(teacher, "add c", "a, b, c")
    teacher.click("Reset state")
    assert teacher.board("now") == "a, b"
    teacher["state"].fill("")
    teacher.click("Use this state")
    teacher.sees("The field is empty")
    assert teacher.board("now") == "a, b"
    teacher.click("Next state", "Next state")
    teacher.page.reload()
    for state in ("a, b, c", "a, b"):
        teacher.click(f"Bring back {state}")
        assert teacher.board("now") == state


@pytest.mark.parametrize("task", ["text", "json"])
def test_right_and_wrong_are_enough_for_a_suggestion(player, servers, task):
    read = json.loads if task == "json" else str
    visit(player, servers[task])
    for number, meant in SUGGESTED[task].items():
        player.click("New game")
        for allowed in (3, 0):
            player.page.locator("#examples button").nth(number).click()
            expect(player["utterance"]).not_to_be_empty()
            player.ask("")
            for _ in range(allowed):
                if read(player.board("guess")) != meant:
                    player.click("That’s wrong")
            assert read(player.board("guess")) == meant
            player.click("That’s what I meant")


def test_when_its_guesses_run_out_the_editor_opens(player, servers):
    visit(player, servers["json"])
    paste(player, "[]")
    player.ask("zorp")
    player.sees("does not know yet")
    assert "%" not in player["caption"].text_content()
    while not player["result"].is_visible():
        player.click("That’s wrong")
    player.sees("run out of guesses")


def test_the_history_and_the_score_agree_after_a_rejection(teacher):
    teacher.ask("add tea")
    teacher.click("That’s wrong", "That’s what I meant")
    teacher.sees("0 of 1 turn", "score")
    assert "✓" not in teacher["history"].text_content()


def test_json_reads_in_its_true_order_in_any_script_and_a_change_names_its_item(player, servers):
    def row(count):
        return {"שם": "תפוח", "כמות": count, "צבעים": ["אדום", "ירוק"], "note": "x" * 30}

    def left_edges(selector):
        found = player.page.locator(selector)
        return found.evaluate_all("all => all.map(e => e.getBoundingClientRect().x)")

    visit(player, servers["json"])
    paste(player, json.dumps([row(1)]))
    teach(player, "עוד תפוח", json.dumps([row(2)]), json.loads)
    player.page.get_by_text("Latest turns").click()
    first, second = left_edges("#now bdi:text('אדום'), #now bdi:text('ירוק')")
    old, new = left_edges("#history del, #history ins")
    assert (first < second, old < new) == (True, True)
    player.sees("“\u2068כמות\u2069” of “\u2068תפוח\u2069” from 1 to 2", "history")


def test_json_that_does_not_parse_gets_its_line_and_column(player, servers):
    visit(player, servers["json"])
    player.page.get_by_text("Type or paste a state").click()
    player["state"].fill('{"a": 1,\n "b": }')
    player.click("Use this state")
    player.sees(
        "a value must come next, such as a number, true, or text in double quotes (line 2, col"
    )
    player["utterance"].fill("zorp")
    player.click("Edit the result")
    for typed, cause in (
        ("{'a': 1}", "Your result is not valid JSON: a key in double"),
        ("null", "list, not null"),
    ):
        player["result"].fill(typed)
        player.click("Confirm my result")
        player.sees(cause)


def test_all_of_a_long_state_can_be_read_on_a_phone(phone, servers):
    visit(phone, servers["text"])
    paste(phone, "\n".join(f"room {n}: " + "light off, " * 6 + "x" * 60 for n in range(6)))
    phone.ask("room 2 on")
    phone.click("Edit the result")
    overflow = "e => Math.max(e.scrollHeight - e.clientHeight, e.scrollWidth - e.clientWidth)"
    assert [phone[name].evaluate(overflow) for name in ("now", "guess", "result")] == [0] * 3
    assert phone.page.evaluate("document.documentElement.scrollWidth") == 375


def test_it_says_when_it_is_failing_and_when_another_model_played(teacher, servers):
    rng = random.Random(0)
    for number in range(6):
        teach(teacher, f"wording {'abcdef'[number]}", " ".join(rng.sample(FOODS, 7)))
    teacher.sees("It is failing")
    teacher.sees("This result was not among the edits that it considered")
    expect(teacher["notice"]).to_be_hidden()
    store = GameStore(servers["text"].folder, worlds.Texts(texts.domain(), "edits"))
    name = teacher.page.url.rpartition("#")[2]
    store.save(name, dataclasses.replace(store.load(name), model="another"))
    teacher.page.reload()
    expect(teacher["notice"]).to_be_visible()


def test_twenty_players_at_once_lose_no_turn_and_replay_with_their_rejections(servers):
    def play(seed):
        rng, cart, firsts = random.Random(seed), {"milk": 20 + seed, "eggs": 30}, []
        with httpx.Client(base_url=servers["json"].url, trust_env=False, timeout=120) as client:
            game = new_game(client)
            for turn in range(4):
                if turn % 2 == 0:
                    game = act(client, game, "puzzle", state=json.dumps(cart))
                said = counting(rng, cart).replace("fewer", "zorp")
                first = act(client, game, "guesses", utterance=said)["guesses"][0]["state"]
                if first != cart:
                    game = act(client, game, "rejections", utterance=said, target=first)
                    first = act(client, game, "guesses", utterance=said)["guesses"][0]["state"]
                firsts.append(first)
                game = act(client, game, "turns", utterance=said, target=cart)
        return game["id"], tuple(firsts)

    with futures.ThreadPoolExecutor(20) as pool:
        firsts = dict(pool.map(play, range(20)))
    sessions = ff.read_sessions(servers["json"].folder / "sessions", task="json")
    sessions = [each for each in sessions if each.name in firsts]
    assert any(each.rejected for each in sessions)
    played = ff.run_sessions(sessions, ff.make_learner(task="json"))
    assert {each.session.name: each.predictions for each in played} == firsts


def test_a_file_of_states_may_give_each_several_lines(tmp_path):
    (path := tmp_path / "states").write_text("- a\r\n- b\r\n\r\n- c\r\n", "utf-8-sig")
    assert worlds.read_states(path, texts.domain()) == ["- a\n- b", "- c"]
    path.write_text('{"a":\n 1}\n[2]\n')
    assert worlds.read_states(path, JSON) == [{"a": 1}, [2]]
    path.write_text('[1]\n{"a": }')
    with pytest.raises(ff.InputError, match=r"states:2: .*column 7"):
        worlds.read_states(path, JSON)
