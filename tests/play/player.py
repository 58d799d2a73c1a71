"""A player's side of the page."""

import contextlib
import json
import secrets

import pytest
from playwright.sync_api import expect

from fastflex_jax.play.games import Game, GameStore


class Player:
    def __init__(self, page):
        self.page, self.keys, self.errors = page, page.keyboard, []
        page.on("pageerror", lambda error: self.errors.append(error))
        # Chromium starts to intercept a moment after `route` returns, and a request that is made
        # in that moment slips through. A route from before the page loads keeps interception on.
        page.route("**/never-requested", lambda route: route.abort())

    def __getitem__(self, name):
        return self.page.locator(f"#{name}")

    def open(self, server, game=None, url=None):
        self.store, self.name = GameStore(server.folder), secrets.token_hex(16)
        self.store.save(self.name, game or Game.new("meta", seed=0))
        self.page.goto(f"{url or server.url}#{self.name}")
        expect(self["record"]).to_be_visible()

    @property
    def stored(self):
        return self.store.load(self.name)

    def board(self, name):
        return json.loads(self[name].get_attribute("data-state"))

    def settle(self):
        expect(self["play"]).to_have_attribute("aria-busy", "false")

    def sees(self, text, where="message"):
        expect(self[where]).to_contain_text(text)

    def ask(self, utterance):
        self.keys.type(utterance)
        self.keys.press("Enter")
        expect(self["guess"]).to_be_visible()
        self.settle()

    def confirm(self):
        self.keys.press("Enter")
        expect(self["guess"]).to_be_hidden()
        self.settle()

    def click(self, *names):
        for name in names:
            self.page.get_by_role("button", name=name, exact=True).click()
            self.settle()

    def tab_to(self, name):
        """Reaches a button with Tab alone, and presses it."""
        button = self.page.get_by_role("button", name=name, exact=True)
        for _ in range(80):
            if button.evaluate("button => button === document.activeElement"):
                self.keys.press("Enter")
                return self.settle()
            self.keys.press("Tab")
        pytest.fail(f"Tab never reaches {name}")

    @contextlib.contextmanager
    def delayed(self, ending, *, lose_reply=False):
        """The server gets the first such request, and the page gets its reply after the block."""
        held = []
        self.page.route(f"**/{ending}", lambda route: held.append((route, route.fetch())), times=1)
        yield
        while not held:
            self.page.wait_for_timeout(10)
        route, response = held[0]
        route.abort() if lose_reply else route.fulfill(response=response)


def visit(player, server):
    player.page.goto(server.url)
    expect(player["record"]).to_be_visible()


def paste(player, state):
    if not player["state"].is_visible():
        player.page.get_by_text("Type or paste a state").click()
    player["state"].fill(state)
    player.keys.press("Control+Enter")
    expect(player["utterance"]).to_be_focused()
    player.settle()


def teach(player, utterance, target, read=str):
    """Gives whether the first guess was right."""
    player.ask(utterance)
    if not (is_right := read(player.board("guess")) == read(target)):
        player.click("Edit the result")
        player["result"].fill(target)
        player.click("Confirm my result")
    else:
        player.confirm()
    return is_right
