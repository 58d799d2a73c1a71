"""Watch a new domain being learned, and then a speaker of the blocks world. No download.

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

# The general model has seen neither this domain nor its language.
_HOME = (
    ("hall off | den off | loft off", "flur an", "hall on | den off | loft off"),
    ("hall on | den off | loft off", "büro an", "hall on | den on | loft off"),
    ("hall on | den on | loft off", "flur aus", "hall off | den on | loft off"),
    ("hall off | den on | loft off", "kino", "hall off | den off | loft on"),
    ("hall off | den off | loft on", "flur an", "hall on | den off | loft on"),
    ("hall on | den on | loft on", "büro aus", "hall on | den off | loft on"),
    ("hall on | den on | loft off", "kino", "hall off | den off | loft on"),
    ("hall off | den on | loft on", "dach aus", "hall off | den on | loft off"),
    ("hall on | den off | loft off", "dach an", "hall on | den off | loft on"),
    ("hall on | den off | loft off", "kino", "hall off | den off | loft on"),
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
    shell.say("The general model meets a smart home. It guesses each result, and is then shown it.")
    learner = make_learner(task="text")
    for state, utterance, target in _HOME:
        guess, confidence = learner.rank(state, utterance)[0]
        verdict = "right" if guess == target else "wrong"
        shell.say(f"  {state:<30} {utterance:<9} {guess!s:<30} {confidence:>4.0%} sure, {verdict}")
        learner.learn(state, utterance, target)
