"""Trains the automaton that ships in the package, on generated data, and finds where it breaks.

    python launch/bundle_automaton.py --out runs/bundle_automaton
    cp runs/bundle_automaton/model/* fastflex_jax/bundled/automaton/

About 8 minutes on two cores. Expect perf@90 above 90 on fresh regexes of 7 to 10 operators.
"""

import dataclasses
import random
from collections.abc import Collection, Iterator, Sequence

import cells

from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.evaluation import plots
from fastflex_jax.evaluation.page import Section, Table, percent
from fastflex_jax.evaluation.statistics import Estimate
from fastflex_jax.regset import classifiers, enumeration, metrics, regex_report, strings, syntax
from fastflex_jax.regset.automaton_recipe import Recipe
from fastflex_jax.regset.examples import Example
from fastflex_jax.regset.languages import Language
from fastflex_jax.system import hosts
from fastflex_jax.training.loop import Schedule

ALPHABETS = ("ab", "ab", "ab", "abc", "abcd")
PAIRS = 10


@dataclasses.dataclass(frozen=True)
class Size:
    """Counts are of regexes. The sweep has `swept` for each of its operator counts and lengths."""

    recipe: Recipe
    train: int
    held_out: int
    swept: int
    operators: tuple[int, ...] = (5, 10, 15, 20, 25, 30)
    lengths: tuple[int, ...] = (15, 50, 200)


def language_of(example: Example) -> Language:
    return Language.of(syntax.parse(example.regex))


def fresh(
    rng: random.Random, operators: range, sampler: strings.Sampler, taken: Collection[Language]
) -> list[Example]:
    """The rows of one random regex, which need not be the shortest for its language."""
    levels = [list(level.values()) for level in enumeration.shortest_regexes(sampler.alphabet, 1)]
    size = rng.choice(operators)
    while True:
        regex = enumeration.either_way_round(rng, enumeration.random_regex(rng, size, levels))
        language = Language.of(regex)
        if language not in taken and len(pairs := sampler.pairs(rng, language, PAIRS)) > min(
            size, 4
        ):
            return [Example(regex.text, s, s == pair[0]) for pair in pairs for s in pair]


def with_spare_brackets(rng: random.Random, regex: syntax.Regex) -> str:
    texts = []
    for part in regex.parts:
        text = with_spare_brackets(rng, part)
        binds_loosely = part.kind < regex.kind + (regex.kind == syntax.Kind.STAR)
        texts.append(f"({text})" if binds_loosely or rng.random() < 0.3 else text)
    joined = ("|" if regex.kind == syntax.Kind.UNION else "").join(texts) or regex.text
    return joined + "*" * (regex.kind == syntax.Kind.STAR)


def training_rows(rng: random.Random, count: int) -> Iterator[Example]:
    """Up to 12 operators, four letters and strings of 31, written in more than one way."""
    for _ in range(count):
        lengths = range(rng.choice([8, 16, 16, 32]))
        sampler = strings.Sampler(
            rng.choice(ALPHABETS), lengths, rng.random() < 0.7, lambda *_: True
        )
        rows = fresh(rng, range(13), sampler, ())
        text = rows[0].regex
        if rng.random() < 0.2 and len(spare := with_spare_brackets(rng, syntax.parse(text))) < 36:
            text = spare if rng.random() < 0.8 else f"({spare})"
        yield from (row._replace(regex=text) for row in rows)


def measure(context: Context, size: Size) -> Figures:
    train = list(training_rows(random.Random("train"), size.train))
    dev = list(training_rows(random.Random("dev"), size.held_out))
    model, best, _ = cells.train_one(context, size.recipe, train, dev)
    if hosts.is_first():
        model.write(context.folder / "model")
    rng = random.Random("test")
    taken = set(map(language_of, {row.regex: row for row in train + dev}.values()))

    def score(count: int, operators: range, lengths: range) -> Figures:
        sampler = strings.Sampler("ab", lengths, True, lambda *_: True)
        rows = [row for _ in range(count) for row in fresh(rng, operators, sampler, taken)]
        return metrics.summarise(rows, metrics.are_right(rows, classifiers.predict(model, rows)))

    sweep = {
        longest: [
            score(size.swept, range(n, n + 1), range(longest // 2, longest + 1))["perf_at_90"].mean
            for n in size.operators
        ]
        for longest in size.lengths
    }
    return cells.rounded(
        {
            "automaton": model.fingerprint(),
            "training_regexes": size.train,
            "best_step": best.step,
            "fresh": score(size.held_out, range(7, 11), range(1, 51)),
            "swept": size.swept,
            "operators": size.operators,
            "sweep": sweep,
        }
    )


def present(figures: Figures) -> list[Section]:
    scores, operators = figures["fresh"], figures["operators"]
    method = (
        f"It was trained on {figures['training_regexes']:,} random regexes of up to 12 operators, "
        f"with strings of up to 31 letters. It is scored on {scores['regexes']} of 7 to 10 "
        "operators whose languages it never saw, with strings of 1 to 50 letters. Each string that "
        f"does not match is one edit from one that does. {regex_report.METHOD}"
    )
    row: Sequence[str] = [Estimate(*scores[name]).text() for name in metrics.METRICS]
    series = {f"{int(n) // 2} to {n} letters": (operators, v) for n, v in figures["sweep"].items()}
    table = Table(
        ["perf@90 by operators", *map(str, operators)],
        [[name, *map(percent, values)] for name, (_, values) in series.items()],
    )
    return [
        Section("Fresh regexes", [method, Table(list(metrics.METRICS.values()), [row])]),
        Section(
            "Where it breaks",
            [
                f"The same test, with {figures['swept']} regexes for each point.",
                plots.curves("as regexes grow", series, "operators", "perf@90 (%)"),
                table,
            ],
        ),
    ]


EXPERIMENT = Experiment(
    "launch/bundle_automaton.py",
    "The bundled automaton",
    __doc__,
    {
        "two_cores": Size(Recipe(48, Schedule(8000, 1000), starts=1), 12_000, 400, 40),
        "paper": Size(Recipe(64, Schedule(100_000, 5000)), 200_000, 2000, 400),
        "tiny": Size(Recipe(4, Schedule(1, 1), batch_size=1, starts=1), 3, 2, 1, (3,), (15,)),
    },
    measure,
    present,
    outputs=("model/config.json", "model/model.safetensors"),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
