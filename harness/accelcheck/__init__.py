"""Does what the compiler produced compute the same as the model, as fast as it promised?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from accelcheck.errors import BadInput as BadInput
    from accelcheck.errors import CompilerFailure as CompilerFailure
    from accelcheck.errors import MissingTool as MissingTool
    from accelcheck.errors import ToolError as ToolError
    from accelcheck.errors import Unsupported as Unsupported
    from accelcheck.flow.bench import Bench as Bench
    from accelcheck.flow.build import Build as Build
    from accelcheck.flow.run import Run as Run
    from accelcheck.plugin.backend import Artifact as Artifact
    from accelcheck.plugin.backend import Backend as Backend
    from accelcheck.plugin.backend import Job as Job
    from accelcheck.plugin.loading import load as load
    from accelcheck.plugin.targets import Target as Target
    from accelcheck.pytest_front.matrix import matrix as matrix
    from accelcheck.results.check import Check as Check
    from accelcheck.results.check import CheckFailed as CheckFailed
    from accelcheck.results.result import Result as Result

hookimpl = pluggy.HookimplMarker("accelcheck")

# Names load on first use, because every pytest run on the machine imports this package.
_NAMES_BY_MODULE = {
    "flow.bench": ("Bench",),
    "flow.build": ("Build",),
    "flow.run": ("Run",),
    "plugin.backend": ("Artifact", "Backend", "Job"),
    "plugin.loading": ("load",),
    "plugin.targets": ("Target",),
    "pytest_front.matrix": ("matrix",),
    "results.check": ("Check", "CheckFailed"),
    "results.result": ("Result",),
    "errors": ("BadInput", "CompilerFailure", "MissingTool", "ToolError", "Unsupported"),
}
__all__ = ["hookimpl", *(name for names in _NAMES_BY_MODULE.values() for name in names)]


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"accelcheck.{module}"), name)
    raise AttributeError(f"module 'accelcheck' has no attribute {name!r}")
