"""AMD (Xilinx) FPGA boards."""

from pathlib import Path

from accelcheck import hookimpl


@hookimpl
def accelcheck_targets() -> list[Path]:
    return [Path(__file__).with_name("boards.toml")]
