"""The files under `--out`."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from accelcheck.errors import BadInput
from accelcheck.flow.build import Build
from accelcheck.flow.run import Run
from accelcheck.ir.frames import Frames, storable, write_arrays
from accelcheck.results.result import Result
from accelcheck.streams.reports import estimate_report, simulation_report
from accelcheck.support.writing import TrackedFolder, write_atomically

_ARRAYS = ("inputs", "expected", "outputs")
CONFIG = "final_hw_config"
_WAVES = "waves.fst"


class OutFolder:
    """`given` holds the files that the run reads, each under the stem of the out file that has its role."""

    def __init__(self, path: Path, given: Mapping[str, Path]) -> None:
        self.folder = TrackedFolder(path)
        self.given = {role: each.resolve() for role, each in given.items()}
        # A run that stops early must not leave the last one's verdict behind.
        if "result.json" in self.folder.earlier:
            (path / "result.json").unlink(missing_ok=True)
        # Refused now, and not after an hour of simulation.
        for name in ["result.json", *(f"{stem}.npy" for stem in _ARRAYS)]:
            if not self._is_given(name):
                self.folder.refuse_foreign(name)

    def _is_given(self, name: str) -> bool:
        path = self.folder.path / name
        if self.given.get(path.stem) == path.resolve():
            return True
        if path.resolve() in self.given.values():
            raise BadInput(f"{path} is read by this run, which would overwrite it; choose another --out")
        return False

    def write(self, result: Result, build: Build | None, run: Run | None) -> Result:
        """Returns the result with its files' new paths."""
        read = list(self.given.values())
        if build:
            for path in build.artifact.files:
                if not self._is_given(path.name):
                    self.folder.copy(path, path.name)
            if graph := build.artifact.graph:
                read += [*graph.sources.values(), *graph.headers.values(), *graph.memories.values()]
                self._hardware(build, run)
        if run:
            for stem, frames in zip(_ARRAYS, (run.inputs, run.expected, run.outputs), strict=True):
                if frames is not None:
                    self._arrays(stem, frames)
        result = replace(result, files=self.keep_logs(result.files, build.artifact.files if build else ()))
        self.folder.remove_stale(keep=read)
        self._json("result.json", result.to_json())
        return result

    def promising_waves(self, result: Result) -> Result:
        """The result as it will be once `add_waves` has been called."""
        return replace(result, files={**result.files, "waves": str(self.folder.path / _WAVES)})

    def add_waves(self, result: Result, waves: Path) -> Result:
        """To a result that has been written. Returns it with their path."""
        self.folder.copy(waves, _WAVES)
        result = self.promising_waves(result)
        write_atomically(self.folder.path / "result.json", _as_text(result.to_json()))
        return result

    def keep_logs(self, files: Mapping[str, str | Path], artifacts: Iterable[Path] = ()) -> dict[str, str]:
        """Copy logs and waves here, under names that no other file has. Returns their new paths by label."""
        sources, kept = {path.name: path for path in artifacts}, {}
        for label, given in files.items():
            if not (path := Path(given)).exists():
                continue
            name = path.name if sources.setdefault(path.name, path) == path else f"{path.parent.name}-{path.name}"
            kept[label] = str(self.folder.copy(path, name))
        return kept

    def _hardware(self, build: Build, run: Run | None) -> None:
        self.folder.copy(build.rtl, "rtl")
        self._json(f"{CONFIG}.json", build.config)
        self._json("report/estimate_network_performance.json", estimate_report(build.graph))
        if run and "total_cycles" in run.metrics:
            self._json("report/rtlsim_performance.json", simulation_report(build.graph, run.metrics))

    def _json(self, name: str, data: Any) -> None:
        if not self._is_given(name):
            write_atomically(self.folder.claim(name), _as_text(data))

    def _arrays(self, stem: str, frames: Frames) -> None:
        name = f"{stem}.npy" if len(frames) == 1 else f"{stem}.npz"
        if self._is_given(name):
            return
        with self.folder.writing(name) as path:
            if len(frames) == 1:
                np.save(path, storable(next(iter(frames.values()))))
            else:
                write_arrays(path, frames)


def _as_text(data: Any) -> str:
    return json.dumps(data, indent=2) + "\n"
