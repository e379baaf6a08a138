"""FINN's own virtual environment, whose pins clash with ours, and a developer's checkout to use in its place."""

import hashlib
import os
import shutil
import sys
import sysconfig
from functools import lru_cache
from pathlib import Path

from filelock import FileLock

from accelcheck import BadInput, MissingTool, cache
from accelcheck.plugin import process, tools
from accelcheck.worker import Worker

VERSION = "1.6.1"
_FINN = f"finn-plus=={VERSION}"
# What the transformations import, at finn-plus's own pins. Its declared list leaves out jinja2 and psutil, and brings
# Brevitas, whose pins rule out this torch. Of one torch release, pip prefers the `+cpu` build where an index has it.
_IMPORTED = (
    *("onnx==1.21.0", "onnxruntime==1.25.1", "protobuf==5.29.6", "qonnx==1.0.0", "numpy~=2.4.6", "bitstring~=4.3.1"),
    *("scipy~=1.17.0", "click~=8.1", "rich~=13.9", "pyyaml~=6.0.2", "pydantic~=2.0", "mashumaro~=3.15"),
    *("onnxscript>=0.7", "jinja2", "psutil", "torch==2.13.0"),
)
_RECIPE = "\n".join([_FINN, *_IMPORTED])
_INSTALL_LIMIT = 3600
_CHECKOUT = "ACCELCHECK_FINN_CHECKOUT"


def _prefix() -> Path:
    return tools.root() / "finn"


def _stamp() -> Path:
    """Written last, so that half an installation counts as none."""
    return _prefix() / "installed.txt"


def _is_installed() -> bool:
    return _stamp().is_file() and _stamp().read_text() == _RECIPE and _is_for_this_python()


def _is_for_this_python() -> bool:
    """Our scripts that run there are written for this Python, and another's packages are in a folder of its own."""
    packages = sysconfig.get_path("purelib", "venv", {"base": str(_prefix())})
    return Path(packages).is_dir() and (_prefix() / "bin/python").exists()


def _checkout() -> Path | None:
    if not (given := os.environ.get(_CHECKOUT)):
        return None
    # Without its __init__.py, Python would pass over the checkout and import the installed FINN.
    for needed in ("src/finn/__init__.py", "finn-rtllib"):
        if not Path(given, needed).exists():
            raise BadInput(f"{_CHECKOUT} is {given}, which has no {needed}: it is not a checkout of finn-plus")
    return Path(given).absolute()


def version() -> str:
    """The release; for a checkout, a digest of its sources as they are now, committed or not."""
    if not _is_installed():
        problem = "was installed by another Python or another accelcheck" if _stamp().is_file() else "is not installed"
        raise MissingTool(f"FINN {problem}. Run: accelcheck install finn", "finn")
    if (checkout := _checkout()) is None:
        return VERSION
    files = sorted(path for folder in ("src/finn", "finn-rtllib") for path in (checkout / folder).rglob("*"))
    digests = [f"{path.relative_to(checkout)} {cache.digest(path)}" for path in files if _is_source(path)]
    return f"checkout-{hashlib.sha256(repr(digests).encode()).hexdigest()[:16]}"


def _is_source(path: Path) -> bool:
    return path.is_file() and path.suffix != ".pyc"


def worker(script: Path) -> Worker:
    """A child process that runs `script` where `finn` can be imported. An edit to a checkout starts a new one."""
    return _worker(script, _prefix(), _checkout(), version())


@lru_cache(maxsize=2)
def _worker(script: Path, prefix: Path, checkout: Path | None, version: str) -> Worker:
    folders = [checkout / "src", checkout, checkout / "finn_xsi"] if checkout else []
    variables = {
        "PYTHONPATH": os.pathsep.join(map(str, folders)),
        # Without bytecode, importing torch takes 6 s more at every start.
        "PYTHONDONTWRITEBYTECODE": "",
        "FINN_SETTINGS": str(Path(__file__).with_name("data") / "settings.yaml"),
        "FINN_BUILD_DIR": str(cache.root()),
        "NUM_DEFAULT_WORKERS": "1",
        "ORT_DISABLE_TELEMETRY": "1",
    }
    return Worker("finn", script, prefix / "bin/python", env=variables, install="accelcheck install finn")


def install() -> str:
    tools.root().mkdir(parents=True, exist_ok=True)
    with FileLock(tools.root() / "finn.lock"):
        if not _is_installed():
            shutil.rmtree(_prefix(), ignore_errors=True)
            process.run_tool([sys.executable, "-m", "venv", _prefix()], limit=_INSTALL_LIMIT)
            # Most of their modules are never imported, and compiling them takes longer than unpacking them.
            for packages in (_IMPORTED, ("--no-deps", _FINN)):
                process.run_tool([_prefix() / "bin/pip", "install", "--no-compile", *packages], limit=_INSTALL_LIMIT)
            _stamp().write_text(_RECIPE)
    return f"finn-plus {VERSION} is in {_prefix()}"
