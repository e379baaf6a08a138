"""TFLite models that need no file. Their weights are seeded, not trained."""

import math
import random
from collections.abc import Callable
from functools import partial

from accelcheck_tflite.model import TfliteModel
from accelcheck_vela.tflite.network import Map, Network

_MOST_ELEMENTS = 150_000


def built_in(name: str) -> TfliteModel:
    return TfliteModel(name, {"ds-cnn": _ds_cnn, "inverted-residual": _inverted_residual}[name])


def _ds_cnn() -> bytes:
    """The depthwise-separable network that keyword spotting uses."""
    net = Network()
    x = net.conv(net.input(49, 10, 1), 64, (10, 4), 2)
    for _ in range(4):
        x = net.conv(net.conv(x, None, 3), 64, 1)
    return net.finish(net.softmax(net.dense(net.pool(x, "AVERAGE", (25, 5), 1), 12)))


def _inverted_residual() -> bytes:
    """Blocks as in MobileNetV2, with maps so large that Vela uses rolling buffers when SRAM is short."""
    net = Network()
    x = net.conv(net.input(96, 96, 3), 16, 3, 2)
    for filters, stride in ((16, 1), (24, 2), (24, 1), (32, 2), (32, 1), (64, 2)):
        y = net.conv(net.conv(net.conv(x, 4 * x.shape[3], 1), None, 3, stride), filters, 1, relu=False)
        x = net.binary("ADD", x, y) if x.shape == y.shape else y
    return net.finish(net.sigmoid(net.dense(net.mean(x), 10)))


def random_network(seed: int, dtype: str = "int8", layers: int = 8) -> TfliteModel:
    """A network of about `layers` random layers, with branches. The same arguments give the same model."""
    return TfliteModel(f"random-{dtype}-{seed}", partial(_random_network, seed, dtype, layers))


def _random_network(seed: int, dtype: str, layers: int) -> bytes:
    net, dice = Network(dtype, seed), random.Random(seed)
    maps = [net.input(dice.randint(4, 48), dice.randint(4, 48), dice.choice([1, 3, 8, 16, 20, 40]))]
    for _ in range(layers):
        maps.append(dice.choice(_choices(net, dice, maps))())
    x = maps[-1]
    if dice.random() < 0.3:
        x = net.softmax(net.dense(x if math.prod(x.shape) < 4096 else net.mean(x), dice.randint(2, 40)))
    return net.finish(x, *([dice.choice(maps[1:-1])] if layers > 1 and dice.random() < 0.2 else []))


def _choices(net: Network, dice: random.Random, maps: list[Map]) -> list[Callable[[], Map]]:
    def coin() -> bool:
        return dice.random() < 0.5

    x, pick = maps[-1], dice.choice
    _, height, width, depth = x.shape
    kernel, stride = (dice.randint(1, min(5, height)), dice.randint(1, min(5, width))), pick([1, 1, 1, 2, 3])
    filters = pick(
        [each for each in (1, 4, 8, 16, 24, 33, 64, 96) if each == 1 or height * width * each < _MOST_ELEMENTS]
    )
    twin, axis = pick([each for each in maps if each.shape == x.shape]), dice.randint(1, 3)
    start = [0, *(dice.randint(0, size // 3) for size in x.shape[1:])]
    choices: list[Callable[[], Map]] = [
        *[lambda: net.conv(x, filters, kernel, stride, same=coin(), relu=coin())] * 4,
        *[lambda: net.conv(x, None, kernel, stride, same=coin())] * 2,
        *[lambda: net.conv(x, filters, 1)] * 2,
        *[lambda: net.binary(pick(["ADD", "SUB", "MUL"]), x, twin)] * 2,
        lambda: net.binary("ADD", net.conv(x, depth, 3), x),
        lambda: net.binary("MUL", x, net.sigmoid(net.conv(net.mean(x), depth, 1))),
        lambda: net.conv(x, pick([filters, None]), 3, dilation=2),
        lambda: net.pool(x, pick(["MAX", "AVERAGE"]), kernel, stride, same=coin()),
        lambda: pick([net.sigmoid, net.tanh, net.leaky_relu])(x),
        lambda: net.reshape(x, (1, width, height, depth)),
        lambda: net.transpose(x, pick([(0, 2, 1, 3), (0, 1, 3, 2), (0, 3, 1, 2)])),
        lambda: net.slice(x, start, [size - first - (size > 2) for size, first in zip(x.shape, start, strict=True)]),
        lambda: net.pad(x, [(0, 0), *((dice.randint(0, 2), dice.randint(0, 2)) for _ in "hw"), (0, pick([0, 0, 3]))]),
        lambda: net.cpu_only(x),
    ]
    if 4 * height * width * max(depth, filters) < _MOST_ELEMENTS:
        choices += [
            lambda: net.concatenate([net.conv(x, depth, 1), net.conv(twin, depth, 3)], axis),
            lambda: net.doubled(x, bilinear=coin(), half_pixel=coin()),
            lambda: net.transposed_conv(x, filters, pick([2, 3])),
            lambda: net.tile(x, [1 + (each == axis) for each in range(4)]),
        ]
    return choices
