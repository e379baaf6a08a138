"""docs/cpu.md, and the offload assertions of operators.md."""

import sys

import pytest

from accelcheck import Bench
from accelcheck.operators import dense
from accelcheck_runtimes.backend import Runtime

pytestmark = pytest.mark.operators


def test_options_of_several_backends_in_one_suite(accel):
    build = accel.compile(dense(), optimize=False, time_limit=600, precision="f32", partition="example_npu")
    build.run(frames=4).assert_matches_golden()


def test_a_second_environment():
    bench = Bench("cpu", Runtime("onnxruntime", name="onnxruntime-old", python=sys.executable))
    bench.compile(dense()).run(frames=4).assert_passed()
    assert bench.result().backend == "onnxruntime-old"
