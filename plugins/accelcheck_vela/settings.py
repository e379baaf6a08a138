"""What Vela is asked to do: a target's settings, with a test's options over them."""

import configparser
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import pydantic
from pydantic import Field

from accelcheck import BadInput, Target, Unsupported
from accelcheck.plugin import Schema, choose, in_words, read_text

_SIZES = {"u55": (32, 64, 128, 256), "u65": (256, 512), "u85": (128, 256, 512, 1024, 2048)}
_CHOICES = {
    "accelerator": [f"ethos-{product}-{macs}" for product, sizes in _SIZES.items() for macs in sizes],
    "core": ["regor", "legacy"],
    "optimise": ["Performance", "Size"],
    "offload": ["any", "all"],
}
_OURS = {
    "--accelerator-config": "use another target",
    "--config": "use the option vela_ini",
    "--system-config": "use the option system_config",
    "--memory-mode": "use the option memory_mode",
    "--output-dir": "use --out",
    "--output-format": "the checks read the TFLite output",
}


class Settings(Schema):
    accelerator: str
    system_config: str
    memory_mode: str
    vela_ini: Path | None = None
    core: str = "regor"
    optimise: str | None = None
    arena_cache_size: Annotated[int, Field(ge=0)] | None = None
    vela_options: str | tuple[str, ...] = ()
    offload: str = "any"
    time_limit: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 600.0

    @property
    def macs(self) -> int:
        return int(self.accelerator.rpartition("-")[2])

    def arguments(self, ini: Path, text: str) -> list[str]:
        """Vela's options, for a configuration file at `ini` that holds `text`."""
        sections = configparser.ConfigParser()
        try:
            sections.read_string(text, str(self.vela_ini))
        except configparser.Error as error:
            raise BadInput(f"unable to read {self.vela_ini}: {error.message}") from None

        def section(kind: str, name: str) -> str:
            known = [each.partition(".")[2] for each in sections if each.startswith(f"{kind}.")]
            return choose(f"{kind.lower()} of {self.vela_ini or 'Arm/vela.ini'}", name, known)

        if self.core == "legacy" and "u85" in self.accelerator:
            raise Unsupported("Vela's legacy core does not compile for Ethos-U85")
        values = {
            "accelerator-config": self.accelerator,
            "config": ini,
            "system-config": section("System_Config", self.system_config),
            "memory-mode": section("Memory_Mode", self.memory_mode),
            "optimise": self.optimise,
            "arena-cache-size": self.arena_cache_size,
        }
        words = [f"--{name}={value}" for name, value in values.items() if value is not None]
        if self.core == "legacy":
            words.append("--debug-force-legacy-core")
        return words + self._further_options()

    def own_ini(self) -> str | None:
        return read_text(self.vela_ini) if self.vela_ini else None

    def _further_options(self) -> list[str]:
        try:
            words = shlex.split(self.vela_options) if isinstance(self.vela_options, str) else list(self.vela_options)
        except ValueError as error:
            raise BadInput(f"vela_options: {error}") from None
        for word in words:
            if not word.startswith("--"):
                continue
            flag = word.partition("=")[0]
            # Vela takes any unambiguous start of an option's name.
            for ours, reason in _OURS.items():
                if ours.startswith(flag):
                    raise BadInput(f"vela_options cannot hold {ours}: {reason}")
        return words


def settings_of(target: Target, options: Mapping[str, Any]) -> Settings:
    given = dict(target.settings)
    if isinstance(given.get("vela_ini"), str) and target.folder:
        given["vela_ini"] = target.folder / given["vela_ini"]
    given |= options
    given |= {name: choose(name, given[name], known) for name, known in _CHOICES.items() if name in given}
    try:
        return Settings.model_validate(given)
    except pydantic.ValidationError as error:
        raise BadInput(f"the settings for {target.name}: {in_words(error)}") from None
