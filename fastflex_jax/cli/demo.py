"""Watch the ensemble and the meta-learner learn a speaker whose words are all new. No download.

fastflex demo --out DIR
"""

import dataclasses

from absl import flags

from fastflex_jax import bundled
from fastflex_jax.cli import adapt, progress, shell
from fastflex_jax.cli.learner_flags import Choice
from fastflex_jax.sessions.in_context import MetaMethod
from fastflex_jax.sessions.regimes import Regime
from fastflex_jax.tasks.blocks import corruption, grammar
from fastflex_jax.tasks.blocks.methods import EnsembleMethod


def define_flags(values: flags.FlagValues) -> None:
    shell.define_output_flags(values)
    flags.DEFINE_integer("seed", 0, "Seeds the speaker and the learner.", flag_values=values)
    progress.define_tile_flag(values)


def main(call: shell.Call) -> None:
    shell.out_folder(call)
    shell.start_devices(call.flags, online=True)
    regime = Regime("all", "new_words")
    settings = dataclasses.replace(bundled.tuned_settings(regime), seed=call.flags.seed)
    speaker = corruption.corrupted_speaker(grammar.WORDS, seed=settings.seed, name="demo")
    examples = " and ".join(f'"{turn.utterance}"' for turn in speaker.turns[:2])
    shell.say(f"This speaker says things like {examples}. No learner knows the words.")
    meanings = corruption.invent_words(grammar.WORDS, settings.seed)
    shell.say(f"They mean: {', '.join(f'{new} = {word}' for word, new in meanings.items())}.")
    ensemble = Choice(EnsembleMethod(bundled.model(), regime, settings), "seq2conv", [], [])
    beside = {"the meta-learner": MetaMethod(bundled.meta_model())}
    adapt.run_sessions(call, "demo", ensemble, [speaker], beside=beside)
