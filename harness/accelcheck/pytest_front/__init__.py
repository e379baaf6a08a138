"""The pytest plugin, and what other pytest plugins may ask of it. Every pytest run on the machine imports this."""

from accelcheck.pytest_front.queries import describe, run_problems, uses_accelcheck

__all__ = ["describe", "run_problems", "uses_accelcheck"]
