import dataclasses
import random
import subprocess
import sys

import numpy as np
import pytest

import fastflex_jax as ff
from fastflex_jax.errors import DataWarning, InputError
from fastflex_jax.regset import (
    attributes,
    automaton_plots,
    automaton_recipe,
    classifiers,
    metrics,
    renaming,
)
from fastflex_jax.regset.examples import Example
from fastflex_jax.regset.generation import Generation, generate
from fastflex_jax.regset.models import automaton as network
from fastflex_jax.training import loop
from fastflex_jax.training.loop import Schedule
from tests.regset.test_languages import strings


@pytest.fixture(scope="module")
def model():
    return ff.load_model("automaton")


@pytest.fixture(scope="module")
def small_set():
    return generate(Generation(("explore",), max_operators=3, max_length=6, regexes=(150, 30, 30)))[
        "explore"
    ]


def accuracy(model, rows):
    return np.mean(metrics.are_right(rows, classifiers.predict(model, rows)))


@pytest.mark.slow
def test_the_network_needs_no_parser_matcher_or_automata_library():
    code = (
        "import sys; from fastflex_jax.regset import automaton_recipe; "
        "print([m for m in sys.modules if m.split('.')[0] == 'automata' or "
        "m.endswith(('regset.syntax', 'regset.languages', 'regset.attributes'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.slow
def test_it_learns_from_labels_alone_and_is_stored_whole(small_set, tmp_path):
    train, dev, test = ([r for r in rows if len(r.regex) <= 8] for rows in small_set.values())
    recipe = automaton_recipe.Recipe(16, Schedule(500, 500), starts=1)
    trained = classifiers.Trainer(recipe, train, dev).run(tmp_path / "progress").model
    assert accuracy(trained, test) > 0.85
    trained.save(tmp_path / "model")
    loaded = classifiers.load(tmp_path / "model")
    assert loaded.fingerprint() == trained.fingerprint()
    flipped = [row._replace(answer=not row.answer) for row in test]
    assert classifiers.predict(loaded, flipped) == classifiers.predict(trained, test)


def test_the_start_that_does_best_on_dev_is_kept(monkeypatch, tmp_path):
    accuracies, folders, kept, steps = {3: 0.7, 4: 0.9, 5: 0.8}, set(), [], []

    def train(task, optimizer, schedule, folder, hooks, params):
        folders.add(folder)
        hooks.on_progress({"step": schedule.steps})
        if hooks.on_best:
            hooks.on_best({"seed": schedule.seed})
        best = loop.Validation(schedule.steps, accuracies[schedule.seed], 0.0)
        return loop.Trained({"seed": schedule.seed}, best, [best])

    monkeypatch.setattr(loop, "train", train)
    rows = [Example("a*", "aa", True)]
    training = classifiers.Trainer(
        automaton_recipe.Recipe(schedule=Schedule(10, 10, seed=1)), rows, rows
    )
    hooks = loop.Hooks(on_progress=lambda metrics: steps.append(metrics["step"]))
    fitted = training.run(tmp_path, hooks, lambda model: kept.append(model.params["seed"]))
    assert fitted.model.params["seed"] == kept[-1] == 4
    assert 5 not in kept
    assert len(folders) == 3
    assert steps == [10, 20, training.steps]


def test_the_bundled_model_follows_regexes_in_other_letters_and_brackets(model):
    texts = ["(a|bab)*b", "((a)|(bb))*", "a(b(aa)*)*", "(a*b)*|bba", "(ab*a|b)*(a|ba)"]
    rows = [
        Example(text, string, attributes.of_regex(text).language.accepts(string))
        for text in texts
        for string in strings(range(6))
    ]
    assert accuracy(model, rows) > 0.98
    renamed = str.maketrans("ab", "x7")
    assert (
        accuracy(
            model, [Example(r.translate(renamed), s.translate(renamed), a) for r, s, a in rows]
        )
        > 0.98
    )


@pytest.mark.slow
def test_long_runs_of_epsilon_transitions_are_followed_and_unmeasured_sizes_warn():
    pairs = [("a*b*" * n + "c", string) for n in (9, 49) for string in ("c", "abc", "ab")]
    with pytest.warns(DataWarning, match="unreliable on the 6 rows"):
        assert ff.match_regexes(pairs) == ["True", "True", "False"] * 2


@pytest.mark.slow
def test_padding_changes_no_score(model):
    regex, string = automaton_recipe.tokens_of(model, "(a|bb)*b", "abbb")

    def score(extra):
        weights = model.module.apply({"params": model.params}, np.pad(regex, (0, extra)))
        return network.log_odds(weights, np.pad(string, (0, extra))[:, None])

    np.testing.assert_allclose(score(0), score(6), atol=1e-4)


@pytest.mark.parametrize(
    ("row", "message"), [(("abcde", "a"), "distinct letters"), (("a*", "a" * 1025), "too long")]
)
def test_what_it_cannot_read_whole_is_refused(model, row, message):
    with pytest.raises(InputError, match=f"row 1.*{message}"):
        classifiers.predict(model, [Example(*row, True)])


def test_the_drawn_automaton_is_the_one_that_the_model_built(model):
    graph = automaton_plots.built(model, "ab*")
    assert [move[:3] for move in graph.moves] == [(0, 1, "a"), (1, 2, "b"), (2, 2, "b")]
    assert [weight > 0.01 for weight in graph.accepting] == [False, True, True]
    closed = {"kernel": 0 * model.params["moves"]["kernel"], "bias": np.float32([-30, -30])}
    shut = dataclasses.replace(model, params={**model.params, "moves": closed})
    assert not any(automaton_plots.built(shut, "ab*").accepting)
    assert "minimal DFA" in automaton_plots.beside_its_dfa("", "ab*", graph).svg


@pytest.mark.thorough
@pytest.mark.usefixtures("optimised")
def test_copies_recover_renamed_symbols_through_the_shared_engine(model, small_set):
    rng, task, right = random.Random(0), renaming.task(model), []
    short = [row for row in small_set["train"] if len(row.regex) <= 12]
    for _ in range(4):
        examples = renaming.session(model, rng.sample(short, 160), rng)
        learner = task.learner(ff.Settings(7, 15, learning_rate=0.1))
        for example in examples[:40]:
            learner.learn(*example)
        right += [learner.predict(inputs) == answer["answer"] for inputs, answer in examples[40:]]
    assert np.mean(right) > 0.6  # Chance is 0.5, give or take 0.02.
