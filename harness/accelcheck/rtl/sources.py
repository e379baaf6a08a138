"""Gathers a design's files from design.toml and from `.f` lists."""

import glob
import graphlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from accelcheck.errors import BadInput, unknown
from accelcheck.rtl.schema import DesignKeys, Placed, about
from accelcheck.support.userfiles import read_text

_LISTS = (".f", ".flist", ".vc", ".lst", ".list", ".txt")
_HEADERS = (".vh", ".svh", ".h")
_FOREIGN = (".vhd", ".vhdl", ".xci", ".c", ".cc", ".cpp", ".dcp", ".edf")
_WITH_VALUE = ("-f", "-F", "-v", "-y", "-I", "-D", "-incdir", "-define", "-top", "--top", "--top-module", "--timescale")
_IGNORED = ("-sv", "-W", "-timescale", "--timescale", "-top", "--top", "+v2k", "+librescan", "--no-timing", "--timing")
_QUOTED = r'"(?:\\.|[^"\\\n])*"'


def _absolute(path: Path) -> Path:
    """Without `..`. Links are followed only where `..` would otherwise lead elsewhere."""
    plain = Path(os.path.normpath(path.absolute()))
    return plain if plain.resolve() == path.resolve() else path.resolve()


def matching(pattern: str, folder: Path) -> list[Path]:
    """What a path or a glob names. Finding nothing is an error."""
    pattern = os.path.expanduser(pattern.replace("\\", "/"))  # noqa: PTH111 (Path's raises for an unknown user)
    if os.path.exists(folder / pattern):  # noqa: PTH110 (Path's raises for a name that is too long)
        return [_absolute(folder / pattern)]
    # Path.glob takes no absolute pattern.
    if found := sorted(glob.glob(pattern, root_dir=folder, recursive=True)):  # noqa: PTH207
        return [_absolute(folder / name) for name in found]
    beside = (folder / pattern).parent
    if beside.is_dir() and not glob.has_magic(pattern):
        raise BadInput(f"in {beside}: {unknown('file', Path(pattern).name, (each.name for each in beside.iterdir()))}")
    raise BadInput(f"nothing matches {pattern!r} in {folder}")


def _packages_first(files: list[Path]) -> list[Path]:
    """A glob gives no order, and a package must compile before its users. A wrong guess is only a compile error."""
    texts = {path: path.read_text(errors="replace") for path in files}
    homes = {name: path for path in files for name in re.findall(r"^\s*package\s+(\w+)\s*;", texts[path], re.M)}
    needs = {
        path: [homes[name] for name in re.findall(r"\b(\w+)::", texts[path]) if homes.get(name, path) != path]
        for path in homes.values()
    }
    try:
        return list(dict.fromkeys([*graphlib.TopologicalSorter(needs).static_order(), *files]))
    except graphlib.CycleError:
        return files


@dataclass
class Sources:
    folder: Path
    """The one that holds design.toml."""
    files: list[Path] = field(default_factory=list)
    include_folders: list[Path] = field(default_factory=list)
    libraries: list[Path] = field(default_factory=list)
    """Folders with a file for each module."""
    defines: dict[str, str] = field(default_factory=dict)

    def add(self, found: list[Path], open_lists: tuple[Path, ...] = ()) -> None:
        if len(found) == 1 and found[0].is_dir():
            found = sorted(path for path in found[0].iterdir() if path.suffix.lower() in (".v", ".sv", *_HEADERS))
        hdl = []
        for path in filter(Path.is_file, found):
            suffix = path.suffix.lower()
            if suffix in _FOREIGN:
                raise BadInput(f"{path.name} is not Verilog or SystemVerilog, and only those are simulated")
            if suffix in _LISTS:
                self._read_list(path, open_lists)
            elif suffix in _HEADERS and len(found) > 1:
                self.include_folders.append(path.parent)
            elif suffix != ".vlt":
                hdl.append(path)
        known = {path.resolve() for path in self.files}
        try:
            self.files += [path for path in _packages_first(hdl) if path.resolve() not in known]
        except OSError as error:
            raise BadInput(f"unable to read {error.filename}: {error.strerror}") from None

    def define(self, name: str, value: str) -> None:
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or not value.isprintable():
            raise BadInput(f"{name!r} cannot be defined as {value!r}: a macro has a plain name and one line of text")
        self.defines[name] = value

    def _read_list(self, path: Path, open_lists: tuple[Path, ...]) -> None:
        if path.resolve() in open_lists:
            raise BadInput(f"{path.name} lists itself")
        words = _words(path)
        for line, word in words:
            try:
                flag = word if word in _WITH_VALUE else ""
                if flag and not (word := next(words, (0, ""))[1]):
                    raise BadInput(f"{flag} needs a value")
                self._obey(flag, _expanded(word), path, (*open_lists, path.resolve()))
            except Placed:
                raise
            except BadInput as error:
                raise Placed(f"{path}:{line}: {error}") from None

    def _obey(self, flag: str, word: str, path: Path, open_lists: tuple[Path, ...]) -> None:
        values = [word]
        if not flag and word.startswith(("+incdir+", "+define+", "+libext+")):
            flag, *values = filter(None, word.split("+"))
        elif not flag and word.startswith(("-I", "-D")):
            flag, values = word[:2], [word[2:]]
        elif (flag or word).startswith(_IGNORED):
            return
        elif not flag and word.startswith(("-", "+")):
            raise unknown("option", word, ("+incdir+", "+define+", "+libext+", "-f", "-F", "-v", "-y", "-I", "-D"))
        for value in values:
            if flag.endswith(("define", "-D")):
                self.define(*value.partition("=")[::2])
            elif flag.endswith(("incdir", "-I")):
                self.include_folders += self._listed(value, path)
            elif flag == "-y":
                self.libraries += self._listed(value, path)
            elif flag in ("-f", "-F"):
                for each in self._listed(value, path):
                    self._read_list(each, open_lists)
            elif flag != "libext":
                self.add(self._listed(value, path), open_lists)

    def _listed(self, name: str, path: Path) -> list[Path]:
        """Tools differ on what a list's paths start from: the list's folder, or the one that they are run in."""
        try:
            return matching(name, path.parent)
        except BadInput as error:
            try:
                return matching(name, self.folder)
            except BadInput:
                raise error from None


def _words(path: Path) -> Iterator[tuple[int, str]]:
    def blanked(found: re.Match[str]) -> str:
        return found[0] if found[0].startswith('"') else "\n" * found[0].count("\n")

    text = re.sub(rf"{_QUOTED}|(?<!\S)(?:/\*(?s:.*?)\*/|(?://|#).*)", blanked, read_text(path))
    for number, line in enumerate(text.split("\n"), 1):
        # A path with spaces needs no quotes on a line of its own.
        alone = os.path.isfile(path.parent / line.strip())  # noqa: PTH113 (Path's raises for a long line)
        for word in [line.strip()] if alone else re.findall(rf'(?:\\"|{_QUOTED}|\S)+', line):
            if word != "\\":
                yield number, re.sub(r'\\(")|"', r"\1", word)


def _expanded(word: str) -> str:
    def value(found: re.Match[str]) -> str:
        if (name := found[0].strip("${}()")) not in os.environ:
            raise BadInput(f"the environment variable {name} is not set")
        return os.environ[name]

    return word if word.startswith(("+define+", "-D")) else re.sub(r"\$(?:\w+|\{\w+\}|\(\w+\))", value, word)


def gather(path: Path, keys: DesignKeys) -> Sources:
    sources = Sources(_absolute(path.parent))
    with about(path, "include_folders"):
        for name in keys.include_folders:
            for folder in matching(name, sources.folder):
                if not folder.is_dir():
                    raise BadInput(f"{folder} is not a folder")
                sources.include_folders.append(folder)
    with about(path, "sources"):
        for pattern in keys.sources:
            sources.add(matching(pattern, sources.folder))
        if not sources.files:
            raise BadInput("these name no Verilog or SystemVerilog file")
    for name, value in keys.defines.items():
        with about(path, "defines", name):
            if value is False:
                sources.defines.pop(name, None)
            else:
                sources.define(name, "1" if value is True else str(value))
    return sources
