import re
import runpy
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

import fastflex_jax as ff
from tests import helpers

SESSION = helpers.small_session(0)
QUICK = {"copies": 2, "steps": 3}


def make(kind, tiny_model, **options):
    if kind == "ensemble":
        return ff.make_learner(kind, model=tiny_model, **QUICK, **options)
    return ff.make_learner(kind)


@pytest.mark.slow
def test_importing_defines_no_flags_and_starts_no_device():
    code = """
import sys, fastflex_jax
assert not {"jax", "absl"} & set(sys.modules)
from fastflex_jax import *
from absl import flags
from jax._src import xla_bridge
assert not xla_bridge.backends_are_initialized()
assert not [name for name in flags.FLAGS.flags_by_module_dict() if "fastflex" in name]
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("kind", ["prior", "ensemble", "parser"])
def test_a_word_that_was_heard_has_a_meaning(kind, tiny_model):
    (learner := make(kind, tiny_model)).learn([[2], [1]], "remove myred", [[], [1]])
    assert "myred" in learner.meanings()


def test_a_saved_learner_asks_for_its_own_rule_and_its_own_model(tiny_model, tmp_path):
    rule = ff.Rule("last copy", lambda losses: np.arange(len(losses)))
    make("ensemble", tiny_model, select=rule).save(tmp_path / "a")
    with pytest.raises(ff.InputError, match="pass the rule 'last copy'"):
        ff.load_learner(tmp_path / "a")
    assert ff.load_learner(tmp_path / "a", select=rule).turns == ()
    ff.make_learner().save(tmp_path / "b")
    (tmp_path / "b" / "learner.safetensors").replace(tmp_path / "a" / "learner.safetensors")
    with pytest.raises(ff.InputError, match="not the model that this learner had"):
        ff.load_learner(tmp_path / "a")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ff.make_learner("oracle"), "learner must be one of"),
        (lambda: ff.make_learner("prior", copies=3), "no option 'copies'"),
        (
            lambda: ff.make_learner("prior", model=ff.load_model("seq2conv")),
            "cannot use this model",
        ),
        (lambda: ff.make_learner().predict([[9]], "x"), "no colour"),
        (lambda: ff.make_learner().learn([[1]], " ", [[]]), "utterance is empty"),
        (lambda: ff.load_learner("no/such/folder"), "no such file"),
        (lambda: ff.run_sessions([ff.Session("s", ())]), "has no turns"),
        (lambda: ff.run_sessions([SESSION], "parser"), "make_learner gave, not 'parser'"),
        (lambda: ff.run_sessions(["my.csv"]), "must be a Session"),
        (lambda: ff.make_learner("prior", model="runs/prior"), "load_model gave"),
        (lambda: ff.read_sessions(), "at least one"),
        (lambda: ff.read_sessions(["my.csv"]), "each path"),
        (lambda: ff.Outcome(SESSION, ()).top_5_accuracy, "only a learner that ranks"),
        (lambda: ff.match_regexes([("a(", "a")]), "column"),
        (lambda: ff.match_regexes(("a*", "aa")), "pairs, not 'a"),
        (
            lambda: ff.Task({"w": np.ones(1)}, max, max, lambda path: False),
            "none of the weights: w",
        ),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ff.InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"cut short", "damaged weights"),
        (safetensors.numpy.save({}), "not a saved learner"),
        (safetensors.numpy.save({}, {"entry": '{"format_version": 1}'}), "not a saved learner"),
    ],
    ids=["cut", "no entry", "no learner"],
)
def test_a_damaged_learner_is_named(tmp_path, content, message):
    (tmp_path / "learner.safetensors").write_bytes(content)
    with pytest.raises(ff.InputError, match=message):
        ff.load_learner(tmp_path)


def test_numpy_numbers_and_states_are_taken_and_can_be_saved(tiny_model, tmp_path):
    options = {"seed": np.int64(3), "learning_rate": np.float32(0.5)}
    learner = make("ensemble", tiny_model, **options)
    learner.learn(np.array([[1], [2]]), "zap", [[1], []])
    learner.save(tmp_path)
    restored = ff.load_learner(tmp_path)
    assert restored.turns == (ff.Turn(((1,), (2,)), "zap", ((1,), ())),)
    assert restored.rank([[1]], "zap", np.int64(2)) == learner.rank([[1]], "zap", 2)


def test_a_rule_must_weigh_every_copy(tiny_model):
    learner = make("ensemble", tiny_model, select=ff.Rule("short", lambda _: np.ones(1)))
    with pytest.raises(ff.InputError, match="'short' must give one weight for each of the 2"):
        learner.predict([[1]], "zap")


def test_the_marks_of_a_regex_match_nothing_in_a_string():
    pairs = [("a*", "a*"), ("a|b", "a|b"), ("(a|b)", "(a"), ("a*", "aa")]
    assert ff.match_regexes(pairs) == ["False", "False", "False", "True"]


@pytest.mark.parametrize("sign", ["ε", "λ", "()"])
def test_the_automaton_reads_the_empty_string(sign):
    regexes = ["ε", "b(a|ε)", "(ε|a)(b|ε)", "aεb", "(ε|ab)*", "ε*a", "(a|ε)b*(cd|ε)", "ε|abcd"]
    strings = ["", "a", "b", "ab", "ba", "abab", "abcd", "bb", "cd"]
    pairs = [(regex, string) for regex in regexes for string in strings]
    right = [str(bool(re.fullmatch(regex.replace("ε", "()"), string))) for regex, string in pairs]
    assert (
        ff.match_regexes([(regex.replace("ε", sign), string) for regex, string in pairs]) == right
    )


class Regression:
    shapes = ({},)

    def logits(self, frozen, adapted, inputs):
        return frozen * adapted * inputs["x"]

    def loss(self, logits, example):
        return jnp.square(logits - example["y"]).sum()


def test_the_pure_functions_can_be_jitted_and_vmapped_again():
    examples = {"x": np.ones((1, 3, 1)), "y": np.ones((1, 3, 1))}  # One step, of three copies.

    def train(rate):
        return ff.train_copies(
            Regression(), "sgd", 2.0, jnp.zeros((3, 1)), examples, ff.Rates(rate, 0.0)
        )

    trained = jax.jit(jax.vmap(train))(np.array([0.1, 0.2]))
    np.testing.assert_allclose(trained[:, 0, 0], [0.4, 0.8], rtol=1e-6)
    one = {name: rows[0, :1] for name, rows in examples.items()}
    losses = jax.jit(jax.vmap(lambda copies: ff.score_copies(Regression(), 2.0, copies, one)))(
        trained
    )
    np.testing.assert_allclose(losses[:, 0, 0], [0.04, 0.36], rtol=1e-5)


@pytest.mark.slow
def test_the_example_task_is_learned_and_only_its_chosen_weights_adapt(capsys):
    path = helpers.ROOT / "examples" / "own_task.py"
    assert len(path.read_text().splitlines()) < 80
    example = runpy.run_path(str(path))
    without, adapted = map(int, re.findall(r"(\d+)%", capsys.readouterr().out))
    assert without < 50 and adapted > 80
    settings, (*examples, (inputs, _)) = (
        ff.Settings(7, 20, learning_rate=0.1),
        example["sessions"][0],
    )
    learner, restored = (example["task"].learner(settings) for _ in range(2))
    for earlier in examples:
        learner.learn(*earlier)
    assert list(learner.snapshot()) == ["params/mounting/kernel"]
    restored.restore(examples, learner.snapshot())
    np.testing.assert_array_equal(restored.probabilities(inputs), learner.probabilities(inputs))


@pytest.mark.thorough
def test_the_example_rule_is_used(capsys):
    runpy.run_path(str(helpers.ROOT / "examples" / "own_rule.py"))
    assert capsys.readouterr().out.strip() == "((0,), (), ())"
