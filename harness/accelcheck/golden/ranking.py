"""ArgMax, ArgMin and TopK on values that are known only within bounds."""

import numpy as np

from accelcheck.ir.node import Node
from accelcheck.ir.values import Array

RANKING_OPS = frozenset({"ArgMax", "ArgMin", "TopK"})


def settle(node: Node, x: Array, radius: Array, ties_are_exact: bool, golden: Array, claimed: Array) -> Array:
    """The device's indices, in each list where some values within the bounds rank that way; else golden's.

    Equal values that are exact, or all equal values if `ties_are_exact`, rank by their index, as ONNX says.
    """
    get = node.attributes.get
    axis = get("axis", -1 if node.op == "TopK" else 0) % x.ndim
    listed = golden.shape if golden.ndim == x.ndim else np.expand_dims(golden, axis).shape
    x = x.astype(np.float64) * (-1 if node.op == "ArgMin" or not get("largest", 1) else 1)
    x, radius, own, claimed = (
        np.moveaxis(each, axis, -1)
        for each in (x, np.broadcast_to(radius, x.shape), golden.reshape(listed), claimed.reshape(listed))
    )
    index = np.arange(x.shape[-1])
    valid = np.isin(claimed, index).all(-1, keepdims=True)
    picks = np.where(valid, claimed, own).astype(np.int64)
    if not get("sorted", 1):
        picks = np.sort(picks)
        picks = np.take_along_axis(picks, np.argsort(-np.take_along_axis(x, picks, -1), stable=True), -1)
    left = np.ones(x.shape, bool)
    for pick in np.split(picks, picks.shape[-1], -1):
        value, own_radius = np.take_along_axis(x, pick, -1), np.take_along_axis(radius, pick, -1)
        slack = np.where((x == value) & ties_are_exact, 0.0, radius + own_radius)
        wins_tie = pick >= index if get("select_last_index") else pick <= index
        beats = (value + slack > x) | ((value + slack == x) & wins_tie)
        valid &= np.take_along_axis(left, pick, -1) & (beats | ~left).all(-1, keepdims=True)
        left &= index != pick
    return np.moveaxis(np.where(valid, claimed, own), -1, axis).reshape(golden.shape).astype(golden.dtype)


def out_of_order(node: Node, calls: Array) -> Array:
    """Marks those of TopK's values that are on the wrong side of a neighbour. No rounding excuses that."""
    get, marks = node.attributes.get, np.zeros(calls.shape, bool)
    axis = get("axis", -1) % (calls.ndim - 1) + 1
    if get("sorted", 1):
        rises = np.diff(np.moveaxis(calls, axis, -1).astype(np.float64)) * (1 if get("largest", 1) else -1) > 0
        np.moveaxis(marks, axis, -1)[..., 1:] |= rises
        np.moveaxis(marks, axis, -1)[..., :-1] |= rises
    return marks
