"""Learn each speaker's language online, predicting every turn before learning from it.

    fastflex adapt --sessions FILE_OR_FOLDER --out DIR
    fastflex adapt --dataset shrdlurn --split validation --out DIR
    fastflex adapt --task text --sessions PATH --out DIR
    fastflex adapt --task json --sessions PATH --out DIR
    fastflex adapt --model DIR --sessions PATH --out DIR
    fastflex adapt --sessions PATH --learner my_learner.py:Name --out DIR
    fastflex adapt --sessions PATH --predictions FILE --out DIR

The model decides the task and, without --learner, the learner.
Settings left out take the values tuned for the regime that --reuse and --adapt name.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from fastflex_jax.cli import learner_flags, progress, shell
from fastflex_jax.cli.learner_flags import Choice
from fastflex_jax.errors import InputError
from fastflex_jax.evaluation import adaptation, outside, report, run_folders
from fastflex_jax.evaluation.methods import Method
from fastflex_jax.evaluation.outcomes import Outcome
from fastflex_jax.learners.baselines.methods import baselines
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import Session
from fastflex_jax.storage import paths, records, runs


def define_flags(values: flags.FlagValues) -> None:
    learner_flags.define(values, lists=False)
    help_text = (
        "Score another system's outputs: a state a line, or records with a `predicted` field."
    )
    flags.DEFINE_string("predictions", None, help_text, flag_values=values)


def main(call: shell.Call) -> None:
    values = call.flags
    shell.out_folder(call)
    shell.start_devices(values, online=True)
    given = {name: values[name].value for name in learner_flags.OPTIONS if values[name].present}
    choose = learner_flags.Chooser(values, values.dataset)
    if values.predictions:
        if unused := sorted(given.keys() - {"seed"}):
            raise InputError(f"give --predictions or --{unused[0]}, not both")
        _score(call, choose.domain({}), paths.locate(values.predictions))
        return
    choice = choose({"seed": values.seed, **given})
    if choice.unused:
        name = choice.method.describe()["learner"]
        shell.warn(f"--learner {name} does not use --{', --'.join(choice.unused)}")
    sessions, read = learner_flags.read_sessions(values, values.dataset, choice.method.domain)
    adaptation.warn([choice.method], sessions)
    run_sessions(call, "adapt", choice, sessions, read, None, **learner_flags.selection_of(values))


def run_sessions(
    call: shell.Call,
    command: str,
    choice: Choice,
    sessions: Sequence[Session],
    inputs: Sequence[Path] = (),
    beside: Mapping[str, Method] | None = None,
    **selection: Any,
) -> None:
    """Runs or resumes, writes the three outputs, and prints the result.

    Args:
      beside: further learners by name, which play the same sessions and get a summary each.
    """
    config = {
        **choice.method.describe(),
        "seed": call.flags.seed,
        **run_folders.describe_sessions(sessions, progress.tile_width(call.flags), **selection),
    }
    with shell.open_run(call, command, config, inputs=[*inputs, *choice.files]) as run:
        if run.results is None:
            methods = [choice.method, *(beside or {}).values()]
            turns = len(methods) * sum(len(session.turns) for session in sessions)
            with progress.engine(call, turns) as engine:
                (played, *others), batches = run_folders.play(run, methods, sessions, engine)
            named = dict(zip(beside or {}, others, strict=True))
            run_folders.finish_adaptation(
                run,
                choice.method.domain,
                played,
                choice.model_name,
                batches,
                baselines(choice.method.domain),
                named,
            )
    _print_result(run.results or {}, run.folder)


def _score(call: shell.Call, domain: Domain, path: Path) -> None:
    values = call.flags
    if not (values.sessions or values.dataset):  # The rows may hold their turns too.
        values["sessions"].parse([str(path)])
    sessions, read = learner_flags.read_sessions(values, values.dataset, domain)
    played = list(map(Outcome.of, sessions, outside.read_predictions(domain, path, sessions)))
    config = {
        "learner": "another system",
        **domain.record,
        "predictions": records.digest([outcome.predictions for outcome in played]),
        "seed": values.seed,
        **learner_flags.selection_of(values),
        "sessions": run_folders.fingerprints(sessions),
    }
    with shell.open_run(call, "adapt", config, inputs=[*read, path]) as run:
        results = run.results or run_folders.finish_adaptation(
            run, domain, played, None, {}, baselines(domain)
        )
    _print_result(results, run.folder)


def _print_result(results: Mapping[str, Any], folder: Path) -> None:
    if invalid := results.get("invalid_outputs"):
        shell.say(f"Predictions that were no valid state, and count as wrong: {invalid:,}.")
    top_5, sessions = results.get("top_5_accuracy"), len(results["sessions"])
    shell.say(
        f"Online accuracy {results['online_accuracy']:.1%} over {results['turns']:,} turns in "
        f"{sessions} session{'s' * (sessions > 1)}; "
        f"{results['second_half_accuracy']:.1%} in the second half"
        f"{'' if top_5 is None else f'; {top_5:.1%} in the first five guesses'}."
    )
    if (error := results.get("calibration_error")) is not None:
        shell.say(f"Its confidence has a calibration error of {error:.3f}.")
    if share := results.get("inexpressible_share"):
        shell.say(report.listed_text(share))
    if "by_position" in results:
        shell.say(report.position_table(results).text())
    if beside := results.get("beside"):
        shell.say(report.beside_table(results["config"]["learner"], results, beside).text())
    shell.say(f"Report: {folder / runs.REPORT}")
