"""One live session of the edits learner.

Its state is a row for each turn, whose shape no later turn changes. So each turn is padded for
itself alone, and any earlier moment of the session can be rebuilt without running the network.
"""

import json
import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from fastflex_jax import __version__
from fastflex_jax.engine.learners import Example, Prediction, Snapshot, copy_with
from fastflex_jax.engine.programs import Program
from fastflex_jax.learners.edits import codec, encoding, explanations, history, scorer, stored
from fastflex_jax.learners.edits.codec import Context, Note
from fastflex_jax.learners.edits.explanations import Explanation
from fastflex_jax.learners.edits.likelihood import SKIPPED
from fastflex_jax.learners.edits.rule import Buffer
from fastflex_jax.online import padding
from fastflex_jax.online.padding import Arrays, Shape
from fastflex_jax.sessions.turns import Guess, Meaning, Request, State
from fastflex_jax.storage import records
from fastflex_jax.system import compilation, runtime


class Asked(NamedTuple):
    """The last question, so that learning its answer, or asking again, repeats no work."""

    request: Request
    context: Context
    shape: Shape
    inputs: Arrays
    predicted: scorer.Prediction


class EditsLearner:
    """Its answers may also be `Acted` or `Rejected`."""

    is_conversational = True

    def __init__(self, program: Program, params: Any, described: dict[str, Any]) -> None:
        self._program, self._params = program, params
        self._codec: codec.EditsCodec = program.codec  # type: ignore[assignment]
        # Another model or release would have written other rows.
        self._maker = records.digest([described, __version__])
        self._context, self._buffer = Context(self._codec.start), _buffer_of([], [])
        self._notes: list[Note] = []
        # One of each for every lesson and rejection.
        self._rows: list[Buffer] = []
        self._examples: list[Example] = []
        self._asked: Asked | None = None
        self._explainer: explanations.Explainer | None = None

    def predict(self, request: Request) -> Prediction:
        asked = self._ask(request)
        return self._codec.decode(asked.context, request, np.zeros(0), asked.predicted)

    def rank(self, request: Request, limit: int) -> list[Guess]:
        asked = self._ask(request)
        return self._codec.rank(asked.context, request, np.zeros(0), asked.predicted, limit)

    def learn(self, request: Request, answer: Any) -> None:
        asked = self._ask(request)
        context, arrays = self._codec.encode_answer(asked.context, request, answer)
        if codec.kind_of(answer) != SKIPPED:
            remember = compilation.jit(scorer.remember, "inference")
            given = asked.inputs, _padded(arrays, asked.shape), asked.predicted
            self._buffer, info = remember(self._buffer, *given)
            self._rows.append(jax.device_get(info["row"]))
            self._examples.append((request, answer))
        self._notes.append(context.note)  # type: ignore[arg-type]
        self._context, self._asked = context, None

    def snapshot(self) -> Snapshot:
        notes = zlib.compress(json.dumps([self._maker, self._notes]).encode())
        rows = zip(Buffer._fields, map(np.stack, zip(*self._rows, strict=True)), strict=False)
        return {"notes": np.frombuffer(notes, np.uint8), **dict(rows)}

    def restore(self, examples: Sequence[Example], snapshot: Snapshot) -> None:
        """The snapshot may be from later in the session. With no suitable one, it learns again."""
        maker, notes = (
            json.loads(zlib.decompress(snapshot["notes"].tobytes()))
            if "notes" in snapshot
            else ("", ())
        )
        if maker != self._maker or len(notes) < len(examples):
            for example in examples:
                self.learn(*example)
            return
        self._notes = [Note(*stored.from_json(each)) for each in notes[: len(examples)]]
        indices: list[int] = []
        for (request, answer), note in zip(examples, self._notes, strict=True):
            view, kind = self._codec.view(self._context, request), codec.kind_of(answer)
            target = self._codec.target(answer, view.memory)
            self._context = codec.after(self._context, view, target, kind, note)
            if kind != SKIPPED:
                self._rows.append(
                    Buffer(*(snapshot[name][len(indices)] for name in Buffer._fields))
                )
                self._examples.append((request, answer))
                indices.append(note.buffer_index)
        self._buffer = _buffer_of(self._rows, indices)

    def copy(self) -> Self:
        return copy_with(self, "_notes", "_rows", "_examples")

    def warm_up(self, request: Request, vocabulary: int) -> None:
        """A session's needs decide how many edits a turn has, so this allows four times as many."""
        if self._codec.semantics:
            self._codec.semantics.encoder.warm_up(len(request.utterance))
        context, inputs = self._codec.encode(self._context, request)
        answer = self._codec.encode_answer(context, request, request.state)[1]
        longest = padding.shape_of(inputs, encoding.shape())
        shapes = (
            encoding.padding_for({**longest, "words": longest["words"] >> fewer, "traits": traits})
            if traits
            else encoding.padding_for({"words": longest["words"] >> fewer})
            for fewer in (0, 2, 4)
            for traits in (0, longest["traits"], 4 * encoding.padding_for(longest)["traits"])
        )
        for shape in {str(shape): shape for shape in shapes}.values():
            given = (padding.template([each], shape) for each in (inputs, answer))
            turn, target = (
                {n: np.zeros(f.shape, f.dtype) for n, f in each.items()} for each in given
            )
            remember = compilation.jit(scorer.remember, "inference")
            remember(self._buffer, turn, target, self._predicted(self._buffer, turn))

    def explain(self, request: Request, target: State | None = None) -> Explanation:
        """Of the prediction, or else of `target`."""
        asked = self._ask(request)
        if self._explainer is None or self._explainer.asked is not asked:
            given = self._codec, self._buffer, self._predicted, self._examples
            self._explainer = explanations.Explainer(asked, *given)
        return self._explainer.explain(target)

    def meanings(self) -> dict[str, Meaning]:
        return explanations.meanings(self._context.history)

    def _ask(self, request: Request) -> Asked:
        last = self._asked and self._asked.request
        if self._asked and type(last) is type(request) and repr(last) == repr(request):
            return self._asked
        context, arrays = self._codec.encode(self._context, request)
        shape = encoding.padding_for(padding.shape_of(arrays, encoding.shape()))
        inputs = _padded(arrays, shape)
        self._asked = Asked(request, context, shape, inputs, self._predicted(self._buffer, inputs))
        return self._asked

    def _predicted(self, buffer: Buffer, inputs: Arrays) -> scorer.Prediction:
        predict = compilation.jit(_predict, "inference")
        return jax.device_get(
            predict(self._program.algorithm.predict, self._params, buffer, inputs)
        )


def _predict(predict: Callable[..., Any], *given: Any) -> scorer.Prediction:
    return predict(*given)[1]


def _padded(arrays: Arrays, shape: Shape) -> Arrays:
    stacked = padding.stack([arrays], padding.template([arrays], shape))
    return {name: rows[0] for name, rows in stacked.items()}


def _buffer_of(rows: Sequence[Buffer], indices: Sequence[int]) -> Buffer:
    buffer = scorer.empty_buffer(history.CAPACITY)
    for index, row in dict(zip(indices, rows, strict=True)).items():
        for table, value in zip(buffer, row, strict=True):
            table[index] = value
    return jax.device_put(buffer, runtime.host_device())
