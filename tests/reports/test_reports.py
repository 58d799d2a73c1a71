import base64
import html
import random
import re
from xml.etree import ElementTree

import pytest
from scipy import stats

from fastflex_jax.domains.blocks.readers import BLOCKS
from fastflex_jax.evaluation import (
    comparison,
    exports,
    groups,
    outcomes,
    page,
    plots,
    report,
    statistics,
)
from fastflex_jax.evaluation.outcomes import Outcome
from fastflex_jax.sessions.turns import Session, Turn

MARKUP = '<script>alert("$x^$ & 語")</script>'


def outcome(name, rights, utterance="go"):
    turns = (Turn(((1,),), utterance, ((),)),) * len(rights)
    return Outcome(Session(name, turns), tuple(((),) if right else None for right in rights))


def test_users_text_stays_text_in_tables_and_plots():
    played = [outcome("<b>$a^$</b>", [0, 1], MARKUP), outcome("b", [1])]
    text = page.render(MARKUP, report.adaptation_sections(BLOCKS, played, {"note": MARKUP}))
    assert "<script" not in text and "<b>" not in text
    assert html.unescape(text).count(MARKUP) == 5
    plots = [base64.b64decode(data) for data in re.findall('base64,([^"]+)"', text)]
    assert "<b>$a^$</b>" in "".join(ElementTree.fromstring(plots[1]).itertext())
    assert not re.search('(src|href)="(?!data:)', text)


def test_figures_worked_by_hand():
    figures = outcomes.figures([outcome("a", [0, 1, 1, 1]), outcome("b", [0, 0])])
    assert (figures["online_accuracy"], figures["second_half_accuracy"]) == (0.375, 0.5)
    assert figures["by_novelty"] == {
        "new": {"turns": 2, "accuracy": 0.0},
        "repeated": {"turns": 4, "accuracy": 0.75},
    }


def test_an_interval_is_near_the_normal_one():
    assert statistics.estimate([0, 1] * 200) == pytest.approx((0.5, 0.451, 0.549), abs=0.005)
    assert statistics.estimate([0.25]).text() == "25.0"


def compared(runs):
    trials = [comparison.trial(name, {"config": c}, played) for name, (c, played) in runs.items()]
    return comparison.compare(groups.group(trials))


def test_seeds_share_a_row_whose_interval_holds_their_spread():
    def run(k, seed, right):
        return {"k": k, "same": 1, "seed": seed}, [outcome("a", [1] * right + [0] * (100 - right))]

    rows = compared(
        {"a": run(1, 0, 40), "b": run(1, 1, 42), "c": run(1, 2, 44), "d": run(7, 0, 60)}
    )
    assert [(row["settings"], row["seeds"]) for row in rows] == [
        ({"k": 1}, [0, 1, 2]),
        ({"k": 7}, [0]),
    ]
    half = 4.3027 * 0.02 / 3**0.5
    for found, mean in ((rows[0]["online_accuracy"], 0.42), (rows[1]["difference"], 0.18)):
        assert list(found.values()) == pytest.approx([mean, mean - half, mean + half], abs=1e-4)


@pytest.mark.parametrize("seeds", [1, 2])
def test_a_p_value_is_called_a_paired_t_test_only_if_it_is_one(seeds):
    rights = {"a": [1, 2, 5], "b": [3, 3, 5]}
    rows = compared(
        {
            f"{name} {seed}": (
                {"k": name, "seed": seed},
                [
                    outcome(str(n), [1] * (r + seed) + [0] * (8 - r - seed), str(n))
                    for n, r in enumerate(each)
                ],
            )
            for name, each in rights.items()
            for seed in range(seeds)
        }
    )
    is_that_test = rows[1]["p_value"] == pytest.approx(stats.ttest_rel(*rights.values()).pvalue)
    assert is_that_test == (seeds == 1) == ("p (paired t-test)" in comparison.table(rows).header)


def test_names_stay_text_in_latex():
    text = exports.as_latex(page.Table(["run"], [[r"a_b & 5% \input{x}"]]))
    assert r"a\_b \& 5\% \textbackslash{}input\{x\} \\" in text


def test_twelve_curves_all_differ():
    svg = plots.curves("", {str(n): (range(30), [n / 12] * 30) for n in range(12)}, "").svg
    lines = re.findall(r'style="(fill: none; [^"]*stroke-width: 1\.5[^"]*)"', svg)
    assert len(set(lines)) == 12


def test_one_session_gets_no_plot_of_one_bar():
    html = page.render("", report.adaptation_sections(BLOCKS, [outcome("a", [0, 1])], {}))
    assert re.findall('alt="([^"]*)"', html) == ["accuracy by turn"]


def test_differences_pair_sessions_by_their_turns():
    first = [outcome("a", [0, 0]), outcome("b", [1, 0], "x"), outcome("c", [1], "y")]
    second = [outcome("renamed", [1, 1], "x"), outcome("a", [1, 0]), outcome("c", [0], "z")]
    rows = compared({"first": ({}, first), "second": ({}, second), "apart": ({}, second[2:])})
    assert rows[1]["paired_sessions"] == 2
    assert rows[1]["difference"] == {"mean": 0.5, "low": 0.5, "high": 0.5}
    assert comparison.table(rows).rows[2][3] == "no session in common"


@pytest.mark.slow
@pytest.mark.parametrize(("side", "words"), [(32, "go"), (1, "&" * 4096)], ids=["blocks", "words"])
def test_a_report_stays_under_five_megabytes(side, words):
    rng = random.Random(0)
    state = tuple(tuple(rng.choices(range(4), k=side)) for _ in range(side))
    turns = (Turn(state, words, state),) * 80
    played = [Outcome(Session(str(n), turns), (state,) * 80) for n in range(12)]
    html = page.render("", report.adaptation_sections(BLOCKS, played, {}))
    assert len(html.encode()) < 5e6
    assert html.count('<svg role="img"') >= 3 * 12


def test_plot_labels_stay_distinct_and_valid():
    names = [f"{'a' * 40}{end}" for end in "12"] + [f"{'a' * 40}{n}{'b' * 40}" for n in "12"]
    svg = plots.bars("", [*names, "bell\x07\ud83d"], {"": [0.5] * 5}).svg
    texts = [node.text for node in ElementTree.fromstring(svg).findall(".//{*}text")]
    assert len({text for text in texts if text.startswith("aaa")}) == 4
