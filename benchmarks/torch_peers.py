"""The seq2conv model and Algorithm 1's training in PyTorch, in two forms.

Both take the arrays of a `workloads.Work`. The benchmarks check that they compute our update.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from fastflex_jax.learners.ensemble.model import OWN_WORDS, SHAPES
from fastflex_jax.models.encoder_decoder import EncoderDecoder
from fastflex_jax.online.padding import Shape
from fastflex_jax.online.settings import Settings

Arrays = Mapping[str, np.ndarray]
Tensors = dict[str, torch.Tensor]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_ADAM = (0.9, 0.999, 1e-8)


def _tensors(arrays: Arrays) -> Tensors:
    return {name: torch.tensor(value, device=DEVICE) for name, value in arrays.items()}


def _indexed(module: EncoderDecoder, examples: Arrays) -> Tensors:
    """With each feature of a cell as its row in the one table that holds them all."""
    sizes = np.array(module.feature_sizes)
    rows = np.minimum(examples["cells"], sizes - 1) + np.cumsum(sizes) - sizes
    used = {"words": examples["ids"], "cells": rows, "labels": examples["labels"]}
    return {name: value.long() for name, value in _tensors(used).items()}


class Seq2Conv(nn.Module):
    """One copy, from stock layers."""

    def __init__(self, module: EncoderDecoder, weights: Tensors, adapted: set[str]) -> None:
        super().__init__()
        arch = module.architecture
        self.known = weights["words"]
        self.words = nn.Embedding(*weights[OWN_WORDS].shape)
        self.lstm = nn.LSTM(arch.width, arch.width, arch.lstm_layers)
        self.cells = nn.EmbeddingBag(sum(module.feature_sizes), arch.width, mode="sum")
        self.mix = nn.Linear(2 * arch.width, arch.width)
        self.convs = nn.ModuleList(
            nn.Conv1d(arch.width, arch.width, 3, padding=1) for _ in range(arch.conv_layers)
        )
        self.output = nn.Linear(arch.width, module.classes)
        self.to(DEVICE).requires_grad_(False)
        for layer in range(arch.lstm_layers):
            getattr(self.lstm, f"bias_hh_l{layer}").zero_()  # One bias is enough, and is ours.
        for name, view in self.views().items():
            view.copy_(weights[name].reshape(view.shape))
        for name, parameter in self._parameters_by_name().items():
            parameter.requires_grad_(name in adapted)

    def forward(self, words: torch.Tensor, cells: torch.Tensor) -> torch.Tensor:
        encoded, _ = self.lstm(torch.cat([self.known, self.words.weight])[words])
        hidden = self.cells(cells)
        for conv in self.convs:
            context = torch.softmax(hidden @ encoded.T, -1) @ encoded
            hidden = torch.tanh(self.mix(torch.cat([context, hidden], -1)))
            hidden = torch.tanh(conv(hidden.T).T + hidden)
        return self.output(hidden)

    def views(self) -> Tensors:
        """The weights under our names, in our order of axes."""
        views = {}
        for name, parameter in self._parameters_by_name().items():
            is_table = name in (OWN_WORDS, "decoder/cells/kernel")
            axes = range(parameter.ndim)
            views[name] = parameter.detach().permute(*(axes if is_table else reversed(axes)))
        halves = [f"decoder/attention/{half}/kernel" for half in ("context", "hidden")]
        return views | dict(zip(halves, views[halves[0]].chunk(2), strict=True))

    def _parameters_by_name(self) -> dict[str, nn.Parameter]:
        named = {
            OWN_WORDS: self.words.weight,
            "decoder/cells/kernel": self.cells.weight,
            "decoder/attention/context/kernel": self.mix.weight,
            "decoder/attention/hidden/bias": self.mix.bias,
        }
        dense = {f"conv_{n}/window": conv for n, conv in enumerate(self.convs)}
        for name, layer in {**dense, "output": self.output}.items():
            named |= {f"decoder/{name}/kernel": layer.weight, f"decoder/{name}/bias": layer.bias}
        theirs = {"input_kernel": "weight_ih", "hidden_kernel": "weight_hh", "bias": "bias_ih"}
        for n in range(self.lstm.num_layers):
            for ours, name in theirs.items():
                named[f"encoder/lstm_{n}/{ours}"] = getattr(self.lstm, f"{name}_l{n}")
        return named


class CopyByCopy:
    """As the paper's code works: a model and an optimiser for each copy, one example at a time.

    It pads nothing, and uses PyTorch's fused optimisers.
    """

    def __init__(
        self, module: EncoderDecoder, frozen: Arrays, copies: Arrays, settings: Settings
    ) -> None:
        self._module, self._settings = module, settings
        self._shapes = {name: value.shape[1:] for name, value in copies.items()}
        self._models = [
            Seq2Conv(
                module, _tensors({**frozen, **{n: v[copy] for n, v in copies.items()}}), set(copies)
            )
            for copy in range(len(copies[OWN_WORDS]))
        ]

    def train(self, examples: Arrays, _fits: np.ndarray) -> None:
        settings, indexed = self._settings, _indexed(self._module, examples)
        said, filled = (examples["ids"] > 0).sum(-1), (examples["labels"] > 0).sum(-1)
        kind = {"adam": torch.optim.Adam, "sgd": torch.optim.SGD}[settings.optimizer]
        for copy, model in enumerate(self._models):
            parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
            optimizer = kind(
                parameters, settings.learning_rate, weight_decay=settings.l2, fused=True
            )
            for step, (words, cells) in enumerate(zip(said[:, copy], filled[:, copy], strict=True)):
                optimizer.zero_grad()
                logits = model(
                    indexed["words"][step, copy, :words], indexed["cells"][step, copy, :cells]
                )
                labels = indexed["labels"][step, copy, :cells] - 1
                functional.cross_entropy(logits, labels, reduction="sum").backward()
                optimizer.step()
        _wait()

    def copies(self) -> Arrays:
        views = [model.views() for model in self._models]
        return {
            name: np.stack([view[name].reshape(shape).cpu().numpy() for view in views])
            for name, shape in self._shapes.items()
        }


class Batched:
    """All lanes in each operation, with a whole step (loss, gradient and update) compiled.

    It has our savings: each step runs at the smallest shape that holds it, frozen weights are
    shared, word vectors are projected before they are mixed, convolutions are matrix products, and
    the LSTM's weight gradients are one product each.
    """

    def __init__(
        self,
        module: EncoderDecoder,
        frozen: Arrays,
        copies: Arrays,
        settings: Settings,
        compiled: bool = True,
    ) -> None:
        self._module, self._settings = module, settings
        self._frozen, self._copies = _tensors(frozen), _tensors(copies)
        arch = module.architecture
        self._step = _make_step(
            arch.lstm_layers, arch.conv_layers, settings.optimizer, settings.l2, compiled
        )

    def train(self, examples: Arrays, fits: np.ndarray) -> None:
        indexed = _indexed(self._module, examples)
        steps = len(examples["ids"])
        adam = self._settings.optimizer == "adam"
        moments = [
            {n: torch.zeros_like(v) for n, v in self._copies.items() if adam} for _ in range(2)
        ]
        counts = torch.arange(1.0, steps + 1, device=DEVICE).unbind()
        rate = torch.tensor(self._settings.learning_rate, device=DEVICE)
        shapes: list[Shape] = [*SHAPES[:-1], {}]
        for step, count in enumerate(counts):
            shape = shapes[fits[step]]
            example = [
                indexed[name][step, :, : shape.get(name)].contiguous()
                for name in ("words", "cells", "labels")
            ]
            self._step(self._frozen, self._copies, *moments, count, rate, *example)
        _wait()

    def copies(self) -> Arrays:
        return {name: value.cpu().numpy() for name, value in self._copies.items()}


@functools.cache
def _make_step(
    lstm_layers: int, conv_layers: int, optimizer: str, l2: float, compiled: bool
) -> Callable:
    def step(
        frozen: Tensors,
        copies: Tensors,
        first: Tensors,
        second: Tensors,
        count: torch.Tensor,
        rate: torch.Tensor,
        *example: torch.Tensor,
    ) -> None:
        beta1, beta2, epsilon = _ADAM
        for name, gradient in _gradients(
            lstm_layers, conv_layers, frozen, copies, *example
        ).items():
            change = gradient + l2 * copies[name]
            if optimizer == "adam":
                first[name].copy_(beta1 * first[name] + (1 - beta1) * change)
                second[name].copy_(beta2 * second[name] + (1 - beta2) * change * change)
                scale = (second[name] * (1 / (1 - beta2**count))).sqrt() + epsilon
                change = first[name] * (1 / (1 - beta1**count)) / scale
            copies[name].sub_(rate * change)

    if not compiled:
        return step
    torch._dynamo.config.recompile_limit = 64
    # The C++ wrapper takes Python out from between kernels, as CUDA graphs do on a GPU.
    options = {"triton.cudagraphs": True} if DEVICE == "cuda" else {"cpp_wrapper": True}
    return torch.compile(step, fullgraph=True, dynamic=False, options=options)


def _gradients(
    lstm_layers: int,
    conv_layers: int,
    frozen: Tensors,
    copies: Tensors,
    words: torch.Tensor,
    cells: torch.Tensor,
    labels: torch.Tensor,
) -> Tensors:
    lanes, length = words.shape
    recurrent = [name for name in copies if name.endswith("hidden_kernel")]

    def loss(free: Tensors, probes: list[torch.Tensor]) -> tuple[torch.Tensor, Any]:
        weights = {**frozen, **copies, **free}
        table = torch.cat([weights["words"].expand(lanes, -1, -1), weights[OWN_WORDS]], 1)
        encoded = table[torch.arange(lanes, device=DEVICE)[:, None], words]
        states = []
        for layer, probe in enumerate(probes):
            encoded = _lstm(weights, f"encoder/lstm_{layer}", encoded, probe)
            states.append(encoded)
        logits = _decode(weights, conv_layers, encoded, words > 0, cells, labels > 0)
        flat = logits.flatten(0, 1), labels.flatten() - 1
        return functional.cross_entropy(*flat, ignore_index=-1, reduction="sum"), states

    # A zero added to each LSTM's gates yields their gradient, and from it the recurrent kernel's.
    gates = 4 * frozen["words"].shape[-1]
    probes = [torch.zeros(lanes, length, gates, device=DEVICE) for _ in range(lstm_layers)]
    free = {name: value for name, value in copies.items() if name not in recurrent}
    (gradients, d_gates), states = torch.func.grad(loss, (0, 1), has_aux=True)(free, probes)
    for layer, name in enumerate(sorted(recurrent)):
        gradients[name] = states[layer][:, :-1].mT @ d_gates[layer][:, 1:]
    return gradients


def _lstm(weights: Tensors, prefix: str, inputs: torch.Tensor, probe: torch.Tensor) -> torch.Tensor:
    driven = inputs @ weights[f"{prefix}/input_kernel"] + weights[f"{prefix}/bias"].unsqueeze(-2)
    outputs: list[torch.Tensor] = []
    cell = 0
    for total in (driven + probe).split(1, dim=1):
        if outputs:
            total = total + outputs[-1] @ weights[f"{prefix}/hidden_kernel"]
        write, keep, candidate, read = total.chunk(4, -1)
        cell = keep.sigmoid() * cell + write.sigmoid() * candidate.tanh()
        outputs.append(read.sigmoid() * torch.tanh(cell))
    return torch.cat(outputs, 1)


def _decode(
    weights: Tensors,
    layers: int,
    keys: torch.Tensor,
    word_mask: torch.Tensor,
    cells: torch.Tensor,
    cell_mask: torch.Tensor,
) -> torch.Tensor:
    def dense(name: str, inputs: torch.Tensor) -> torch.Tensor:
        return inputs @ weights[f"decoder/{name}/kernel"] + weights[
            f"decoder/{name}/bias"
        ].unsqueeze(-2)

    table = weights["decoder/cells/kernel"]
    rows = torch.arange(table.shape[-2], device=DEVICE)
    hidden = (cells[..., None] == rows).sum(-2).float() @ table
    values = keys @ weights["decoder/attention/context/kernel"]
    for layer in range(layers):
        attention = (hidden @ keys.mT).masked_fill(~word_mask[:, None], -1e30).softmax(-1)
        hidden = torch.tanh(attention @ values + dense("attention/hidden", hidden))
        hidden = hidden * cell_mask[..., None]
        edged = functional.pad(hidden, (0, 0, 1, 1))
        windows = torch.cat([edged[:, :-2], hidden, edged[:, 2:]], -1)
        hidden = torch.tanh(dense(f"conv_{layer}/window", windows) + hidden)
    return dense("output", hidden)


def _wait() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()
