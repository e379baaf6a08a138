"""Draws mutants of a build, runs each as a test would, and tells what became of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from multiprocessing.pool import ThreadPool
from typing import Any

import numpy as np

from accelcheck.errors import BadInput, ToolError
from accelcheck.flow.bench import Bench
from accelcheck.flow.build import Build
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.mutation import memories, ports
from accelcheck.mutation.mutant import Mutant, Sites
from accelcheck.results.check import Check
from accelcheck.stimulus.ranges import Ranges

Drawn = tuple[Build, str, Mutant]
"""The healthy build, the kind of fault, and the fault."""


def sites_of(build: Build) -> Sites:
    design, model, backend = build.graph, build.model, build.backend
    ranges = Ranges(model.graph, model.inputs) if isinstance(model, OnnxModel) else None
    own = backend.mutants(design, ranges) if backend and ranges else {}
    return {**ports.sites(design, ranges), **({} if "weight" in own else memories.sites(design)), **own}


def draw(builds: Sequence[Build], kinds: Sequence[str], each: int, seed: int) -> list[Drawn]:
    """`each` mutants of every kind, from the builds that have a place for it in turn. Places are equally likely."""
    sites, drawn = [sites_of(build) for build in builds], []
    for kind in kinds:
        rng = np.random.default_rng([seed, *kind.encode()])
        places = [(build, found[kind]) for build, found in zip(builds, sites, strict=True) if found.get(kind)]
        for turn in range(each if places else 0):
            build, found = places[turn % len(places)]
            drawn.append((build, kind, found[int(rng.integers(len(found)))](rng)))
    return drawn


def planted(build: Build, mutant: Mutant) -> Build:
    """The build with this fault in it, on a bench of its own."""
    old = build.bench
    bench = Bench(old.target, old.backend, engine=old.engine, seed=old.seed)
    folder, design = bench.new_folder("mutant"), build.graph
    changed = {}
    for index, (name, text) in enumerate(mutant.memories().items()):
        changed[name] = folder / f"memory{index}"
        changed[name].write_bytes(text.encode("latin-1"))
    units = (
        replace(unit, parameters={**unit.parameters, **mutant.parameters}) if unit.name == mutant.unit else unit
        for unit in design.units
    )
    design = replace(design, units=tuple(units), memories={**design.memories, **changed})
    if mutant.port_fault:
        design = ports.wrapped(design, mutant.port_fault, folder)
    return build.variant(replace(build.artifact, graph=design), bench)


@dataclass(frozen=True)
class Fate:
    kind: str
    mutant: Mutant
    failed: tuple[Check, ...]
    only_alone: bool
    """Whether the whole design passed, and it took a layer driven alone."""
    named: bool
    """Whether the verdict names the layer that holds the fault."""

    @property
    def status(self) -> str:
        if self.mutant.equivalent:
            return "equivalent"
        return "caught" if self.failed else "survived"


def fate(build: Build, kind: str, mutant: Mutant, **run_options: Any) -> Fate:
    run = planted(build, mutant).run(**run_options)
    failed, layer = tuple(check for check in run.checks.values() if check.failed), run.details.get("wrong_layer", {})
    if failed and mutant.equivalent:
        what = f"{mutant.unit} {mutant.description}, which cannot show, as {mutant.equivalent}"
        raise ToolError(f"a false alarm or a false proof: {what}. Yet {failed[0]}")
    return Fate(kind, mutant, failed, layer.get("only_alone", False), mutant.unit in layer.get("units", ()))


def refuse_unhealthy(drawn: Sequence[Drawn], **run_options: Any) -> None:
    """A run that fails without a fault would catch every mutant. The wrappers must not be faults either."""
    blanks = {
        (build, mutant.port_fault and (0, "stall" if kind == "stall" else "swap", 0)): None
        for build, kind, mutant in drawn
    }
    for build, port_fault in sorted(blanks, key=lambda blank: bool(blank[1])):
        if failed := fate(build, "", Mutant("", "", port_fault=port_fault), **run_options).failed:
            where = " inside the wrappers that plant faults at its ports" if port_fault else ""
            raise BadInput(f"the design fails with no fault planted{where}, so mutants would show nothing. {failed[0]}")


def in_parallel(work: Callable[..., Any], drawn: Sequence[Drawn], jobs: int) -> Iterator[Any]:
    """Threads will do, as the time goes to the simulator's own processes."""
    with ThreadPool(jobs) as pool:
        yield from pool.imap(lambda each: work(*each), drawn)


def tally(fates: Sequence[Fate]) -> dict[str, dict[str, int]]:
    """Counts for each kind, and for all."""
    groups = {
        kind: [each for each in fates if each.kind == kind] for kind in dict.fromkeys(each.kind for each in fates)
    }
    return {
        kind: {
            "mutants": len(group),
            "equivalent": sum(each.status == "equivalent" for each in group),
            "caught whole": sum(each.status == "caught" and not each.only_alone for each in group),
            "caught alone": sum(each.only_alone for each in group),
            "survived": sum(each.status == "survived" for each in group),
            "layer named": sum(each.named for each in group),
        }
        for kind, group in (groups | {"all": list(fates)}).items()
    }
