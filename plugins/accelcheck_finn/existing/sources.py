"""Collects the stitched Verilog of a build and its memory files, whose paths are those of the machine that made it."""

import re
import shutil
from pathlib import Path, PurePosixPath

from accelcheck import Unsupported
from accelcheck.plugin import read_text
from accelcheck_finn.library import reworded

LIST = "stitched_ip/all_verilog_srcs.txt"
_VENDOR = re.compile(r"\.vhdl?$|^xpm_|axis_data_fifo")
# A memory file, or the start of the names of a layer's threshold files.
_MEMORY = re.compile(r'"(\.?/[^"\n]*(?:\.dat|_))"')


class Sources:
    def __init__(self, build: Path, folder: Path) -> None:
        """Copies into `folder`."""
        self.build, self.folder = build, folder
        self.files: dict[str, list[Path]] = {}
        for path in sorted(filter(Path.is_file, build.rglob("*"))):
            self.files.setdefault(path.name, []).append(path)
        self.hdl: dict[str, Path] = {}
        self.headers: dict[str, Path] = {}
        self.memories: dict[str, Path] = {}
        listed = [PurePosixPath(line.strip()) for line in read_text(build / LIST).splitlines() if line.strip()]
        for source in sorted(listed, key=lambda each: not each.name.endswith("_pkg.sv")):
            if _VENDOR.search(source.name):
                raise Unsupported(f"{source.name} is VHDL or AMD's own IP, which only Vivado simulates")
            if source.suffix in (".v", ".sv", ".vh", ".svh"):
                self._copy(self._find(source))

    def _find(self, listed: PurePosixPath) -> Path:
        """The file in the build whose path ends most like this one; else the path itself, on the same machine."""

        def shared(path: Path) -> int:
            pairs = zip(reversed(path.parts), reversed(listed.parts), strict=False)
            return next((count for count, (ours, theirs) in enumerate(pairs) if ours != theirs), len(listed.parts))

        candidates = self.files.get(listed.name, [])
        nearest = [path for path in candidates if shared(path) == max(map(shared, candidates))]
        # Every layer calls its weights memblock.dat, so that name alone says nothing.
        if len({path.read_bytes() for path in nearest}) == 1 and (
            listed.name != "memblock.dat" or shared(nearest[0]) > 1
        ):
            return nearest[0]
        if listed.is_absolute() and Path(listed).is_file():
            return Path(listed)
        raise Unsupported(
            f"the design needs {listed}; copy its folder {listed.parent.name} to anywhere in {self.build}"
        )

    def _copy(self, path: Path) -> None:
        text = _MEMORY.sub(lambda found: f'"{self._memory(PurePosixPath(found[1]))}"', read_text(path))
        (self.folder / path.name).write_text(reworded(path.name, text), encoding="utf-8")
        (self.headers if path.suffix.endswith("h") else self.hdl)[path.name] = self.folder / path.name

    def _memory(self, listed: PurePosixPath) -> str:
        """Copies the files that a path in the RTL stands for, and returns the path to read them by."""
        names = [listed.name]
        if listed.suffix != ".dat":
            beside = [path.name for path in Path(listed.parent).glob("*.dat")] if listed.is_absolute() else []
            names = [name for name in (*self.files, *beside) if name.startswith(f"{listed.name}threshs_")]
        for name in names or [f"{listed.name}threshs_0_0.dat"]:
            copy = self.memories[f"{listed.parent.name}_{name}"] = self.folder / f"{listed.parent.name}_{name}"
            shutil.copyfile(self._find(listed.with_name(name)), copy)
        return f"{listed.parent.name}_{listed.name}"
