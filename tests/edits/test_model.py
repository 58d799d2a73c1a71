"""The edits model as pure functions, and Algorithm 1 on it."""

import collections
import itertools
import math
import random

import jax
import numpy as np
import pytest

import fastflex_jax as ff
from fastflex_jax.learners.edits import curriculum, likelihood, word_classes
from tests.edits.speakers import first_guesses, switches, taught

pytestmark = pytest.mark.slow
FORM = {"day": None, "who": None}
TURNS = (*switches(4), ff.Turn(FORM, "see Al on Friday", {"day": "Friday", "who": "Al"}))


@pytest.fixture(scope="module")
def model():
    return ff.load_model("edits")


def test_one_causal_pass_gives_the_losses_of_playing_turn_by_turn_and_has_gradients(model):
    inputs, answers = model.encode(ff.Session("", TURNS))

    def mean_loss(params):
        return (losses := model.session_loss(params, inputs, answers)).mean(), losses

    gradients, losses = jax.jit(jax.grad(mean_loss, has_aux=True))(model.params)
    assert all(np.isfinite(each).all() and each.any() for each in gradients.values())
    trace = jax.jit(ff.rollout)(model.algorithm(), model.params, jax.random.key(0), inputs, answers)
    np.testing.assert_allclose(trace.loss, losses, atol=1e-3)


def test_the_total_is_the_sum_over_all_sets_of_edits_whose_words_do_not_overlap(model):
    rng = np.random.default_rng(0)
    turn = {
        "words": np.array([1, 5, 6, 7, 0]),
        "claims": np.array([[0, 0], [0, 1], [1, 3], [2, 3], [0, 0]]),
        "blanks": np.array([0, 0, 0, 0, 1]),
    }
    scores = likelihood.Scores(
        *(rng.normal(size=n).astype("f") for n in (5, likelihood.MOST_EDITS))
    )
    scores.counts[0] = 0
    spans = likelihood.spans_of(rng.normal(size=(5, 1, 3)).astype("f"), turn)
    choices = [(*turn["claims"][n], scores.edits[n]) for n in (1, 2, 3)]
    choices += [
        (a, b + 1, scores.edits[4] + spans.scores[0, a, b]) for a in (1, 2, 3) for b in range(a, 4)
    ]
    total = math.exp(scores.edits[0])
    for count in range(1, 5):
        for chosen in itertools.combinations(sorted(choices), count):
            if all(first[1] <= second[0] for first, second in itertools.pairwise(chosen)):
                total += math.exp(sum(each[2] for each in chosen) + scores.counts[count - 1])
    assert likelihood.log_total(scores, spans, turn) == pytest.approx(math.log(total), abs=1e-4)


@pytest.mark.parametrize("score", [5.0, 50.0, 500.0])
def test_a_lone_edit_has_all_the_probability_however_large_its_score(score):
    turn = {"words": np.arange(1, 5), "claims": np.array([[1, 3]]), "blanks": np.array([0])}
    spans = likelihood.spans_of(np.zeros((4, 1, 3), "f"), turn)

    def total(edits):
        scores = likelihood.Scores(edits, np.zeros(likelihood.MOST_EDITS, "f"))
        return likelihood.log_total(scores, spans, turn)

    found, gradient = jax.jit(jax.value_and_grad(total))(np.array([score], "f"))
    assert (found, gradient[0]) == pytest.approx((score, 1))


def test_gradient_steps_learn_what_a_model_with_no_rule_cannot(model):
    no_rule = model.with_params(
        {n: w * (not n.startswith("rule")) for n, w in model.params.items()}
    )
    options = {"model": no_rule, "without": ["conversation", "routines"]}
    turns = [ff.Turn([n, n + 9], "zorp", [n - 1, n + 9]) for n in range(20, 36)]
    assert not any(first_guesses(ff.make_learner(**options), turns)[-4:])
    assert all(first_guesses(ff.make_learner("ensemble", copies=2, **options), turns)[-4:])


def test_the_bundled_model_takes_text_too_and_is_under_a_megabyte(model):
    learner = taught([("a: 1", "a to 2", "a: 2")], model=model)
    assert learner.predict("a: 5", "a to 7") == "a: 7"
    assert sum(map(len, model.contents().values())) < 10**6


def test_a_simulated_session_follows_from_its_seed():
    for seed in "abcdefgh":
        assert curriculum.lesson(seed, 8, ()) == curriculum.lesson(seed, 8, ())


def test_a_made_up_field_takes_the_words_that_are_near_each_other():
    groups = [[f"{letter}{n}" for n in range(40)] for letter in "abc"]
    turns = [ff.Turn({}, f"the {word} please", {}) for group in groups for word in group]

    def embed(word):
        return np.array([word[0] == letter for letter in "abc"], "f")

    examples = word_classes.examples(random.Random(0), [ff.Session("", tuple(turns))], embed)
    letters = collections.defaultdict(set)
    for request, target in itertools.islice(examples, 200):
        for field, value in target.items():
            assert value is None or value in request.utterance
            letters[field].update((value or "")[:1])
    assert {len(each) for each in letters.values() if each} == {1}
