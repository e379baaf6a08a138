import pytest

import accelcheck
from accelcheck.operators import dense


@accelcheck.matrix(colour=["red"])
def test_dense(accel, colour):
    accel.compile(dense()).run(frames=8).assert_passed()


@pytest.mark.backends("dataflow")
def test_only_for_another_backend(accel):
    raise AssertionError


@pytest.mark.vivado
def test_only_for_another_flow(accel):
    raise AssertionError


@pytest.mark.slow
def test_only_when_asked(accel):
    raise AssertionError
