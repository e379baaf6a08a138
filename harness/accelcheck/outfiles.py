"""The files under `--out`."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from accelcheck.build import Build
from accelcheck.errors import BadInput
from accelcheck.models.frames import Frames, write_arrays
from accelcheck.owned import OwnedFolder, write_atomically
from accelcheck.result import Result
from accelcheck.run import Run
from accelcheck.streams.reports import estimate_report, simulation_report

_ARRAYS = ("inputs", "expected", "outputs")
CONFIG = "final_hw_config"


class OutFolder:
    """`given` holds the files that the run reads, each under the stem of the out file that has its role."""

    def __init__(self, path: Path, given: Mapping[str, Path]) -> None:
        self.folder = OwnedFolder(path)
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

    def keep_logs(self, files: Mapping[str, str | Path], artifacts: Iterable[Path] = ()) -> dict[str, str]:
        """Copy logs and waves here, under names that no other file has. Returns their new paths by label."""
        sources, kept = {path.name: path for path in artifacts}, {}
        for label, path in ((label, Path(path)) for label, path in files.items() if Path(path).exists()):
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
            write_atomically(self.folder.claim(name), json.dumps(data, indent=2) + "\n")

    def _arrays(self, stem: str, frames: Frames) -> None:
        name = f"{stem}.npy" if len(frames) == 1 else f"{stem}.npz"
        if self._is_given(name):
            return
        if len(frames) == 1:
            np.save(self.folder.claim(name), next(iter(frames.values())))
        else:
            write_arrays(self.folder.claim(name), frames)
