"""A program's own JSON Schema."""

import datetime as dt
import enum
import json
import random
import socket

import jsonschema
import pydantic
import pytest

import fastflex_jax as ff
from tests import helpers


class Stage(enum.StrEnum):
    WAITING = "waiting"
    SHIPPED = "shipped"


class Parcel(pydantic.BaseModel, extra="forbid"):
    name: str
    stage: Stage = Stage.WAITING
    weight: int = pydantic.Field(1, ge=1, le=30)


class Depot(pydantic.BaseModel, extra="forbid"):
    parcels: list[Parcel] = pydantic.Field([], max_length=3)
    mode: Stage = Stage.WAITING
    t_max: int | None = pydantic.Field(None, ge=0, le=40, title="Temperature")
    closed: dt.date | None = None
    is_open: bool = True


SCHEMA = Depot.model_json_schema()
DEPOT = Depot(parcels=[Parcel(name="vase")]).model_dump(mode="json")


def guesses(state, utterance, limit=5):
    return [
        each.state
        for each in ff.make_learner(task="json", schema=SCHEMA).rank(state, utterance, limit)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_no_answer_breaks_the_schema(seed):
    rng, state = random.Random(seed), DEPOT
    vocabulary = "add remove set vase lamp weight stage shipped mode closed 0 7 99 2.5 -3 to Friday"
    check = jsonschema.Draft202012Validator(
        SCHEMA, format_checker=jsonschema.FormatChecker(["date"])
    )
    learner, free, broken = (
        ff.make_learner(task="json", schema=SCHEMA),
        ff.make_learner(task="json"),
        0,
    )
    for _ in range(25):
        said = " ".join(rng.sample(vocabulary.split(), rng.randint(1, 4)))
        answers = [guess.state for guess in learner.rank(state, said, 30)]
        assert all(map(check.is_valid, [*answers, learner.explain(state, said).state]))
        broken += sum(not check.is_valid(guess.state) for guess in free.rank(state, said, 30))
        learner.learn(state, said, state := rng.choice(answers))
    assert broken > 25


@pytest.mark.parametrize(
    ("said", "change"),
    [
        ("set mode to shipped", {"mode": "shipped"}),
        ("set the temperature to 12", {"t_max": 12}),
        ("set closed to 3 May 2031", {"closed": "2031-05-03"}),
    ],
)
def test_enums_types_and_titles_serve_before_any_lesson(said, change):
    assert guesses(DEPOT, said, 1) == [DEPOT | change]


def test_bounds_optional_keys_and_the_defaults_of_a_new_record_are_candidates():
    assert {**DEPOT, "t_max": 40} in guesses(DEPOT, "temperature to the maximum", 50)
    assert {"mode": "shipped"} in guesses({}, "set mode to shipped")
    assert {"parcels": [{"name": "lamp", "stage": "waiting", "weight": 1}]} in guesses(
        {"parcels": []}, "add lamp"
    )


def test_it_is_stored_with_the_learner_and_a_state_that_breaks_it_changes_nothing(tmp_path):
    ff.make_learner(task="json", schema=SCHEMA).save(tmp_path)
    learner = ff.load_learner(tmp_path)
    with pytest.raises(ff.InputError, match=r"target breaks the schema at \$.t_max"):
        learner.learn(DEPOT, "hot", {**DEPOT, "t_max": 41})
    with pytest.raises(ff.InputError, match=r"state breaks the schema at \$.closed"):
        learner.predict({"closed": "soon"}, "hot")
    assert learner.turns == ()


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ([], "must be a JSON object"),
        ({"type": "thing"}, r"not valid at \$.type"),
        ({"pattern": "("}, "not valid"),
        ({"const": {1}}, "not JSON"),
        ({"items": {"$ref": "#/$defs/gone"}}, "leads to no schema"),
        ({"properties": {"enum": {"$ref": "http://127.0.0.1:9/a.json"}}}, "is remote"),
        ({"$ref": "#"}, "without end"),
    ],
    ids=range(7),
)
def test_a_bad_schema_is_named_and_nothing_is_fetched(schema, message, monkeypatch):
    monkeypatch.setattr(socket, "socket", lambda *_: pytest.fail("it opened a socket"))
    with pytest.raises(ff.InputError, match=message):
        ff.make_learner(task="json", schema=schema).predict({}, "go")


def test_text_takes_no_schema():
    with pytest.raises(ff.InputError, match="only for the json task"):
        ff.make_learner(task="text", schema={})


@pytest.mark.slow
def test_the_commands_take_it_from_a_file(fastflex, tmp_path):
    (tmp_path / "depot.json").write_text(json.dumps(SCHEMA))
    turns = [
        ff.Turn(DEPOT, f"set the temperature to {n}", {**DEPOT, "t_max": n}) for n in range(24)
    ]
    helpers.write_session(tmp_path / "rows", ff.Session("s", tuple(turns)))
    fastflex("adapt --task json --sessions rows --schema depot.json --out run")
    assert helpers.read_json(tmp_path / "run/results.json")["online_accuracy"] == 1
    fastflex("pretrain --task json --data rows --schema depot.json --steps 2 --out model")
    with pytest.raises(ff.InputError, match="breaks the schema"):
        ff.make_learner(model=ff.load_model(tmp_path / "model")).predict({"t_max": -1}, "go")
