"""A backend in a package of its own: ONNX's reference evaluator, run as if it were a compiler."""

from importlib.metadata import version

import accelcheck


class Reference(accelcheck.Backend):
    name = "reference"
    families = ("cpu",)

    def version(self):
        return version("onnx")

    def compile(self, job):
        # Imported here, because accelcheck loads every plugin in every run.
        import numpy as np
        from onnx.reference import ReferenceEvaluator

        model = job.model
        if not hasattr(model, "proto") or any(node.domain for node in model.proto.graph.node):
            raise accelcheck.Unsupported("the reference evaluator takes only standard ONNX operators")
        if any(model.graph.tensors[port.name].shape != (1, *port.frame_shape) for port in model.inputs):
            raise accelcheck.Unsupported("this example takes only a batch of one")
        evaluator = ReferenceEvaluator(model.proto)

        def run(frame):
            try:
                return evaluator.run(None, {name: array[None] for name, array in frame.items()})
            except Exception as error:
                raise accelcheck.CompilerFailure(f"the evaluator raised {error!r}") from error

        def execute(frames):
            results = [run(dict(zip(frames, row, strict=True))) for row in zip(*frames.values(), strict=True)]
            return {port.name: np.concatenate([each[i] for each in results]) for i, port in enumerate(model.outputs)}

        return accelcheck.Artifact(execute=execute)


@accelcheck.hookimpl
def accelcheck_backends():
    return [Reference()]
