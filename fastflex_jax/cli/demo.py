"""Watch a dict being learned, and then a speaker of the blocks world. No download.

fastflex demo --out DIR
"""

import dataclasses

from absl import flags

from fastflex_jax import bundled
from fastflex_jax.api.learners import make_learner
from fastflex_jax.cli import adapt, progress, shell
from fastflex_jax.cli.learner_flags import Choice
from fastflex_jax.domains.blocks import corruption, grammar
from fastflex_jax.learners.ensemble.method import EnsembleMethod
from fastflex_jax.learners.in_context.method import MetaMethod
from fastflex_jax.online.regimes import Regime

# Each instruction, and the cart after it. The learner has seen neither the domain nor any word.
_CART = (
    ("2 more eggs", {"milk": 1, "eggs": 8}),
    ("1 more milk", {"milk": 2, "eggs": 8}),
    ("3 fewer eggs", {"milk": 2, "eggs": 5}),
    ("1 fewer milk", {"milk": 1, "eggs": 5}),
    ("buy 4 pears", {"milk": 1, "eggs": 5, "pears": 4}),
    ("buy 2 limes", {"milk": 1, "eggs": 5, "pears": 4, "limes": 2}),
    ("3 more pears", {"milk": 1, "eggs": 5, "pears": 7, "limes": 2}),
    ("no milk", {"eggs": 5, "pears": 7, "limes": 2}),
    ("no limes", {"eggs": 5, "pears": 7}),
    ("2 fewer pears", {"eggs": 5, "pears": 5}),
)


def define_flags(values: flags.FlagValues) -> None:
    shell.define_output_flags(values)
    flags.DEFINE_integer("seed", 0, "Seeds the speaker and the learner.", flag_values=values)
    progress.define_tile_flag(values)


def main(call: shell.Call) -> None:
    shell.out_folder(call)
    shell.start_devices(call.flags, online=True)
    regime = Regime("all", "new_words")
    settings = dataclasses.replace(bundled.tuned_settings(regime), seed=call.flags.seed)
    _show_a_new_domain()
    speaker = corruption.corrupted_speaker(grammar.WORDS, seed=settings.seed, name="demo")
    examples = " and ".join(f'"{turn.utterance}"' for turn in speaker.turns[:2])
    shell.say(f"\nIn the blocks world, a speaker says {examples}. No learner knows the words.")
    meanings = corruption.invent_words(grammar.WORDS, settings.seed)
    shell.say(f"They mean: {', '.join(f'{new} = {word}' for word, new in meanings.items())}.")
    ensemble = Choice(EnsembleMethod(bundled.model(), regime, settings), "seq2conv", [], [])
    beside = {"the meta-learner": MetaMethod(bundled.meta_model())}
    adapt.run_sessions(call, "demo", ensemble, [speaker], beside=beside)


def _show_a_new_domain() -> None:
    learner, cart = make_learner(task="json"), {"milk": 1, "eggs": 6}
    shell.say(
        f"The edits learner meets the cart {cart}. It guesses each result, and is then shown it."
    )
    for utterance, target in _CART:
        why = learner.explain(cart, utterance)
        verdict = "right" if why.state == target else "wrong"
        shell.say(f"  {utterance:<14} {why.edit:<30} {why.confidence:>4.0%} sure, {verdict}")
        learner.learn(cart, utterance, cart := target)
