import accelcheck
from accelcheck.operators import dense, pool2d


@accelcheck.matrix(fault=["none", "wrong", "shape", "crash"])
def test_dense(accel, fault):
    accel.compile(dense(), planted=fault).run(frames=4).assert_passed()


@accelcheck.matrix(pool2d, size=[4, 5], kernel=[(2, 3)], stride=[2])
def test_pool(accel, model, size):
    accel.compile(model, planted="wrong" if size == 5 else None).run(frames=4).assert_matches_golden()
