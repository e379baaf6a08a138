"""Which targets and backends a test runs on."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from accelcheck.errors import BadInput
from accelcheck.plugin import registry
from accelcheck.plugin.backend import Backend
from accelcheck.plugin.targets import Target


@dataclass(frozen=True)
class Pair:
    target: Target
    backend: Backend
    target_option: str
    """What `--target` takes to name the target: its file, if it was given as one."""

    @property
    def id(self) -> str:
        return f"{self.target.name}-{self.backend.name}"


class Selection:
    def __init__(self, targets: Sequence[str], backends: Sequence[str], markers: Collection[str] = ()) -> None:
        """`markers` are the words of `-m`."""
        known = sorted(registry.all_targets().values(), key=lambda each: not each.default)
        names = targets or registry.plugins().hook.accelcheck_default_targets()
        chosen = [registry.find_target(name) for name in names] if names else [each for each in known if each.default]
        asked = [registry.find_backend(name) for name in backends]
        if not targets:
            # A flow that is asked for by its marker, and has no default target, brings its first one.
            for marker in markers:
                if marker not in [target.marker for target in chosen]:
                    chosen += [each for each in known if each.marker == marker][:1]
            # A backend that fits no default target brings the first one that it does fit.
            for backend in asked:
                if not any(map(backend.fits, chosen)):
                    chosen += [each for each in known if backend.fits(each)][:1]
        files = {registry.find_target(name).name: name for name in names or () if name.lower().endswith(".toml")}
        pairs = [
            Pair(each, backend, files.get(each.name, each.name))
            for each in chosen
            for backend in asked or [registry.find_backend(each.backend)]
        ]
        self.pairs = list({pair.id: pair for pair in pairs if pair.backend.fits(pair.target)}.values())
        self.flow_markers = {each.marker for each in (*known, *chosen) if each.marker}
        if not self.pairs:
            listed = ", ".join(each.name for each in chosen)
            raise BadInput(f"no backend among {', '.join(backends) or 'the defaults'} compiles for {listed}")

    def refuse_if_lost(self, value: str) -> None:
        """`value` went to another plugin's `--target`. A target that it names must not be left out unseen."""
        words = re.findall(r"[\w.-]+", value.lower())
        for each in registry.all_targets().values():
            named = any(name.lower() in words for name in (each.name, *each.aliases))
            if named and all(pair.target.name != each.name for pair in self.pairs):
                raise BadInput(f"--target belongs to another plugin or a conftest here; use --accel-target {each.name}")

    def for_test(self, markers: Collection[str], backends: Collection[str] = ()) -> list[Pair]:
        """A test with a marker that some targets name runs only on those. Any other runs on all."""
        flows = self.flow_markers.intersection(markers)
        pairs = [pair for pair in self.pairs if not backends or pair.backend.name in backends]
        return [pair for pair in pairs if not flows or pair.target.marker in flows]
