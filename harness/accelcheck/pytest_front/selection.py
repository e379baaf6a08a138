"""Which targets and backends a test runs on."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from accelcheck import registry
from accelcheck.backend import Backend
from accelcheck.errors import BadInput
from accelcheck.targets import Target


@dataclass(frozen=True)
class Pair:
    target: Target
    backend: Backend

    @property
    def id(self) -> str:
        return f"{self.target.name}-{self.backend.name}"


class Selection:
    def __init__(self, targets: Sequence[str], backends: Sequence[str]) -> None:
        known = list(registry.targets().values())
        names = targets or registry.plugins().hook.accelcheck_default_targets()
        chosen = [registry.target(name) for name in names] if names else [each for each in known if each.default]
        asked = [registry.backend(name) for name in backends]
        if not targets:
            # A backend that fits no default target brings the first one that it does fit.
            for backend in (each for each in asked if not any(map(each.fits, chosen))):
                chosen += [each for each in known if backend.fits(each)][:1]
        pairs = [Pair(each, backend) for each in chosen for backend in asked or [registry.backend(each.backend)]]
        self.pairs = list({pair.id: pair for pair in pairs if pair.backend.fits(pair.target)}.values())
        self.flow_markers = {each.marker for each in (*known, *chosen) if each.marker}
        if not self.pairs:
            listed = ", ".join(each.name for each in chosen)
            raise BadInput(f"no backend among {', '.join(backends) or 'the defaults'} compiles for {listed}")

    def for_test(self, markers: Collection[str]) -> list[Pair]:
        """A test with a flow's marker, such as `vivado`, runs on that flow's targets. Any other runs on all."""
        flows = self.flow_markers.intersection(markers)
        return [pair for pair in self.pairs if not flows or pair.target.marker in flows]
