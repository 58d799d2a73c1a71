"""The game in real Chromium."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from fastflex_jax.play.games import Game, GameStore
from tests import helpers

COLOUR_WORDS = ("vizu", "mok", "tarri", "pelu")
MARKUP = "<img src=x onerror=\"document.title='run'\"> <b>bold</b>"


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        opened = browser.new_page(viewport={"width": 360, "height": 640})
        opened.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        yield opened
        browser.close()


def board(page, name):
    return json.loads(page.locator(f"#{name}").get_attribute("data-state"))


def settle(page):
    expect(page.locator("#play")).to_have_attribute("aria-busy", "false")


def ask(page, utterance):
    page.keyboard.type(utterance)
    page.keyboard.press("Enter")
    expect(page.locator("#guess")).to_be_visible()
    settle(page)


def press(page, name):
    """Reaches a button with Tab alone."""
    button = page.get_by_role("button", name=name, exact=True)
    for _ in range(80):
        if button.evaluate("button => button === document.activeElement"):
            page.keyboard.press("Enter")
            return settle(page)
        page.keyboard.press("Tab")
    pytest.fail(f"Tab never reaches {name}")


def solve(page):
    """Says a colour's invented name. Returns the first guess, and how far down the goal was."""
    state, goal = board(page, "now"), board(page, "goal")
    colour = next(pile[-1] for pile, after in zip(state, goal, strict=True) if pile != after)
    ask(page, f"{COLOUR_WORDS[colour]} zanka")
    first, steps = board(page, "guess"), 0
    while board(page, "guess") != goal:
        steps += 1
        assert steps < 50
        page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("#guess")).to_be_hidden()
    settle(page)
    return first, steps


def test_a_level_by_keyboard_on_a_phone_through_a_reload_and_a_crash(page, tmp_path, fastflex):
    requested, errors = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    GameStore(tmp_path / "games").save(name := "a" * 32, Game.new("prior", seed=0))
    with helpers.Server(tmp_path / "games") as server:
        page.goto(f"{server.url}#{name}")
        expect(page.locator("#progress")).to_contain_text("Level 1")
        played = [solve(page) for _ in range(4)]
        page.reload()
        expect(page.locator("#score")).to_contain_text("of 4 turns")
        played += [solve(page) for _ in range(3)]
    press(page, "Skip puzzle")
    expect(page.locator("#message")).to_contain_text("cannot be reached")
    with helpers.Server(tmp_path / "games", f"--port={server.port}"):
        page.reload()
        expect(page.locator("#score")).to_contain_text("of 7 turns")
        played += [solve(page) for _ in range(3)]
        expect(page.locator("#progress")).to_contain_text("Level 2")
        steps = [count for _, count in played]
        assert sum(steps[:5]) > 0 == sum(steps[-3:])
        expect(page.locator("#words tr", has_text="pelu")).to_contain_text("orange")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

        ask(page, MARKUP)
        played.append((board(page, "guess"), None))
        wanted = board(page, "now")
        wanted[0].append(0)
        wanted[1].pop()
        for button in (
            "Build it by hand",
            "Add to pile 1",
            "Remove from pile 2",
            "That’s what I meant",
        ):
            press(page, button)
        assert board(page, "now") == wanted
        assert page.locator("#history bdi").first.text_content() == MARKUP
        assert not page.locator("main img, #history b").count()
        with page.expect_download() as download:
            page.locator("#download").click()
        download.value.save_as(tmp_path / "mine.jsonl")
        press(page, "Undo last turn")
        expect(page.locator("#score")).to_contain_text("of 10 turns")

    fastflex("adapt --sessions mine.jsonl --learner prior --out again")
    rows = map(json.loads, (tmp_path / "again" / "predictions.jsonl").read_text().splitlines())
    assert [row["predicted"] for row in rows] == [first for first, _ in played]
    assert all(url.startswith(server.url) for url in requested)
    assert not errors
