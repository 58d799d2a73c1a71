"""What makes a row hard for a model: a generated test set, and a fit of its errors."""

import random
from collections.abc import Sequence, Set

import numpy as np
from scipy import optimize, special

from fastflex_jax.cli.experiments import Figures
from fastflex_jax.evaluation.page import Table
from fastflex_jax.regset import attributes, enumeration, generated_rows, strings
from fastflex_jax.regset.examples import Example
from fastflex_jax.regset.generated_rows import ALPHABET
from fastflex_jax.regset.languages import SIZE_LENGTHS, Language

# Each factor, in the order of `factors`, and what the slides find.
FACTORS = {
    "the language is not star-free": "harder",
    "each doubling of the language's size": "harder",
    "each operator": "somewhat harder",
    "each sub-expression unseen in fine-tuning": "no effect",
    "each execution state": "harder",
    "each letter of the string": "",
    "the string matches": "",
    "it does not match, but one edit would make it": "",
    "it matches, and each further tenth of its edits would not": "",
}
_PAIRS = 20
# Keeps the fit finite where a factor does not vary, or a model makes no errors.
_RIDGE = 1e-3


def generated_set(max_operators: int, excluded: Set[Language]) -> list[Example]:
    """Up to 40 balanced strings for each language that pre-training reserves."""
    rng = random.Random(0)
    sampler = strings.Sampler(ALPHABET, SIZE_LENGTHS, False, lambda *_: True)
    return [
        Example(text, string, answer)
        for language, regex in generated_rows.languages(max_operators, reserved=True).items()
        if language not in excluded
        for text in [enumeration.either_way_round(rng, regex).text]
        for pair in sampler.pairs(rng, language, _PAIRS)
        for string, answer in zip(pair, (True, False), strict=True)
    ]


def edge(row: Example) -> float:
    """The share of the strings one edit away that have the other label."""
    language, string = attributes.language_of(row.regex), row.string
    nearby = {
        string[:at] + letter + string[at + removed :]
        for at in range(len(string) + 1)
        for letter in ("", *ALPHABET)
        for removed in (0, 1)
    } - {string}
    return sum(language.accepts(other) != row.answer for other in nearby) / len(nearby)


def factors(row: Example, seen: Set[str]) -> list[float]:
    found, share = attributes.describe(row, seen), edge(row)
    return [
        not found["star_free"],
        np.log2(max(found["language_size"], 1)),
        *(found[name] for name in ("operators", "unseen_sub_expressions", "execution_states")),
        len(row.string),
        row.answer,
        not row.answer and share > 0,
        10 * (share - 1) * row.answer,
    ]


def odds_ratios(values: np.ndarray, wrong: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """A logistic regression: for each column, its odds ratio and that ratio's 95% interval.

    The rows of a regex fail together, so the covariance is the sandwich estimate over `groups`.
    """
    x = np.column_stack([values - values.mean(0), np.ones(len(values))])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores = x @ weights
        value = (np.logaddexp(0, scores) - wrong * scores).sum() + _RIDGE * weights @ weights / 2
        return value, (special.expit(scores) - wrong) @ x + _RIDGE * weights

    def curvature(weights: np.ndarray) -> np.ndarray:
        chances = special.expit(x @ weights)
        return (x.T * chances * (1 - chances)) @ x + _RIDGE * np.eye(len(weights))

    start = np.zeros(x.shape[1])
    weights = optimize.minimize(loss, start, jac=True, hess=curvature, method="trust-exact").x
    gradients = np.zeros((groups.max() + 1, len(weights)))
    np.add.at(gradients, groups, (special.expit(x @ weights) - wrong)[:, None] * x)
    errors = np.linalg.norm(np.linalg.solve(curvature(weights), gradients.T), axis=1)
    return np.exp(weights[:, None] + 1.96 * errors[:, None] * [0, -1, 1])[:-1]


def fit(rows: Sequence[Example], right: Sequence[bool], seen: Set[str]) -> Figures:
    values, wrong = np.array([factors(row, seen) for row in rows], float), 1.0 - np.array(right)
    groups = np.unique([row.regex for row in rows], return_inverse=True)[1]
    jointly = odds_ratios(values, wrong, groups)
    return {
        name: {
            "alone": odds_ratios(values[:, [column]], wrong, groups)[0].tolist(),
            "jointly": jointly[column].tolist(),
        }
        for column, name in enumerate(FACTORS)
    }


def table(fitted: Figures) -> Table:
    def verdict(_: float, low: float, high: float) -> str:
        return "harder" if low > 1 else "easier" if high < 1 else "no effect shown"

    rows = [
        [
            name,
            *("{:.2f} ({:.2f} to {:.2f})".format(*ratios[how]) for how in ("alone", "jointly")),
            verdict(*ratios["jointly"]),
            FACTORS[name],
        ]
        for name, ratios in fitted.items()
    ]
    return Table(["odds of an error", "alone", "jointly", "joint finding", "the slides"], rows)
