"""The files under `--out`."""

import json
import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from accelcheck.build import Build
from accelcheck.errors import BadInput
from accelcheck.models.base import Frames
from accelcheck.result import Result
from accelcheck.run import Run
from accelcheck.streams.reports import estimate_report, simulation_report

_MANIFEST = ".accelcheck-files"


class OutFolder:
    """Keeps a list of what it wrote, so that a later run removes its stale files and nothing else."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            path.mkdir(parents=True, exist_ok=True)
            (path / _MANIFEST).touch()
        except OSError as error:
            raise BadInput(f"unable to write to {path}: {error.strerror}") from None
        self.earlier = set((path / _MANIFEST).read_text(encoding="utf-8").splitlines())
        self.written: set[str] = set()
        self.kept: set[Path] = set()
        # A run that stops early must not leave the last one's verdict behind.
        if "result.json" in self.earlier:
            (path / "result.json").unlink(missing_ok=True)

    def write(self, result: Result, build: Build | None, run: Run | None, keep: Iterable[Path | str | None]) -> Result:
        """Returns the result with its files' new paths. The files in `keep` were given to the run, and stay."""
        self.kept = {Path(each).resolve() for each in keep if each}
        if build:
            for path in build.artifact.files:
                self._copy(path, path.name)
            if build.artifact.graph:
                self._hardware(build, run)
        if run:
            for name, frames in (("inputs", run.inputs), ("expected", run.expected), ("outputs", run.outputs)):
                if frames is not None:
                    self._arrays(name, frames)
        files = {label: str(self._copy(Path(path), Path(path).name)) for label, path in result.files.items()}
        result = replace(result, files=files)
        for stale in ((self.path / name).resolve() for name in self.earlier - self.written):
            if stale.is_file() and stale.is_relative_to(self.path.resolve()) and stale not in self.kept:
                stale.unlink()
        self.earlier = {name for name in self.earlier if (self.path / name).exists()}
        self._json("result.json", result.to_json())
        return result

    def _hardware(self, build: Build, run: Run | None) -> None:
        self._copy(build.rtl, "rtl")
        self._json("final_hw_config.json", build.config)
        self._json("report/estimate_network_performance.json", estimate_report(build.graph))
        if run and "total_cycles" in run.metrics:
            self._json("report/rtlsim_performance.json", simulation_report(build.graph, run.metrics))

    def _claim(self, name: str) -> Path:
        self.written.add(name)
        (self.path / _MANIFEST).write_text("\n".join(sorted(self.earlier | self.written)), encoding="utf-8")
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        return self.path / name

    def _copy(self, source: Path, name: str) -> Path:
        target = self.path / name
        if source.is_dir():
            for each in sorted(source.iterdir()):
                self._copy(each, f"{name}/{each.name}")
        elif name in self.earlier | self.written or not target.exists():
            shutil.copyfile(source, self._claim(name))
        elif target.read_bytes() != source.read_bytes():
            raise BadInput(f"{target} exists, and accelcheck did not write it; choose another --out")
        return target

    def _json(self, name: str, data: Any) -> None:
        self._claim(name).write_text(json.dumps(data, indent=2) + "\n")

    def _arrays(self, stem: str, frames: Frames) -> None:
        name = f"{stem}.npy" if len(frames) == 1 else f"{stem}.npz"
        if (self.path / name).resolve() in self.kept:
            return
        if len(frames) == 1:
            np.save(self._claim(name), next(iter(frames.values())))
        else:
            np.savez(self._claim(name), allow_pickle=False, **frames)
