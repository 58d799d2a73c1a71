"""The game in real Chromium."""

import contextlib
import dataclasses
import http.client
import http.server
import json
import threading

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from fastflex_jax.play import levels
from fastflex_jax.play.games import Game
from fastflex_jax.play.host import Host
from tests import helpers
from tests.play.test_learners import game_of, whole_game

COLOUR_WORDS = ("vizu", "mok", "tarri", "Pelu")
MARKUP = "<img src=x onerror=\"document.title='run'\"> <b>bold</b>"
CONFIRM = "That’s what I meant"

pytestmark = pytest.mark.slow


def solve(player):
    """Says a colour's invented name. Returns the first guess, and how far down the goal was."""
    state, goal = player.board("now"), player.board("goal")
    colour = next(pile[-1] for pile, after in zip(state, goal, strict=True) if pile != after)
    player.ask(f"{COLOUR_WORDS[colour]} zanka")
    first, steps = player.board("guess"), 0
    while player.board("guess") != goal:
        steps += 1
        assert steps < 50
        player.keys.press("ArrowDown")
    player.confirm()
    return first, steps


def test_a_level_by_keyboard_through_a_reload_and_a_crash(player, tmp_path, fastflex):
    page, requested = player.page, []
    page.on("request", lambda request: requested.append(request.url))
    with helpers.Server(tmp_path / "games") as server:
        player.open(server)
        played = [solve(player) for _ in range(4)]
        page.reload()
        player.sees("of 4 turns", "score")
        played += [solve(player) for _ in range(3)]
    player.tab_to("Skip puzzle")
    player.sees("cannot be reached")
    with helpers.Server(tmp_path / "games", f"--port={server.port}"):
        page.reload()
        player.sees("of 7 turns", "score")
        played += [solve(player) for _ in range(3)]
        player.sees("Level 2", "progress")
        steps = [count for _, count in played]
        assert sum(steps[:5]) > 0 == sum(steps[-3:])
        expect(page.locator("#words tr:has(b:has-text('Pelu'))")).to_contain_text("orange")

        player.ask(MARKUP)
        played.append((player.board("guess"), None))
        wanted = player.board("now")
        wanted[0].append(0)
        wanted[1].pop()
        player.tab_to("Build it by hand")
        expect(page.get_by_label("Add to pile 1")).to_be_focused()
        for button in ("Add to pile 1", "Remove from pile 2", "Confirm what I built"):
            player.tab_to(button)
        assert player.board("now") == wanted
        assert page.locator("#history bdi").first.text_content() == MARKUP
        assert not page.locator("main img, #history b").count()
        with page.expect_download() as download:
            player["download"].click()
        download.value.save_as(tmp_path / "mine.jsonl")
        player.tab_to("Undo last turn")
        player.sees("of 10 turns", "score")

    fastflex("adapt --sessions mine.jsonl --learner meta --out again")
    rows = map(json.loads, (tmp_path / "again" / "predictions.jsonl").read_text().splitlines())
    assert [row["predicted"] for row in rows] == [first for first, _ in played]
    assert all(url.startswith(server.url) for url in requested)


def teach_a_double_move(player, server, learner):
    seeds = {len(levels.puzzle(seed, 0).start): seed for seed in range(20)}
    six = next(n for n in range(1, 10) if len(levels.puzzle(seeds[7], n).start) == 6)
    player.open(server, Game.new(learner, seeds[7]))
    player.keys.type("zib zab")
    player.click("Build it by hand")
    player.page.get_by_role("radio", name="red").check()
    player.click("Add to pile 1", "Remove from pile 7", CONFIRM)
    said = player["message"].text_content()
    player.click(*["Skip puzzle"] * six)
    return said


def test_the_page_tells_the_truth_about_what_was_learned(player, server):
    assert "has not learned it" in teach_a_double_move(player, server, "prior")
    assert "Try it on another board" in teach_a_double_move(player, server, "meta")
    first, *middle, _ = player.board("now")
    player.ask("zib zab")
    offered = [player.board("guess")]
    for _ in range(2):
        player.keys.press("ArrowDown")
        offered.append(player.board("guess"))
    assert [[*first, 2], *middle, []] in offered


def build(player, utterance, *buttons):
    player["utterance"].fill(utterance)
    player.click("Build it by hand", *buttons, "Confirm what I built")


def test_one_right_guess_earns_no_claim_and_misses_are_counted(player, server):
    player.open(server, Game.new("memory", 0))
    build(player, "zanka", "Remove from pile 1")
    player.sees("another board")
    player.click("Restart puzzle")
    build(player, "zanka", "Remove from pile 1")
    player.sees("Its first guess was right")
    build(player, "ponu", "Add to pile 2")
    player.sees("away from the goal: Restart keeps the lesson, and Undo takes back a slip")
    player.click("Skip puzzle")
    build(player, "ponu", "Add to pile 2")
    expect(player["message"]).to_contain_text("Its first guess was right")
    for pile in (1, 3, 4):
        build(player, "ponu", f"Add to pile {pile}")
    player.sees("missed this instruction 3 times in a row")


@pytest.mark.parametrize(
    ("button", "route"), [("Undo last turn", "undo"), ("Skip puzzle", "puzzle")]
)
def test_a_request_whose_reply_was_lost_is_known_to_be_done(player, server, button, route):
    player.open(server, game := game_of("memory", whole_game(0)[:2]))
    with player.delayed(route, lose_reply=True):
        player.page.get_by_role("button", name=button).click()
    player.sees("cannot be reached")
    player.click(button)
    player.sees("already done")
    assert player.stored.revision == game.revision + 1


def test_redo_returns_to_the_level_that_undo_left(player, server):
    player.open(server, game_of("memory", whole_game(0)[:2]).at_puzzle(30))
    player.click("Undo last turn")
    player.sees("back in level 1")
    player.click("Redo")
    player.sees("Level 4", "progress")


def test_it_asks_before_it_learns_no_change_and_the_editor_keeps_the_arrows(player, server):
    player.open(server, Game.new("memory", 0))
    player.keys.press("Enter")
    player.sees("Type an instruction first")
    player.ask("zanka")
    player.tab_to("Build it by hand")
    player.keys.press("ArrowDown")
    expect(player.page.get_by_label("Add to pile 1")).to_be_focused()
    player["utterance"].press("Enter")
    player.sees("You have changed nothing")
    player.click("Add to pile 1")
    expect(player["message"]).to_be_empty()
    player.click("Remove from pile 1")
    player["utterance"].press("Enter")
    assert not player.stored.played
    player.confirm()
    assert [turn.state == turn.target for turn in player.stored.turns] == [True]


def test_a_level_with_skipped_puzzles_is_not_called_complete(player, server):
    player.open(server, Game.new("parser", 0).at_puzzle(9))
    solve(player)
    player.sees("you solved 1 of 10")


def test_on_a_phone_the_result_is_in_view_words_are_whole_and_boards_are_apart(phone, server):
    seven = next(seed for seed in range(20) if len(levels.puzzle(seed, 0).start) == 7)
    game = dataclasses.replace(game_of("meta", whole_game(0)[:25]), seed=seven).at_puzzle(0)
    phone.open(server, game)
    last, first = (phone.page.locator(n).bounding_box() for n in ("#now .pile:last-child", "#goal"))
    assert first["x"] - last["x"] - last["width"] > last["width"]
    lines = phone.page.locator("#words b bdi").evaluate_all(
        "all => all.map(e => e.getClientRects().length)"
    )
    assert set(lines) == {1}
    build(phone, "ponu", "Add to pile 2")
    for name in ("now", "message"):
        expect(phone[name]).to_be_in_viewport(ratio=1)


def test_the_game_ends_and_can_go_on(player, server):
    player.open(server, game_of("meta", whole_game(0)[:25]).at_puzzle(levels.PUZZLES - 1))
    player.sees("up to 3 moves", "moves")
    player.click("Skip puzzle")
    player.sees("in 25 turns", "summary")
    assert player["curve"].locator("polyline").evaluate("line => line.points.length") == 25
    with player.page.expect_download() as download:
        player["final-download"].click()
    assert len(download.value.path().read_text().splitlines()) == 25
    player.page.route("**/api/games", lambda route: route.abort(), times=1)
    player["new"].click()
    player.sees("cannot be reached")
    expect(player["message"]).to_be_in_viewport()
    player.click("Play on")
    player.sees("Extra puzzle 1", "progress")


def test_no_control_moves_on_a_phone_and_all_stay_in_view(phone, server):
    def places(selector):
        script = "all => all.map(e => e.getBoundingClientRect()).map(b => [b.x, b.y + scrollY])"
        return phone.page.locator(selector).evaluate_all(script)

    phone.open(server, Game.new("meta", 0).at_puzzle(50))
    start = places(controls := "#ask, #confirm, #build, #previous, #next")
    phone.ask("ponu")
    box, heights = phone["next"].bounding_box(), set()
    for _ in range(8):
        phone.page.touchscreen.tap(box["x"] + 5, box["y"] + 5)
        heights.add(max(map(len, phone.board("guess"))))
        assert places(controls) == start
    phone.sees("Guess 9", "caption")
    assert len(heights) > 1
    assert not phone.stored.played
    for name in ("goal", "guess", "confirm", "next"):
        expect(phone[name]).to_be_in_viewport(ratio=1)
    assert places("#now")[0][1] == places("#goal")[0][1]
    phone["build"].tap()
    editor = places("#edits button")
    for _ in range(5):
        phone.page.get_by_label("Add to pile 2").tap()
    assert len(phone.board("guess")[1]) == 8
    assert (places("#edits button"), places(controls)) == (editor, start)
    assert phone.page.evaluate("document.documentElement.scrollWidth") == 375


def test_slips_of_the_hand_lose_nothing(player, server):
    player.open(server, game := game_of("meta", whole_game(0)[:3]))
    player["level"].press("ArrowDown")
    player.settle()
    assert player.stored == game
    player["undo"].click(click_count=3)
    player.sees("No turns yet", "score")
    player["redo"].click(click_count=3)
    player.sees("of 3 turns", "score")
    player.settle()
    assert player.stored.played == game.played

    player["utterance"].fill("zanka")
    player.keys.down("Enter")
    expect(player["guess"]).to_be_visible()
    player.settle()
    player.keys.down("Enter")  # This one is a repeat, as the key is still down.
    player.keys.up("Enter")
    player.settle()
    assert len(player.stored.played) == 3

    player.click("Build it by hand", "Add to pile 1")
    built = player.board("guess")
    player.keys.press("End")
    player["utterance"].press_sequentially("!")
    player.click("Guess", "↓ Next", "Build it by hand")
    assert player.board("guess") == built != player.board("now")


def test_the_keys_work_after_clicks_and_not_while_composing(player, server):
    player.open(server)
    devtools, requests = player.page.context.new_cdp_session(player.page), []
    player.page.on("request", lambda request: requests.append(request))
    devtools.send(
        "Input.imeSetComposition", {"text": "hong", "selectionStart": 4, "selectionEnd": 4}
    )
    player.keys.press("Enter")
    devtools.send("Input.insertText", {"text": "红"})
    player.click("Guess")
    assert [request.post_data_json["utterance"] for request in requests] == ["红"]
    player.keys.press("ArrowDown")
    player.click("↓ Next")
    player.keys.press("ArrowDown")
    player.sees("Guess 4", "caption")
    shown = player.board("guess")
    player.confirm()
    assert json.loads(json.dumps(player.stored.turns[0].target)) == shown


def test_a_wait_is_explained_and_keeps_what_is_typed(player, server):
    player.open(server)
    player.keys.type("one")
    with player.delayed("guesses"):
        player.keys.press("Enter")
        player.sees("Guessing…")
        expect(player["skip"]).to_be_disabled()
        player.keys.type(" more")
    expect(player["message"]).to_be_empty()
    expect(player["guess"]).to_be_hidden()
    player.ask("")
    with player.delayed("turns"):
        player.keys.press("Enter")
        player.keys.type("two")
        player.keys.press("Enter")
        player.sees("up to a minute")
    player.sees("of 1 turn", "score")
    player.sees("Guess 1", "caption")
    expect(player["utterance"]).to_have_value("two")
    assert [turn.utterance for turn in player.stored.turns] == ["one more"]
    with player.delayed(player.name):
        player.page.reload()
        player.sees("Opening the game", "door-title")
        expect(player["play"]).to_be_hidden()
    player.sees("meta", "kind")


def test_back_and_the_plain_address_return_to_an_earlier_game(player, server):
    page = player.page
    player.open(server, game_of("meta", whole_game(0)[:2]))
    player["learner"].select_option("memory")
    player.sees("most similar instruction", "description")
    player.click("New game")
    with player.delayed("puzzle"):
        player["skip"].click()
        page.go_back()
        player.sees("of 2 turns", "score")
    player.ask("zanka")
    assert page.url.endswith(player.name)
    page.goto(server.url)
    page.get_by_role("link", name="Resume your game").click()
    player.sees("of 2 turns", "score")
    player.open(server, game_of("meta", whole_game(0)[:3]))
    player.sees("of 3 turns", "score")
    player["all-games"].click()
    page.get_by_role(
        "link", name="An earlier game of 2 turns, with the meta learner, ending"
    ).click()
    player.sees("of 2 turns", "score")


def test_a_conflict_says_whether_the_turn_was_saved(player, server):
    player.open(server)
    player.ask("zanka")
    with player.delayed("turns", lose_reply=True):
        player.keys.press("Enter")
    player.sees("may not be saved")
    player.confirm()
    player.sees("already saved")
    player.ask("ponu")
    Host(player.store, "meta", 1, {}).undo(player.name, player.stored.revision)
    player.confirm()
    player.sees("was not saved")
    expect(player["utterance"]).to_have_value("ponu")
    assert not player.stored.played


def test_a_build_outlasts_a_turn_in_another_tab(player, server):
    player.open(server, game := Game.new("memory", 0))
    player.keys.type("ponu")
    player.click("Build it by hand", "Add to pile 2")
    built, other = player.board("guess"), ((*game.state[0], 1), *game.state[1:])
    Host(player.store, "memory", 1, {}).confirm(player.name, "zanka", other, game.revision)
    player.click("Confirm what I built")
    player.sees("was not saved")
    assert player.board("guess") == built
    player.click("Confirm what I built")
    assert player.board("now") == built


def test_it_says_when_a_phrase_is_right_only_half_the_time(player, server):
    player.open(server, Game.new("memory", 0))
    for pile in (1, 1, 2, 2, 3):
        player.click("Restart puzzle")
        build(player, "mok", f"Add to pile {pile}")
    player.sees("unreliable on this instruction: right in 2 of 5 uses")


def test_it_says_when_the_goal_is_out_of_reach(player, server):
    player.open(server, game := Game.new("memory", 0))
    kept = next(n for n, pile in enumerate(game.goal, start=1) if pile)
    build(player, "ponu", f"Remove from pile {kept}")
    player.sees("out of reach: Restart keeps the lesson, and Undo")
    player.sees("out of reach", "moves")
    player.click("Undo last turn")
    player.sees("Say what turns Now into Goal", "moves")


def test_on_a_phone_nothing_is_clipped_and_the_instructions_are_shown(phone, server):
    clipped = """all => all.filter(e => e.clientWidth && !e.closest('.board'))
        .filter(e => e.scrollWidth > e.clientWidth + 1 || e.scrollHeight > e.clientHeight + 2)
        .map(e => e.id || e.tagName)"""
    phone.open(server, game_of("meta", whole_game(0)[:25]).at_puzzle(9))
    kept = next(n for n, pile in enumerate(phone.board("goal"), start=1) if pile)
    build(phone, "zib zab", f"Remove from pile {kept}", "Add to pile 1", "Add to pile 2")
    phone["utterance"].focus()
    phone.ask("zanka")
    assert phone.page.locator("main *").evaluate_all(clipped) == []
    for shown in (phone.page.locator("header p"), phone["keys"], phone["moves"]):
        expect(shown).to_be_visible()


def test_a_screen_reader_is_told_each_guess_and_each_verdict(player, server):
    player.open(server, Game.new("meta", 0))
    player.ask("zanka")
    live = player.page.locator("[aria-live=polite]")
    first = live.aria_snapshot()
    player.keys.press("ArrowDown")
    assert ("Guess 1" in first, "From the left" in first) == (True, True)
    assert "Guess 2" in live.aria_snapshot()
    player.confirm()
    expect(player.page.get_by_role("status")).to_contain_text("Saved")


def test_the_message_is_in_view_when_another_tab_has_ended_the_game(player, server):
    player.open(server, game := Game.new("memory", 0).at_puzzle(levels.PUZZLES - 1))
    Host(player.store, "memory", 1, {}).go_to(player.name, levels.PUZZLES, game.revision)
    player["skip"].click()
    player.sees("changed in another tab")
    expect(player["message"]).to_be_in_viewport()


def test_a_damaged_game_offers_its_turns(player, server):
    player.open(server, game_of("memory", whole_game(0)[:2]))
    (server.folder / "games" / f"{player.name}.json").write_text("{")
    player.page.reload()
    player.sees("damaged", "door-text")
    with player.page.expect_download() as download:
        player["rescue"].click()
    assert download.value.path().read_text() == player.store.session_file(player.name).read_text()
    player["start"].click()
    player.sees("Level 1", "progress")


def test_each_screen_passes_an_accessibility_check(phone, server):
    def check():
        results = Axe().run(phone.page)
        assert not results.violations_count, results.generate_report()

    phone.open(server, game_of("meta", whole_game(0)[:25]).at_puzzle(levels.PUZZLES - 1))
    expect(phone["words"]).to_be_visible()
    phone.ask("Zanka")
    phone.click("Build it by hand")
    check()
    phone.click("Skip puzzle")
    check()
    phone.page.goto(server.url)
    phone.sees("Welcome back", "door-title")
    check()


@contextlib.contextmanager
def proxy(port, prefix):
    """Serves the game under a path, and passes on the `Host` header."""

    class Forward(http.server.BaseHTTPRequestHandler):
        def forward(self):
            if not self.path.startswith(prefix):
                return self.send_error(404)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as game:
                game.request(self.command, self.path[len(prefix) - 1 :], body, dict(self.headers))
                self.send_response_only((answer := game.getresponse()).status)
                for header in answer.getheaders():
                    self.send_header(*header)
                self.end_headers()
                return self.wfile.write(answer.read())

    Forward.do_GET = Forward.do_POST = Forward.forward
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Forward) as front:
        threading.Thread(target=front.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{front.server_port}{prefix}"
        front.shutdown()


def test_playing_through_a_reverse_proxy(player, server):
    with proxy(server.port, "/lab/game/") as url:
        player.open(server, url=url)
        solve(player)
        with player.page.expect_download() as download:
            player["download"].click()
        assert "zanka" in download.value.path().read_text()
