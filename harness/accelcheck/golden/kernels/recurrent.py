"""RNN, GRU and LSTM. onnx's evaluator ignores their lengths, clipping and activations."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from accelcheck.golden.kernels import elementwise
from accelcheck.golden.schemas import setting
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array

Activation = Callable[[Array], Array]
# Each function, and the defaults of the alpha and beta that it takes.
_FUNCTIONS: dict[str, tuple[Callable[..., Array], tuple[float, ...]]] = {
    "Affine": (lambda x, alpha, beta: alpha * x + beta, (1.0, 0.0)),
    "Elu": (elementwise.elu, (1.0,)),
    "HardSigmoid": (elementwise.hard_sigmoid, (0.2, 0.5)),
    "LeakyRelu": (elementwise.leaky_relu, (0.01,)),
    "Relu": (lambda x: np.maximum(x, 0), ()),
    "ScaledTanh": (lambda x, alpha, beta: alpha * np.tanh(beta * x), (1.0, 1.0)),
    "Sigmoid": (elementwise.sigmoid, ()),
    "Softplus": (elementwise.softplus, ()),
    "Softsign": (elementwise.softsign, ()),
    "Tanh": (np.tanh, ()),
    "ThresholdedRelu": (lambda x, alpha: np.where(x >= alpha, x, 0), (1.0,)),
}
_USUAL_ACTIVATIONS = {"RNN": [b"Tanh"], "GRU": [b"Sigmoid", b"Tanh"], "LSTM": [b"Sigmoid", b"Tanh", b"Tanh"]}
_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


@dataclass(frozen=True)
class _Cell:
    """One direction's recurrence. Each step takes the input's share of the gates, and gives the new states."""

    node: Node
    weights: Array
    bias: Array
    peepholes: Array | None
    activations: Sequence[Activation]

    def _gate(self, which: int, x: Array) -> Array:
        limit = self.node.attributes.get("clip")
        return self.activations[which](x if limit is None else np.clip(x, -limit, limit))

    def rnn(self, fed: Array, hidden: Array) -> tuple[Array, ...]:
        return (self._gate(0, fed + hidden @ self.weights.T + self.bias),)

    def gru(self, fed: Array, hidden: Array) -> tuple[Array, ...]:
        last = 2 * hidden.shape[1]
        gates = self._gate(0, fed[:, :last] + hidden @ self.weights[:last].T + self.bias[:last])
        update, reset = np.split(gates, 2, axis=1)
        if setting(self.node, "linear_before_reset"):
            recalled = reset * (hidden @ self.weights[last:].T + self.bias[last:])
        else:
            recalled = (reset * hidden) @ self.weights[last:].T + self.bias[last:]
        return ((1 - update) * self._gate(1, fed[:, last:] + recalled) + update * hidden,)

    def lstm(self, fed: Array, hidden: Array, cell: Array) -> tuple[Array, ...]:
        enter, leave, forget, candidate = np.split(fed + hidden @ self.weights.T + self.bias, 4, axis=1)
        if self.peepholes is not None:
            enter, forget = enter + self.peepholes[0] * cell, forget + self.peepholes[2] * cell
        enter = self._gate(0, enter)
        forget = 1 - enter if setting(self.node, "input_forget") else self._gate(0, forget)
        cell = forget * cell + enter * self._gate(1, candidate)
        if self.peepholes is not None:
            leave = leave + self.peepholes[1] * cell
        # Runtimes clip what goes into the gates, and not the cell's state.
        return self._gate(0, leave) * self.activations[2](cell), cell


_STEPS: dict[str, Callable[..., tuple[Array, ...]]] = {"RNN": _Cell.rnn, "GRU": _Cell.gru, "LSTM": _Cell.lstm}


def _activations(node: Node, directions: int) -> list[list[Activation]]:
    usual = _USUAL_ACTIVATIONS[node.op]
    names = node.attributes.get("activations") or usual * directions
    if len(names) < len(usual) * directions:
        raise ValueError(f"it names {len(names)} activations, and needs {len(usual) * directions}")
    given = [iter(node.attributes.get(name, ())) for name in ("activation_alpha", "activation_beta")]
    functions = [_activation(name.decode(), given) for name in names]
    return [functions[i * len(usual) : (i + 1) * len(usual)] for i in range(directions)]


def _activation(name: str, given: Sequence[Iterator[float]]) -> Activation:
    """Only a function that takes an alpha or a beta uses one up."""
    function, defaults = _FUNCTIONS[name]
    parameters = [next(values, default) for values, default in zip(given, defaults, strict=False)]
    return lambda x: function(x, *parameters)


def _recurrent(node: Node, x: Array, weights: Array, recurrence: Array, *optional: Array | None) -> tuple[Array, ...]:
    given: list[Array | None] = [*optional, *[None] * (5 - len(optional))]
    bias, lengths, *initial, peepholes = given
    backwards = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[setting(node, "direction")]
    size = node.attributes.get("hidden_size", recurrence.shape[-1])
    if recurrence.shape != (len(backwards), _GATES[node.op] * size, size):
        raise ValueError(f"weights of shape {recurrence.shape} do not fit its direction and hidden size of {size}")
    batch_first = setting(node, "layout")
    if batch_first:
        x, initial = x.swapaxes(0, 1), [None if each is None else each.swapaxes(0, 1) for each in initial]
    steps, batch = x.shape[:2]
    lengths = np.full(batch, steps) if lengths is None else lengths
    if lengths.shape != (batch,) or lengths.min() < 0 or lengths.max() > steps:
        raise ValueError(f"its sequence_lens must be {batch} numbers from 0 to {steps}")
    bias = np.zeros((len(backwards), 2 * recurrence.shape[1]), x.dtype) if bias is None else bias
    y = np.zeros((steps, len(backwards), batch, size), x.dtype)
    finals = []
    for i, activations in enumerate(_activations(node, len(backwards))):
        input_bias, own_bias = np.split(bias[i], 2)
        cell = _Cell(
            node, recurrence[i], own_bias, None if peepholes is None else peepholes[i].reshape(3, -1), activations
        )
        fed = (x.reshape(steps * batch, -1) @ weights[i].T + input_bias).reshape(steps, batch, -1)
        states = [np.zeros((batch, size), x.dtype) if each is None else each[i] for each in initial]
        states = states if node.op == "LSTM" else states[:1]
        for step in reversed(range(steps)) if backwards[i] else range(steps):
            # Past its length, a sequence keeps its states and gives zeros.
            running = (step < lengths)[:, None]
            stepped = _STEPS[node.op](cell, fed[step], *states)
            states = [np.where(running, new, old) for new, old in zip(stepped, states, strict=True)]
            y[step, i] = np.where(running, states[0], 0)
        finals.append([np.where(lengths[:, None] > 0, state, 0) for state in states])
    last = [np.stack(each, axis=1 if batch_first else 0) for each in zip(*finals, strict=True)]
    return y.transpose(2, 0, 1, 3) if batch_first else y, *last


KERNELS = dict.fromkeys(_STEPS, _recurrent)
