import dataclasses
import threading
from concurrent import futures

import jax
import numpy as np
import pytest

import fastflex_jax as ff
from fastflex_jax import bundled
from fastflex_jax.engine import packing, runner
from fastflex_jax.engine.batched import Lanes
from fastflex_jax.engine.journal import Journal
from fastflex_jax.engine.learners import Prediction
from fastflex_jax.engine.programs import Program
from fastflex_jax.engine.runner import Engine
from fastflex_jax.errors import StoppedError
from fastflex_jax.evaluation import adaptation
from fastflex_jax.learners.ensemble.codec import BlocksCodec
from fastflex_jax.learners.ensemble.method import EnsembleMethod
from fastflex_jax.models import encoder_decoder
from fastflex_jax.online.regimes import Regime
from fastflex_jax.system import runtime
from tests import helpers

SETTINGS = ff.Settings(copies=2, steps=5)
EXTRA = ((0, 1), (2, 3))


class BitsCodec(BlocksCodec):
    """Predicts the probabilities themselves, so that a test sees a change in their last bit."""

    def decode(self, context, question, probabilities, info):
        return Prediction(probabilities[:3].tolist())


class BitsMethod(EnsembleMethod):
    def _codec(self):
        return BitsCodec(self.model, self.regime)


def job(model, seed, turns, settings=SETTINGS, regime=None):
    method = BitsMethod(model, regime or Regime(), settings)
    session = helpers.small_session(seed, turns)
    # Turns of two sizes, so that the lanes of a wide batch want different shapes at one time.
    larger = [ff.Turn(t.state + EXTRA, t.utterance, t.target + EXTRA) for t in session.turns]
    turns = [
        pair[n % 3 == 1] for n, pair in enumerate(zip(session.turns, larger, strict=True), seed)
    ]
    return adaptation.jobs([method], [ff.Session("", tuple(turns))], None)[0]


def outputs(results):
    return np.concatenate([[prediction.output for prediction in each] for each in results])


@pytest.mark.slow
@pytest.mark.parametrize("width", [helpers.thorough(1), 3])
def test_results_do_not_depend_on_what_else_is_in_the_run(tiny_model, width):
    jobs = [job(tiny_model, seed, 3 + seed) for seed in range(9)]
    jobs += [job(tiny_model, 0, 3, dataclasses.replace(SETTINGS, learning_rate=0.1))]
    together = Engine(width).run(jobs)
    assert [Engine(width).run([one])[0] for one in jobs] == together
    assert Engine(width).run(jobs[::-1]) == together[::-1]
    assert together[0] != together[-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("select", "reuse"), [("greedy", "all"), helpers.thorough("one_out", "decoder")]
)
def test_wide_batches_agree_with_the_cpu_path(tiny_model, select, reuse):
    settings = dataclasses.replace(SETTINGS, optimizer="sgd", select=select)
    jobs = [
        job(tiny_model, seed, 3 + seed, dataclasses.replace(settings, seed=seed), Regime(reuse))
        for seed in range(8)
    ]
    np.testing.assert_allclose(
        outputs(Engine(2).run(jobs)), outputs(Engine(1).run(jobs)), atol=1e-4
    )


@pytest.mark.slow
@pytest.mark.parametrize(("devices", "least"), [helpers.thorough(1, 0.85), (8, 0.6)])
def test_the_default_width_keeps_the_lanes_full(public_data, monkeypatch, devices, least):
    monkeypatch.setattr(runner, "devices", lambda: [None] * devices)
    method = EnsembleMethod(bundled.model(), Regime(), SETTINGS)
    for subset in ("all", "paper"):
        sessions = ff.read_sessions(public_data / "shrdlurn", split="test", subset=subset)
        (batch,) = Engine(None).plan(adaptation.jobs([method], sessions, None))
        dealt = batch.deal(batch.entries, [None] * devices)
        room = devices * batch.width * max(share.duration for share in dealt)
        fill = sum(len(session.turns) for session in sessions) / room
        print(devices, subset, batch.describe())
        assert fill >= least
        assert batch.describe()["fill"] == pytest.approx(fill, abs=1e-3)


def test_a_chunk_takes_one_transfer_each_way(tiny_model, monkeypatch):
    monkeypatch.setattr(runtime, "usable_cores", lambda: 1)
    (batch,) = Engine(3).plan([job(tiny_model, 0, 10)._replace(key=None)] * 6)
    (share,) = batch.deal(batch.entries, jax.devices()[:1])
    calls = []

    def counted(real):
        return lambda *arguments: calls.append(real.__name__) or real(*arguments)

    for name in ("device_put", "device_get"):
        monkeypatch.setattr(jax, name, counted(getattr(jax, name)))
    with jax.transfer_guard("disallow"):
        list(share.run(threading.Event()))
    assert not any(entry.progress.turns_left for entry in batch.entries)
    assert calls.count("device_put") == calls.count("device_get") == 24 // packing.CHUNK


@pytest.mark.slow
@pytest.mark.parametrize("width", [1, 3])
def test_a_sweep_over_rates_seeds_and_steps_is_one_program(tiny_model, monkeypatch, width):
    Engine(width).run([job(tiny_model, 0, 3)])
    monkeypatch.setattr(encoder_decoder, "cell_logits", lambda *_: pytest.fail("traced again"))
    sweep = [
        dataclasses.replace(SETTINGS, learning_rate=rate, l2=rate, seed=9, steps=steps)
        for rate, steps in ((0.1, 2), (0.2, 130))
    ]
    first, second = Engine(width).run([job(tiny_model, 0, 3, other) for other in sweep])
    assert first != second


def test_the_program_for_no_l2_agrees_with_the_one_for_any(tiny_model):
    jobs = [job(tiny_model, 0, 3, dataclasses.replace(SETTINGS, l2=l2)) for l2 in (0, 1e-30, 1)]
    none, tiny, large = (outputs([each]) for each in Engine(1).run(jobs))
    np.testing.assert_allclose(none, tiny, atol=1e-4)
    assert abs(none - large).max() > 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("width", [1, 3])
def test_a_stopped_run_resumes_within_a_session_and_redoes_nothing(
    tiny_model, tmp_path, monkeypatch, width
):
    jobs = [job(tiny_model, seed, 20 + seed) for seed in range(7)]
    expected, asked, decode = Engine(width).run(jobs), [], BitsCodec.decode
    monkeypatch.setattr(BitsCodec, "decode", lambda *a: asked.append(0) or decode(*a))
    stopped = Engine(
        width, Journal(tmp_path), on_turns=lambda _: len(asked) < 9 or stopped.stop.set()
    )
    with pytest.raises(StoppedError):
        stopped.run(jobs)
    assert any(tmp_path.glob("*.safetensors"))
    # With fewer lanes than paused sessions, some must wait for a later chunk.
    monkeypatch.setattr(runtime, "usable_cores", lambda: 1)
    assert Engine(width, Journal(tmp_path)).run(jobs) == expected
    assert len(asked) == 161

    (tmp_path / f"{jobs[0].key}.json").write_text('{"format_version": 1, "predic')
    assert Engine(width, Journal(tmp_path / "new", [tmp_path])).run(jobs) == expected
    assert len(asked) == 181


@pytest.mark.parametrize("width", [1, 3])
def test_one_failure_ends_the_run_with_its_error(tiny_model, width):
    broken = job(tiny_model, 9, 5)
    broken.examples[2] = (broken.examples[2][0], None)
    with pytest.raises(TypeError):
        Engine(width).run([broken, *(job(tiny_model, seed, 5) for seed in range(5))])


@pytest.mark.slow
@pytest.mark.parametrize("width", [1, 3])
def test_rules_with_one_name_keep_their_own_results(tiny_model, width):
    rules = [ff.Rule("mine", lambda _, row=row: row) for row in np.eye(2)]
    jobs = [job(tiny_model, 0, 3, dataclasses.replace(SETTINGS, select=rule)) for rule in rules]
    first, second = Engine(width).run(jobs)
    assert first != second
    assert Engine(width).run(jobs[1:]) == [second]


def test_accelerators_whose_calls_block_work_at_the_same_time(tiny_model, monkeypatch):
    jobs = [job(tiny_model, 0, 3, dataclasses.replace(SETTINGS, seed=n)) for n in range(6)]
    expected, both_inside, run_chunk = (
        Engine(3).run(jobs),
        threading.Barrier(2),
        Lanes._run_chunk.fget,
    )

    def blocking(lanes):
        """Neither device's call returns until the other's has begun."""
        return lambda *arguments: (both_inside.wait(60), run_chunk(lanes)(*arguments))[1]

    monkeypatch.setattr(Lanes, "_run_chunk", property(blocking))
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(runner, "devices", lambda: jax.devices()[:1] * 2)
    assert Engine().tile_width is None
    assert Engine(3).run(jobs) == expected
    learner, (question, answer) = jobs[0].make_learner(), jobs[0].examples[0]
    learner.learn(question, answer)
    found = learner.predict(jobs[0].examples[1][0]).output
    np.testing.assert_allclose(found, expected[0][1].output, atol=1e-3)


def test_each_host_encodes_only_its_own_unfinished_sessions(tiny_model, tmp_path, monkeypatch):
    jobs = [job(tiny_model, seed, 3 + seed) for seed in range(6)]
    expected = Engine(3).run(jobs)
    Engine(3, Journal(tmp_path)).run(jobs[-1:])
    host, encoded, encode = threading.local(), ([], []), Program.encode

    def counted(program, examples):
        encoded[host.index].append(len(examples))
        return encode(program, examples)

    def run(index):
        host.index = index
        return Engine(3, Journal(tmp_path)).run(jobs)

    monkeypatch.setattr(Program, "encode", counted)
    monkeypatch.setattr(runner, "_this_hosts", lambda work: work[host.index :: 2])
    with futures.ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run, range(2))) == [expected] * 2
    assert encoded == ([6, 4], [7, 5, 3])


def test_a_turns_time_includes_what_other_threads_spend_on_it(tmp_path, monkeypatch):
    spent = [0.0]
    monkeypatch.setattr(runner.time, "process_time", lambda: spent[0])

    class Delegating:
        def predict(self, question):
            with futures.ThreadPoolExecutor(1) as pool:
                pool.submit(spent.__setitem__, 0, spent[0] + 2).result()
            return Prediction(None)

        def learn(self, question, answer):
            pass

    journal = Journal(tmp_path)
    Engine(journal=journal).run([runner.Job("a", [(0, 0)] * 3, Delegating)])
    assert journal.cpu_seconds("a") == 2
