"""Does what the compiler produced compute the same as the model, as fast as it promised?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from accelcheck.backend import Artifact as Artifact
    from accelcheck.backend import Backend as Backend
    from accelcheck.backend import Job as Job
    from accelcheck.bench import Bench as Bench
    from accelcheck.build import Build as Build
    from accelcheck.errors import BadInput as BadInput
    from accelcheck.errors import CheckFailed as CheckFailed
    from accelcheck.errors import CompilerFailure as CompilerFailure
    from accelcheck.errors import MissingTool as MissingTool
    from accelcheck.errors import ToolError as ToolError
    from accelcheck.errors import Unsupported as Unsupported
    from accelcheck.hooks import hookimpl as hookimpl
    from accelcheck.models.catalog import load as load
    from accelcheck.pytest_front.matrix import matrix as matrix
    from accelcheck.result import Check as Check
    from accelcheck.result import Result as Result
    from accelcheck.targets import Target as Target

# Names load on first use, because every pytest run on the machine imports this package.
_NAMES_BY_MODULE = {
    "backend": ("Artifact", "Backend", "Job"),
    "bench": ("Bench",),
    "build": ("Build",),
    "errors": ("BadInput", "CheckFailed", "CompilerFailure", "MissingTool", "ToolError", "Unsupported"),
    "hooks": ("hookimpl",),
    "models.catalog": ("load",),
    "pytest_front.matrix": ("matrix",),
    "result": ("Check", "Result"),
    "targets": ("Target",),
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"accelcheck.{module}"), name)
    raise AttributeError(f"module 'accelcheck' has no attribute {name!r}")
