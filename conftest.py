"""This lab's defaults, and an example of a local hook."""


def accelcheck_default_targets():
    """The targets of a run that has no --target."""
    return ["pynq"]
