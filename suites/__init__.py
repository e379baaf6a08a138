"""The verification suites: `pytest --pyargs accelcheck_suites`."""
