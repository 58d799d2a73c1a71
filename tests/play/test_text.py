"""Teaching a model that writes text token by token, over HTTP and in Chromium."""

import json

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

import fastflex_jax as ff
from fastflex_jax.domains.text import texts
from fastflex_jax.play import worlds
from fastflex_jax.play.games import Game, GameStore
from fastflex_jax.play.host import Host
from tests import helpers
from tests.engine.test_live import compilations
from tests.play.player import paste, teach, visit

MARKUP = "<img/src=x/onerror=alert(1)>"


@pytest.fixture(scope="module")
def general(tmp_path_factory):
    with helpers.Server(tmp_path_factory.mktemp("texts"), "--model=general") as running:
        yield running


@pytest.mark.slow
def test_general_learns_a_pasted_domain_and_its_session_replays(
    player, general, fastflex, tmp_path
):
    visit(player, general)
    player.ask("anything")
    player.sees("It does not know yet")
    player["utterance"].fill("")
    lists = [
        ["תה", "חלב", MARKUP],
        ["لبن", "شاي"],
        ["egg", "jam", "rye", "oil"],
        ["a1", "b2", "c3"],
    ]
    right = []
    for first, *rest in lists:
        paste(player, " ".join([first, *rest]))
        right.append(teach(player, "הבא בתור", " ".join([*rest, first])))
        if len(right) == 1:
            assert MARKUP in player["now"].text_content()
            assert player["now"].evaluate("node => getComputedStyle(node).direction") == "rtl"
            assert not player.page.locator("main img").count()
            assert "It learned that" not in player["message"].text_content()
    assert (right[0], right[2:]) == (False, [True, True])
    player.ask("הבא בתור")
    expect(player.page.locator("#ranked li").first.locator("del")).to_have_text("b2")
    player.page.locator("#ranked button").nth(1).click()
    player.sees("Guess 2", "caption")
    results = Axe().run(player.page)
    assert not results.violations_count, results.generate_report()

    with player.page.expect_download() as download:
        player["download"].click()
    download.value.save_as(mine := tmp_path / "mine.jsonl")
    fastflex("adapt --sessions mine.jsonl --model general --out again")
    seen, again = (
        [json.loads(line)["predicted"] for line in path.read_text("utf-8").splitlines()]
        for path in (mine, tmp_path / "again/predictions.jsonl")
    )
    assert seen == again


@pytest.mark.thorough
def test_strings_learns_an_unknown_phrase_on_states_from_a_file(player, tmp_path):
    words = ["table", "river", "cloud", "stone"]
    (tmp_path / "states.txt").write_text("\r\n".join(words) + "\r\n\r\n", "utf-8-sig")
    flags = "--model=strings", f"--states={tmp_path / 'states.txt'}"
    with helpers.Server(tmp_path / "games", *flags) as server:
        visit(player, server)
        right = []
        for word in words:
            assert player.board("now") == word
            right.append(teach(player, "zorp the blick", f"{word}qk"))
            player.click("Next state")
    assert (right[0], right[2:]) == (False, [True, True])


@pytest.mark.slow
def test_enter_does_nothing_while_a_result_is_composed(player, general):
    visit(player, general)
    player.keys.type("zorp")
    player.click("Edit the result")
    devtools, requests = player.page.context.new_cdp_session(player.page), []
    player.page.on("request", lambda request: requests.append(request.post_data_json))
    player["result"].fill("")
    composing = {"text": "hong", "selectionStart": 4, "selectionEnd": 4}
    devtools.send("Input.imeSetComposition", composing)
    player.keys.press("Enter")
    devtools.send("Input.insertText", {"text": "红"})
    player.confirm()
    assert [request["target"] for request in requests] == ["红"]


@pytest.mark.slow
def test_nothing_compiles_once_the_server_is_ready(tmp_path):
    states = ["a b", " ".join(f"t{n}" for n in range(50)), "a | b c"]
    world = worlds.Texts(texts.domain("words"), "meta", states)
    host = Host(GameStore(tmp_path, world), "meta", 1, {"meta": ff.load_model("general")})
    host.warm_up()
    with compilations() as compiled:
        game = host.create(None)
        for number in range(4):
            game = host.go_to(game["id"], number, game["revision"])
            said = "take the last one, please, and put it at the very front of the whole list"
            host.guesses(game["id"], said, game["revision"])
            game = host.confirm(game["id"], said, game["state"][::-1], game["revision"])
        host.undo(game["id"], game["revision"])
    assert compiled == []


@pytest.mark.slow
def test_bad_states_and_a_folder_of_blocks_are_refused(fastflex, tmp_path):
    (tmp_path / "states.txt").write_text("a b\n\n" + "c " * 129)
    play = "play --port 0 --out games"
    assert "states.txt:3: " in fastflex(f"{play} --model general --states states.txt", status=2)
    assert "needs a text model" in fastflex(f"{play} --states states.txt", status=2)
    GameStore(tmp_path / "games").save("1" * 32, Game.new("meta", 0))
    assert "games of the blocks task" in fastflex(f"{play} --model general", status=2)
