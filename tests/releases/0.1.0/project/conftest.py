"""A compiler whose faults are planted by the test that calls it."""

import accelcheck


class Desk(accelcheck.Backend):
    name = "desk"
    families = ("desk",)
    options = ("planted",)

    def version(self):
        return "1.4"

    def compile(self, job):
        fault = job.options.get("planted")
        if fault == "crash":
            raise accelcheck.CompilerFailure("desk was killed by signal 11")
        if fault == "unsupported":
            raise accelcheck.Unsupported("desk has no Gemm")

        def execute(frames):
            outputs = job.model.evaluate(frames)
            return {
                name: each[:, 1:] if fault == "shape" else each + (fault == "wrong") for name, each in outputs.items()
            }

        return accelcheck.Artifact(execute=execute)


def accelcheck_backends():
    return [Desk()]


def accelcheck_targets():
    return [accelcheck.Target(name="desk", family="desk", backend="desk")]
