import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests import helpers
from tests.play.player import Player


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with helpers.Server(tmp_path_factory.mktemp("games"), "--max_learners=4") as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def visiting(browser, **options):
    with browser.new_context(**options) as context:
        context.set_default_timeout(60_000)
        yield (player := Player(context.new_page()))
        assert not player.errors


@pytest.fixture
def player(browser):
    yield from visiting(browser, viewport={"width": 1280, "height": 800})


@pytest.fixture
def phone(browser):
    size = {"width": 375, "height": 553}  # What a small phone's browser leaves for the page.
    yield from visiting(browser, viewport=size, has_touch=True, is_mobile=True)
