import json
import struct

from tensorboardX.proto.event_pb2 import Event

from fastflex_jax.training import logs
from fastflex_jax.training.loop import Hooks


def events(path):
    """Each record is its length, a checksum, its data and another checksum."""
    data = path.read_bytes()
    while data:
        (length,) = struct.unpack("Q", data[:8])
        yield Event.FromString(data[12 : 12 + length])
        data = data[16 + length :]


def test_metrics_appear_as_they_come_and_repeated_steps_are_replaced(tmp_path):
    def logged():
        rows = map(json.loads, (tmp_path / logs.METRICS).read_text().splitlines())
        return [(row["step"], row["loss"]) for row in rows]

    with logs.logging_to(tmp_path, Hooks()) as hooks:
        hooks.on_progress({"step": 10, "loss": 3.0})
        hooks.on_progress({"step": 20, "loss": 2.0, "validation_loss": 2.5})
        assert logged() == [(10, 3), (20, 2)]
        hooks.on_progress({"step": 30, "loss": 9.0})
    with (tmp_path / logs.METRICS).open("a") as file:
        file.write('{"step": 4')
    (first,) = tmp_path.glob("*tfevents*")
    written = first.read_bytes()
    with logs.logging_to(tmp_path, Hooks()) as hooks:
        hooks.on_progress({"step": 30, "loss": 1.0})
    assert logged() == [(10, 3), (20, 2), (30, 1)]
    assert first.read_bytes() == written
    assert shown(tmp_path) == logged()


def test_a_run_that_was_logged_in_one_file_goes_on_in_tensorboard(tmp_path):
    (tmp_path / logs.METRICS).write_text('{"step": 10, "loss": 3.0, "time": 1.0}\n')
    (tmp_path / "events.out.tfevents.fastflex").write_bytes(b"")
    with logs.logging_to(tmp_path, Hooks()) as hooks:
        hooks.on_progress({"step": 20, "loss": 2.0})
    assert shown(tmp_path) == [(10, 3), (20, 2)]
    assert len(list(tmp_path.glob("*tfevents*"))) == 1


def shown(folder):
    """TensorBoard reads files in order of name. A start drops the steps from its own onwards."""
    losses = []
    for event in (event for path in sorted(folder.glob("*tfevents*")) for event in events(path)):
        if event.HasField("session_log"):
            losses = [(step, loss) for step, loss in losses if step < event.step]
        losses += [(event.step, v.simple_value) for v in event.summary.value if v.tag == "loss"]
    return losses
