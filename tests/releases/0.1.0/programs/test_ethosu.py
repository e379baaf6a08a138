"""docs/ethos-u.md and tflite.md."""

import numpy as np
import pytest

import accelcheck
from accelcheck.operators import conv2d
from accelcheck_vela.tflite import network, operators, writer, zoo

pytestmark = pytest.mark.ethosu


def loaded(content, folder):
    (folder / "net.tflite").write_bytes(content)
    return accelcheck.load(folder / "net.tflite")


def test_a_random_network(accel):
    accel.compile(zoo.random_network(seed=1, dtype="int8", layers=2)).assert_check("throughput")


def test_an_operator_with_every_option(accel):
    target = {"system_config": "Ethos_U55_High_End_Embedded", "memory_mode": "Shared_Sram", "core": "regor"}
    more = {"arena_cache_size": 65536, "vela_options": "--ignore-ops MEAN", "offload": "all", "time_limit": 600}
    build = accel.compile(operators.as_tflite(conv2d(dtype="int8")), optimise="Size", **target, **more)
    build.assert_offloaded()
    metrics = "inferences_per_second npu_cycles sram_access_cycles dram_access_cycles flash_access_cycles macs"
    build.assert_limits(cpu_operators=0, npu_operators=1, dram_bytes=0, **dict.fromkeys(metrics.split(), 1e9))
    keys = {"operator", "npu_operator", "name", "on_npu", "sram_bytes", "cycles", "npu_cycles", "macs", "utilisation"}
    assert keys <= accel.result().details["layers"][0].keys()


def test_a_network_layer_by_layer(accel, tmp_path):
    net = network.Network()
    model = loaded(net.finish(net.softmax(net.dense(net.conv(net.input(16, 16, 3), 8, 3), 10))), tmp_path)
    accel.compile(model).assert_offloaded()


def test_any_operator_and_a_boards_outputs(accel, tmp_path):
    graph = writer.Writer()
    x = graph.input("x", (1, 8), np.int8, scale=0.1)
    y = graph.operator("RELU", [x], graph.tensor("y", (1, 8), np.int8, scale=0.1))
    inputs = np.arange(-8, 8, dtype=np.int8).reshape(2, 8)
    build = accel.compile(loaded(graph.finish([y]), tmp_path))
    build.run(inputs=inputs, device_outputs=np.maximum(inputs, 0)).assert_matches_golden()
