"""The ports of generated Verilog, as Verilator reads them."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from accelcheck.rtl.elaborate import read_netlist
from accelcheck.rtl.netlist import source_name
from accelcheck.streams.wiring import identifier


def input_ports(modules: Sequence[str], files: Sequence[Path]) -> dict[str, list[str]]:
    """The inputs of each of these modules. `files` hold them and all that they need, in the order that they compile."""
    # One top above them all, so that one run of Verilator serves.
    instances = "".join(f"{identifier(module)} u{index} ();\n" for index, module in enumerate(modules))
    with tempfile.TemporaryDirectory() as scratch:
        (top := Path(scratch, "ac_ports.sv")).write_text(f"module ac_ports;\n{instances}endmodule\n")
        paths = [path.absolute() for path in files]
        netlist = read_netlist(["--top-module", "ac_ports", *paths, top], Path(scratch))
    found = {source_name(module): module for module in netlist.modules}
    return {name: [port.name for port in netlist.ports(found[name]) if port.is_input] for name in modules}
