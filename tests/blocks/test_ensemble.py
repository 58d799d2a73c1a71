import dataclasses
import itertools
import threading

import jax
import numpy as np
import pytest

from fastflex_jax import bundled
from fastflex_jax.engine.learners import predict_then_learn
from fastflex_jax.engine.runner import Engine
from fastflex_jax.errors import InputError
from fastflex_jax.evaluation import adaptation
from fastflex_jax.learners.ensemble import encoding
from fastflex_jax.learners.ensemble.method import EnsembleMethod
from fastflex_jax.learners.ensemble.model import OWN_WORDS, SHAPES
from fastflex_jax.models import encoder_decoder
from fastflex_jax.online import padding, regimes, replay, selection
from fastflex_jax.online.regimes import Regime
from fastflex_jax.online.settings import Settings
from fastflex_jax.sessions.turns import Request, Session, Turn
from tests import helpers, reference

VALID = [
    *(("all", adapt) for adapt in regimes.ADAPTED_PARTS),
    ("decoder", "encoder"),
    ("decoder", "all"),
    ("none", "all"),
    ("encoder", "all"),
]
QUICK = Settings(copies=3, steps=4, optimizer="sgd", learning_rate=0.05, l2=0.1)
TURNS = [
    Turn(((1,), (2, 0)), "remove zog", ((1,), (2,))),
    Turn(((3,), (), (1, 1)), "add zog to blik", ((3,), (0,), (1, 1))),
]

# One for each further shape, and one past the last.
LARGER_TURNS = [
    Turn(
        ((1, 2),) * piles, " ".join(["zog", "a", "b"][n % 3] for n in range(words)), ((1,),) * piles
    )
    for words, piles in ((2, 4), (5, 2), (2, 8), (9, 2), (1, 9), (1, 11))
]


def make(model, regime, settings):
    return EnsembleMethod(model, regime, settings).learner()


def play(learner, turns):
    examples = [(turn.request, turn.target) for turn in turns]
    return [prediction.output for prediction in predict_then_learn(learner, examples)]


def draw_examples(settings, turn, sizes):
    """What the copies train on after a turn, by step and copy."""
    key = jax.random.fold_in(jax.random.fold_in(jax.random.key(settings.seed), 2**31 - 1), turn)
    key, shape = jax.random.fold_in(key, 0), (replay.BLOCK, settings.copies, 1)
    rows = replay.draw(key, len(sizes), sizes, shape, settings.steps)
    return np.asarray(rows)[: settings.steps, :, 0]


def embeddings(learner):
    return learner.program.codec.embeddings(learner)


def paused_in_a_lane(method, turns):
    """A learner with the copies that a wide batch had after its first chunk, of these turns."""
    (job,) = adaptation.jobs([method], [Session("", (*turns, turns[0]))], 2)
    (batch,) = Engine(2).plan([job])
    saved = []
    batch.entries[0].progress.pause = saved.append
    stop = threading.Event()
    stop.set()
    list(batch.deal(batch.entries, jax.devices()[:1])[0].run(stop))
    learner = method.learner()
    learner.restore(job.examples[:-1], *saved)
    return learner


def by_copy(learner, words, copy):
    """One copy's adapted weights, named as the reference names them."""
    weights = {name: value[copy] for name, value in learner.snapshot().items()}
    table = weights.pop(OWN_WORDS)
    return weights | {f"word:{word}": table[row] for row, word in enumerate(words)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("regime", "changes", "width", "turns"),
    [
        *((regime, {}, 1, TURNS) for regime in VALID[::2]),
        *(helpers.thorough(regime, {}, 1, TURNS) for regime in VALID[1::2]),
        (("all", "encoder"), {"optimizer": "adam", "learning_rate": 0.01}, 1, TURNS),
        (("all", "encoder"), {"select": "one_out"}, 1, TURNS),
        (("all", "all"), {}, 2, TURNS * 4),
        helpers.thorough(("all", "encoder"), {"steps": 12}, 1, [*TURNS, *LARGER_TURNS]),
        helpers.thorough(("all", "encoder"), {"steps": 12}, 2, [*TURNS, *LARGER_TURNS]),
    ],
)
def test_matches_a_plain_loop_over_copies(regime, changes, width, turns):
    model = helpers.random_model(lstm_layers=2)
    regime, settings = Regime(*regime), dataclasses.replace(QUICK, **changes)
    learner = make(model, regime, settings)
    untrained = make(model, regime, dataclasses.replace(settings, steps=0))
    known = {f"word:{w}": model.params["words"][r] for r, w in enumerate(model.vocabulary, 1)}
    expected = [{} for _ in range(settings.copies)]
    buffer, sizes = [], []
    for number, turn in enumerate(turns, start=1):
        if width == 1:
            learner.learn(turn.request, turn.target)
        untrained.learn(turn.request, turn.target)
        words = list(embeddings(untrained))
        cells, labels = (
            encoding.encode_state(turn.state),
            encoding.encode_target(turn.state, turn.target),
        )
        buffer.append((tuple(turn.utterance.split()), cells, labels))
        pool = number - (settings.select == "one_out")
        sizes.append(padding.first_fit(SHAPES[:-1], np.array(list(map(len, buffer[-1])))))
        draws = draw_examples(settings, number, jax.numpy.array(sizes[:pool])) if pool else []
        for copy in range(settings.copies):
            expected[copy] = by_copy(untrained, words, copy) | expected[copy]
            examples = [buffer[step[copy]] for step in draws]
            frozen = model.params | known
            expected[copy] = reference.train(
                model.module, expected[copy], frozen, examples, settings
            )

    if width > 1:
        learner = paused_in_a_lane(EnsembleMethod(model, regime, settings), turns)
    losses = []
    for copy, wanted in enumerate(expected):
        found, first = by_copy(learner, words, copy), by_copy(untrained, words, copy)
        for name in wanted:
            np.testing.assert_allclose(found[name], wanted[name], atol=3e-5, err_msg=name)
        assert np.abs(found["word:zog"] - first["word:zog"]).max() > 1e-3
        losses.append(
            [reference.loss(model.module, wanted, frozen, *example) for example in buffer]
        )
    scored = np.array(losses)[:, -1:] if settings.select == "one_out" else np.array(losses)
    chosen = by_copy(learner, words, scored.sum(axis=1).argmin())
    np.testing.assert_array_equal(embeddings(learner)["zog"], chosen["word:zog"])


@pytest.mark.parametrize(
    "pair", list(itertools.product(regimes.REUSED_PARTS, regimes.ADAPTED_PARTS))
)
def test_regimes_that_freeze_random_weights_are_refused(pair):
    if pair in VALID:
        assert bundled.tuned_settings(Regime(*pair)).copies == 7
    else:
        with pytest.raises(InputError, match=r"random (encoder|decoder).* frozen"):
            Regime(*pair)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("adapt", "moving"),
    [("new_words", ()), ("embeddings", ()), ("encoder", ("encoder/",))],
)
def test_frozen_weights_are_shared_and_stay_bit_identical(tiny_model, adapt, moving):
    before = {name: value.copy() for name, value in tiny_model.params.items()}
    learner = make(tiny_model, Regime("all", adapt), QUICK)
    for turn in TURNS:
        learner.learn(turn.request, turn.target)
    adapted = {name for name in before if name.startswith(moving)}
    assert set(learner.snapshot()) == adapted | {OWN_WORDS}
    assert ("remove" in embeddings(learner)) == (adapt != "new_words")
    shared = tiny_model.task("all", adapt).params_on_device
    for name, value in before.items():
        assert tiny_model.params[name].tobytes() == value.tobytes()
        assert np.asarray(shared[name]).tobytes() == value.tobytes()


def test_copies_draw_their_own_new_weights_and_examples(tiny_model):
    def after_one_turn(reuse):
        learner = make(tiny_model, Regime(reuse), dataclasses.replace(QUICK, steps=0))
        learner.learn(TURNS[0].request, TURNS[0].target)
        return learner.snapshot()

    def distinct(copies):
        return len(np.unique(copies.reshape(len(copies), -1), axis=0))

    kept, fresh = after_one_turn("all"), after_one_turn("decoder")
    pretrained = tiny_model.params["words"][tiny_model.vocabulary.index("remove") + 1]
    np.testing.assert_array_equal(kept[OWN_WORDS][:, 0], [pretrained] * 3)
    assert distinct(kept[OWN_WORDS][:, 1]) == distinct(fresh[OWN_WORDS][:, 0]) == 3
    assert distinct(kept["encoder/lstm_0/input_kernel"]) == 1
    assert distinct(fresh["encoder/lstm_0/input_kernel"]) == 3
    assert distinct(draw_examples(QUICK, 9, jax.numpy.zeros(9, int)).T) == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("select", "width"),
    [
        *(helpers.thorough(rule, 1) for rule in selection.RULES if rule != "one_out"),
        ("one_out", 1),
        ("greedy", 2),
    ],
)
def test_no_prediction_depends_on_its_target_or_on_later_turns(select, width, request):
    if width > 1:
        request.getfixturevalue("optimised")
    settings = Settings(copies=3, steps=20, learning_rate=0.1, select=select)
    method = EnsembleMethod(bundled.model(), Regime("all", "new_words"), settings)

    def predictions(turns):
        (outcome,) = adaptation.adapt(method, [Session("", tuple(turns))], Engine(width))
        return list(outcome.predictions)

    # The last turn is larger in every way, so a shape chosen with hindsight would show. A wide
    # batch does choose its padding from whole sessions.
    large = Turn(((1, 2, 3),) * 6, "a b c d e f g h i", ((1, 2),) * 6)
    turns = [*helpers.small_session(0, turns=8).turns, large if width == 1 else TURNS[0]]
    original = predictions(turns)
    changed_later = False
    for t, turn in enumerate(turns[:-1]):
        lie = turn._replace(target=tuple((*pile, 3) for pile in turn.state))
        altered = predictions([*turns[:t], lie, *turns[t + 1 : -1]])
        assert altered[: t + 1] == original[: t + 1]
        assert predictions(turns[: t + 1]) == original[: t + 1]
        changed_later |= altered != original[:-1]
    assert changed_later


@pytest.mark.slow
def test_asking_a_much_larger_question_changes_no_weight(tiny_model):
    asked, left_alone = (make(tiny_model, Regime(), QUICK) for _ in range(2))
    for turn in TURNS:
        asked.predict(Request(((1,),) * 20, " ".join(f"w{n}" for n in range(70))))
        asked.learn(turn.request, turn.target)
        left_alone.learn(turn.request, turn.target)
    np.testing.assert_equal(asked.snapshot(), left_alone.snapshot())


@pytest.mark.slow
def test_a_growing_buffer_and_vocabulary_rarely_compile(tiny_model, monkeypatch):
    traces = []
    logits = encoder_decoder.cell_logits
    monkeypatch.setattr(encoder_decoder, "cell_logits", lambda *a: traces.append(0) or logits(*a))
    learner = make(tiny_model, Regime(), dataclasses.replace(QUICK, copies=5))
    play(learner, [TURNS[0]._replace(utterance=f"a{n} b{n}") for n in range(60)])
    assert len(embeddings(learner)) == 118
    compiled = len(traces)
    assert compiled > 0
    # Past the second size of vocabulary, forty more turns and words compile nothing.
    play(learner, [TURNS[0]._replace(utterance=f"a{n} c{n}") for n in range(40)])
    assert len(traces) == compiled


def test_diverged_copies_predict_no_state(tiny_model):
    settings = dataclasses.replace(QUICK, learning_rate=1e6, l2=1e6)
    assert play(make(tiny_model, Regime(), settings), TURNS * 2)[-1] is None


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["seq2seq", "conv2conv", "bow2seq"])
def test_every_kind_of_encoder_and_decoder_learns(name):
    model = helpers.random_model(name, width=16)
    learner = make(model, Regime("none", "all"), Settings(copies=2, steps=150))
    learner.learn(TURNS[0].request, TURNS[0].target)
    assert learner.predict(TURNS[0].request).output == TURNS[0].target
