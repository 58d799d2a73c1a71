import dataclasses

import pytest

from fastflex_jax.engine.runner import Engine
from fastflex_jax.evaluation import adaptation
from fastflex_jax.learners.ensemble import tuning
from fastflex_jax.learners.ensemble.method import EnsembleMethod
from fastflex_jax.online.regimes import Regime
from fastflex_jax.online.settings import Settings
from tests import helpers


@pytest.fixture
def scored(monkeypatch):
    """Replaces playing with a score whose best settings are known."""

    def score(s):
        gains = {100: 0, 200: 0.05, 500: 0.06}
        wanted = s.optimizer == "adam", s.learning_rate == 1e-3, s.l2 == 0, s.select == "one_out"
        return 0.1 * sum(wanted) + gains[s.steps]

    monkeypatch.setattr(
        adaptation, "sweep", lambda methods, *_: [score(m.settings) for m in methods]
    )
    monkeypatch.setattr(tuning.outcomes, "online_accuracy", float)


@pytest.mark.parametrize(
    ("search", "steps", "trials"), [(tuning.full_search, 500, 144), (tuning.staged_search, 200, 8)]
)
@pytest.mark.usefixtures("scored")
def test_a_search_finds_the_best_settings_worth_their_steps(tiny_model, search, steps, trials):
    found = search(EnsembleMethod(tiny_model, Regime(), Settings()), tuning.Grid(), [], Engine())
    assert found.best.settings == Settings(7, steps, "adam", 1e-3, 0.0, "one_out")
    assert len(found.trials) == trials


@pytest.mark.slow
@pytest.mark.parametrize("select", ["greedy", "one_out"])
def test_one_run_gives_what_two_would(tiny_model, select):
    settings = Settings(copies=3, steps=30, learning_rate=0.03, select=select)
    methods = [
        EnsembleMethod(tiny_model, Regime("all", "all"), dataclasses.replace(settings, select=name))
        for name in (select, "vote")
    ]
    sessions = [helpers.small_session(0, 12)]
    selected, voted = tuning.with_and_without_vote(methods[0], sessions, Engine())
    assert [selected, voted] == adaptation.sweep(methods, sessions, Engine())
    assert selected != voted
