import json
import random
from concurrent import futures

import httpx
import pytest

import fastflex_jax as ff
from fastflex_jax.domains.blocks.readers.states import parse_state
from fastflex_jax.play import levels
from fastflex_jax.play.games import GameStore
from fastflex_jax.play.host import Host


@pytest.fixture
def client(server):
    with httpx.Client(base_url=server.url, trust_env=False, timeout=120) as opened:
        yield opened


def act(client, game, action, status=200, **body):
    content = json.dumps({"revision": game["revision"], **body})
    kind = {"content-type": "application/json"}
    response = client.post(f"api/games/{game['id']}/{action}", content=content, headers=kind)
    assert response.status_code == status, response.text
    return response.json()


def new_game(client, **body):
    return client.post("api/games", json=body).json()


@pytest.mark.slow
def test_twenty_players_at_once_lose_no_turn_and_mix_none(server, client):
    def play(player):
        game, rng, turns = new_game(client), random.Random(player), []
        for turn in range(6):
            utterance = f"p{player} \ufeff\u2028 t{turn % 3}"
            guesses = act(client, game, "guesses", utterance=utterance)["guesses"]
            target = rng.choice(guesses[:3])["state"]
            turns.append((utterance, parse_state(target), parse_state(guesses[0]["state"])))
            game = act(client, game, "turns", utterance=utterance, target=target)
        return game["id"], turns

    with futures.ThreadPoolExecutor(20) as pool:
        played = dict(pool.map(play, range(20)))
    sessions = [s for s in ff.read_sessions(server.folder / "sessions") if s.name in played]
    assert len(sessions) == 20
    for outcome in ff.run_sessions(sessions, ff.make_learner("meta")):
        pairs = zip(outcome.session.turns, outcome.predictions, strict=True)
        assert [(t.utterance, t.target, first) for t, first in pairs] == played[
            outcome.session.name
        ]


def test_a_repeated_or_stale_request_changes_nothing(client):
    game = new_game(client)
    act(client, game, "turns", utterance="a", target=game["goal"])
    act(client, game, "turns", 409, utterance="a", target=game["goal"])
    act(client, game, "undo", 409)
    assert client.get(f"api/games/{game['id']}").json()["turns"] == 1


@pytest.mark.parametrize("learner", ["meta", "prior", "parser", "memory"])
def test_undo_returns_to_the_puzzle_and_the_learner_forgets(client, learner):
    game = new_game(client, learner=learner)
    before = act(client, game, "guesses", utterance="zo")
    solved = act(client, game, "turns", utterance="zo", target=game["goal"])
    assert solved["puzzle"] == 1
    undone = act(client, solved, "undo")
    assert undone == {**game, "revision": 2, "undone": 1}
    assert act(client, undone, "guesses", utterance="zo") == before
    act(client, undone, "undo", 400)
    redone = act(client, undone, "redo")
    verdict = {name: solved[name] for name in solved.keys() - game.keys()}
    assert {**redone, **verdict} == {**solved, "revision": 3}
    act(client, redone, "redo", 400)


@pytest.mark.parametrize(
    ("learner", "learns"), [("meta", True), ("prior", False), ("parser", False)]
)
def test_the_server_says_whether_a_turn_was_learned(client, learner, learns):
    game = new_game(client, learner=learner)
    target = [[*game["state"][0], 2], *game["state"][1:-1], []]
    game = act(client, game, "turns", utterance="add red first and remove last", target=target)
    assert (game["recalled"] is not None) == learns


def test_a_damaged_game_names_no_path_and_its_turns_can_be_downloaded(server, client):
    game = new_game(client)
    act(client, game, "turns", utterance="a", target=game["goal"])
    whole = client.get(download := f"api/games/{game['id']}/session.jsonl").text
    for content in ("{", "[]", '{"format_version": 1}', None):
        path = server.folder / "games" / f"{game['id']}.json"
        path.write_text(content) if content else path.unlink()
        answer = client.get(f"api/games/{game['id']}")
        assert (answer.status_code, "damaged" in answer.text, "/" in answer.text) == (400, 1, 0)
        assert client.get(download).text == whole != ""


@pytest.mark.parametrize(
    "body",
    [
        {"utterance": ""},
        {"utterance": ["a"]},
        {"utterance": "a" * 5000},
        {"utterance": "\ud800"},
        {"target": [[0]]},
        {"target": None},
        {"target": "\ud800"},
    ],
)
def test_a_bad_turn_is_refused_and_not_stored(client, body):
    game = new_game(client)
    assert act(client, game, "turns", 400, **{"utterance": "a", "target": game["goal"], **body})[
        "error"
    ]
    assert client.get(f"api/games/{game['id']}").json() == game


@pytest.mark.parametrize(
    ("request_options", "status"),
    [
        ({"json": {}, "headers": {"host": "other.example"}}, 403),
        ({"json": {}, "headers": {"host": "localhost.other.example"}}, 403),
        ({"json": {}, "headers": {"origin": "http://other.example"}}, 403),
        ({"json": {}, "headers": {"origin": "http://127.0.0.1:1"}}, 403),
        ({"json": {}, "headers": {"origin": "null"}}, 403),
        ({"content": "{}", "headers": {"content-type": "text/plain"}}, 415),
        ({"json": {"learner": "x" * 70_000}}, 413),
        ({"json": {"learner": "oracle"}}, 400),
        ({"json": []}, 400),
        ({"content": "[" * 60_000, "headers": {"content-type": "application/json"}}, 400),
    ],
)
def test_foreign_and_malformed_requests_make_no_game(server, client, request_options, status):
    before = GameStore(server.folder).count()
    assert client.post("api/games", **request_options).status_code == status
    assert GameStore(server.folder).count() == before


def test_unknown_games_are_not_found(client):
    for name in ("0" * 32, "..%2F.lock", "x"):
        assert client.get(f"api/games/{name}").status_code == 404


def test_a_busy_port_or_folder_is_refused(server, fastflex):
    assert "cannot listen" in fastflex(f"play --out other --port {server.port}", status=2)
    assert "in use" in fastflex(f"play --out {server.folder} --port 0", status=2)


def test_learners_in_memory_are_bounded_and_a_failed_write_is_not_acknowledged(
    tmp_path, monkeypatch
):
    host = Host(GameStore(tmp_path), "memory", 2, {})
    game, *_ = (host.create(None) for _ in range(4))
    assert len(host._learners) == 2

    def full_disk(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patched, pytest.raises(ff.FastflexError, match="no space"):
        patched.setattr("os.fsync", full_disk)
        host.confirm(game["id"], "a", game["goal"], 0)
    assert host.view(game["id"]) == game


def test_early_puzzles_take_one_move_and_later_ones_more():
    def one_move(level):
        puzzles = [levels.puzzle(seed, level * levels.PUZZLES_IN_A_LEVEL) for seed in range(20)]
        return sum(
            goal in dict(ff.make_learner("prior").rank(start, "x", 1000)) for start, goal in puzzles
        )

    assert one_move(0) == one_move(1) == 20
    assert one_move(4) < 15
