import dataclasses
import functools

import numpy as np
import pytest

from fastflex_jax import runtime
from fastflex_jax.blocks import ensemble
from fastflex_jax.blocks.regimes import Regime
from fastflex_jax.blocks.world import Turn
from fastflex_jax.errors import StoppedError
from fastflex_jax.online import tiles
from fastflex_jax.online.engine import Engine, Job
from fastflex_jax.online.journal import Journal
from fastflex_jax.online.settings import Settings
from tests import helpers

SETTINGS = Settings(copies=2, steps=5)


class BitsLearner(ensemble.EnsembleLearner):
    """Predicts its own weights too, so that a test sees a change in their last bit."""

    def predict(self, request):
        return super().predict(request), self.snapshot()[ensemble.OWN_WORDS][:, :3].tolist()


def job(model, seed, turns, settings=SETTINGS, extra=()):
    played = [*extra, *helpers.small_session(seed, turns).turns]
    make = functools.partial(BitsLearner, model, Regime(), settings)
    return Job(f"{seed}-{settings.learning_rate}", make, [(t.request, t.target) for t in played])


@pytest.mark.parametrize("width", [1, 3])
def test_results_do_not_depend_on_what_else_is_in_the_run(tiny_model, width):
    other_shape = [Turn(((1,),), "w " * 17, ((),))] if width > 1 else []
    jobs = [job(tiny_model, seed, 3 + seed) for seed in range(7)]
    jobs += [job(tiny_model, 7, 4, extra=other_shape)]
    jobs += [job(tiny_model, 0, 3, dataclasses.replace(SETTINGS, learning_rate=0.1))]
    together = Engine(width).run(jobs)
    assert [Engine(width).run([one])[0] for one in jobs] == together
    assert Engine(width).run(jobs[::-1]) == together[::-1]
    assert together[0] != together[-1]


def test_tiles_are_mostly_full(tiny_model, monkeypatch):
    fills, run = [], tiles.Tiler._run

    def counted(self, kind):
        if kind.program.slow:
            fills.append(len(self._waiting[kind]))
        run(self, kind)

    monkeypatch.setattr(tiles.Tiler, "_run", counted)
    monkeypatch.setattr(runtime, "usable_cores", lambda: 1)
    Engine(3).run([job(tiny_model, seed, 3 + seed % 6) for seed in range(24)])
    assert np.mean(fills) > 0.85 * 3


def test_a_sweep_over_rates_and_seeds_is_one_program(tiny_model, monkeypatch):
    settings = dataclasses.replace(SETTINGS, steps=3)
    Engine().run([job(tiny_model, 0, 3, settings)])
    monkeypatch.setattr(ensemble.BlocksObjective, "logits", lambda *_: pytest.fail("traced again"))
    sweep = [dataclasses.replace(settings, learning_rate=r, l2=r, seed=9) for r in (0.1, 0.2)]
    first, second = Engine().run([job(tiny_model, 0, 3, other) for other in sweep])
    assert first != second


def test_a_stopped_run_resumes_within_a_session_and_redoes_nothing(
    tiny_model, tmp_path, monkeypatch
):
    jobs = [job(tiny_model, seed, 6) for seed in range(3)]
    expected, asked, predict = Engine().run(jobs), [], BitsLearner.predict
    monkeypatch.setattr(BitsLearner, "predict", lambda *a: asked.append(0) or predict(*a))
    monkeypatch.setattr(runtime, "usable_cores", lambda: 1)
    stopped = Engine(
        journal=Journal(tmp_path), on_turns=lambda _: len(asked) < 9 or stopped.stop.set()
    )
    with pytest.raises(StoppedError):
        stopped.run(jobs)
    assert len(asked) == 9
    assert Engine(journal=Journal(tmp_path)).run(jobs) == expected
    assert len(asked) == 18

    (tmp_path / f"{jobs[0].key}.json").write_text('{"format_version": 1, "predic')
    assert Engine(journal=Journal(tmp_path / "new", [tmp_path])).run(jobs) == expected
    assert len(asked) == 24


@pytest.mark.parametrize("width", [1, 3])
def test_one_failure_ends_the_run_with_its_error(tiny_model, width):
    broken = job(tiny_model, 9, 5)
    broken.lessons[2] = (broken.lessons[2][0], None)
    with pytest.raises(TypeError):
        Engine(width).run([broken, *(job(tiny_model, seed, 5) for seed in range(5))])
