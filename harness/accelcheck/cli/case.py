"""The options that say what to build and how to run it, which several commands share."""

import argparse
import runpy
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from accelcheck.errors import BadInput, choose
from accelcheck.plugin import registry

if TYPE_CHECKING:
    from accelcheck.flow.bench import Bench
    from accelcheck.flow.build import Build
    from accelcheck.models.base import Model
    from accelcheck.plugin.backend import Backend


def add_case_options(parser: argparse.ArgumentParser) -> None:
    """The options that say what to build, for every command that builds something."""
    add = parser.add_argument
    add("model", nargs="?", metavar="MODEL", help="a model file, or a built-in name such as tfc-w2a2")
    add("--target", metavar="T", help="see `accelcheck targets`")
    add("--backend", metavar="B", help="default: the target's own")
    add("--rtl", type=Path, metavar="design.toml", help="check your own RTL; needs no target")
    add("--input-type", metavar="TYPE", help="such as UINT8, for an input with no quantizer or type annotation")
    add("--dim", action="append", default=[], metavar="NAME=SIZE", help="the size of a symbolic axis")
    add("--inputs", type=Path, metavar="X.npy", help="input frames; default: generated ones")
    add("--frames", type=int, metavar="N", help="how many frames to generate")
    add("--seed", type=int, default=0, metavar="S", help="for stimulus and stalls")
    add("--engine", default="native", metavar="E", help=", ".join(registry.ENGINES))
    add("--target-fps", type=float, metavar="F", help="fold the design to reach this rate")
    add("--fifo-sizing", metavar="METHOD", help=", ".join(registry.SIZING_METHODS))
    add("--config", type=Path, metavar="FILE", help="folding and FIFO depths, such as a final_hw_config.json")
    add("--option", action="append", default=[], metavar="NAME=VALUE", help="an option of the backend")
    add("--atol", type=float, help="replace the derived bound on float outputs")
    add("--rtol", type=float, help="likewise, relative to the expected value")


def add_run_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--expect", metavar="Y.npy", help="expected outputs, or FILE.py:FUNCTION, in place of the golden model's")
    add("--stall", type=float, metavar="P", help="the chance that a port pauses; 0 runs only at full rate")
    alone = parser.add_mutually_exclusive_group().add_argument
    alone("--layers", action="store_true", help="also drive each layer alone, as is the default for hardware")
    alone("--no-layers", action="store_true", help="do not")


def run_options(options: argparse.Namespace) -> dict[str, Any]:
    """The arguments of `Build.run`."""
    given = {name: getattr(options, name) for name in ("frames", "inputs", "stall", "atol", "rtol")}
    return given | {
        "expect": _expectation(options.expect),
        "layers": False if options.no_layers else options.layers or None,
    }


def pairs(flag: str, given: list[str]) -> dict[str, str]:
    for each in given:
        if "=" not in each:
            raise BadInput(f"{flag} takes NAME=VALUE, not {each!r}")
    return {name.strip(): value.strip() for name, _, value in (each.partition("=") for each in given)}


def typed(text: str) -> Any:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            pass
    return {"true": True, "false": False}.get(text.lower(), text)


def given_options(options: argparse.Namespace) -> dict[str, Any]:
    given = {name.replace("-", "_"): typed(value) for name, value in pairs("--option", options.option).items()}
    return given if options.target_fps is None else given | {"target_fps": options.target_fps}


def backend_options(backend: Backend, options: argparse.Namespace) -> dict[str, Any]:
    # A suite runs on many backends, and each takes the options that it knows. Here the user meant this one.
    given = given_options(options)
    return {choose(f"option of {backend.name}", name, backend.options): value for name, value in given.items()}


def load_case_model(options: argparse.Namespace) -> Model:
    from accelcheck.models.axes import parse_dims
    from accelcheck.plugin.loading import load

    return load(options.model, input_type=options.input_type, dims=parse_dims(options.dim), inputs=options.inputs)


def build_case(bench: Bench, options: argparse.Namespace) -> Build:
    if options.dim and not options.model:
        raise BadInput("--dim gives the size of a model's symbolic axis, and no MODEL is given")
    model = load_case_model(options) if options.model else None
    if options.rtl:
        for flag in ("backend", "target_fps", "fifo_sizing", "config"):
            if getattr(options, flag):
                raise BadInput(f"--{flag.replace('_', '-')} is for compiling, and does not go with --rtl")
        return bench.rtl(options.rtl, model, **given_options(options))
    if model is None or bench.backend is None or bench.target is None:
        raise BadInput("give a MODEL and a --target (see `accelcheck targets`), or --rtl")
    given = backend_options(bench.backend, options)
    return bench.compile(model, config=options.config, fifo_sizing=options.fifo_sizing, **given)


def _expectation(text: str | None) -> Any:
    if text and text.endswith(".py"):
        raise BadInput(f"--expect needs the function's name too, as in {text}:FUNCTION")
    script, _, name = (text or "").rpartition(":")
    if not script.endswith(".py"):
        return text
    if not Path(script).is_file():
        raise BadInput(f"unable to read {script}: no such file")
    defined = _users_code(script, runpy.run_path, script)
    functions = {name: value for name, value in defined.items() if callable(value)}
    return partial(_users_code, script, functions[choose(f"function of {script}", name, functions)])


def _users_code(script: str, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    # An exit here would end the run with the script's own status, which may be 0.
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == script]
        raise BadInput(f"{script}{f':{lines[-1]}' if lines else ''}: {type(error).__name__}: {error}") from None
