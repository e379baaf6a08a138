"""Turns the layers that FINN generated into a folder of RTL, and that into a stream graph."""

import math
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from accelcheck import CompilerFailure, ToolError
from accelcheck.ir import DataType
from accelcheck.rtl import input_ports
from accelcheck.streams import End, Link, Pins, Probe, Stream, StreamGraph, Unit
from accelcheck_finn.library import copy_source
from accelcheck_finn.stages import Place

Generated = dict[str, Any]
"""As `child.build` describes it."""
_STREAMER_SOURCES = ("axi/hdl/axilite.sv", "memstream/hdl/memstream.sv", "memstream/hdl/memstream_axi.sv")
_DRIVEN = re.compile(r"ap_clk|ap_rst_n|(in0|out0)_V_\w+|m_axis_0_tready")
_RESOURCES = {"LUT": "lut", "BRAM_18K": "bram18", "DSP": "dsp", "URAM": "uram"}


def gather(layers: Sequence[Generated], library: Path, generated: Path, folder: Path) -> list[str]:
    """Fill `folder` with every file of the design. Returns its HDL files in order, and notes each layer's ties."""
    folder.mkdir()
    sources: dict[str, Path] = {}
    for layer in layers:
        name, own = layer["name"], generated / layer["name"]
        # The gauge stands in for a FIFO of any depth, in FINN's sizing runs only.
        files = [Path(each) for each in layer.pop("files") if Path(each).name != "fifo_gauge.sv"]
        if layer["weight_bits"]:
            files += [*(library / each for each in _STREAMER_SOURCES), _relocated_streamer(name, own)]
        sources |= {path.name: path for path in files}
        for memory in own.glob(f"{name}_*.dat"):
            shutil.copyfile(memory, folder / memory.name)
    for name, path in sources.items():
        if not path.is_file():
            raise CompilerFailure(f"FINN lists {path} among a layer's sources, but there is no such file")
        copy_source(path, folder / name)
    names = sorted(sources, key=lambda name: not name.endswith("_pkg.sv"))
    return names + _tie_unused_inputs(layers, [folder / name for name in names], folder)


def _relocated_streamer(name: str, own: Path) -> Path:
    """FINN names the weights by their absolute path, which would tie the RTL to this folder."""
    streamer = own / f"{name}_memstream_wrapper.v"
    weights = (own / "memblock.dat").rename(own / f"{name}_weights.dat")
    text = streamer.read_text(encoding="utf-8")
    if str(own / "memblock.dat") not in text:
        raise ToolError(f"FINN's {streamer.name} no longer names its weights as accelcheck_finn/layers.py expects")
    streamer.write_text(text.replace(str(own / "memblock.dat"), weights.name), encoding="utf-8")
    return streamer


def _tie_unused_inputs(layers: Sequence[Generated], files: Sequence[Path], folder: Path) -> list[str]:
    """AXI-Lite, set selection and the double-rate clock. Returns the files that join layers to their streamers."""
    modules = [f"{each['name']}_memstream_wrapper" if each["weight_bits"] else each["name"] for each in layers]
    ports, written = input_ports(modules, files), []
    template = jinja2.Template((Path(__file__).with_name("templates") / "streamed.sv.j2").read_text())
    for layer, module in zip(layers, modules, strict=True):
        unused = [port for port in ports[module] if not _DRIVEN.fullmatch(port)]
        if layer["weight_bits"]:
            layer |= {"module": f"{layer['name']}_streamed", "ties": []}
            written.append(f"{layer['module']}.sv")
            (folder / written[-1]).write_text(template.render(layer, unused=unused) + "\n")
        else:
            layer |= {"module": module, "ties": unused}
    return written


def stream_graph(design: Mapping[str, Any], folder: Path, clock_ns: float) -> StreamGraph:
    layers, places = design["layers"], design["places"]
    links, padded = [], False
    for source, sink, place in zip([None, *layers], [*layers, None], places, strict=True):
        name = "input" if source is None else "output" if sink is None else f"{source['name']}_out"
        port = source["ports"][1] if source else layers[0]["ports"][0]
        # Padding sends the top of the next frame at once, and the layers after it pass some of that on.
        padded |= source is not None and source["op"].startswith("FMPadding")
        links.append(Link(name, _stream(port, place, padded), _end(source, 1, "out0"), _end(sink, 0, "in0")))
    weights = Pins("weights_data", "weights_valid", "weights_ready")
    return StreamGraph(
        units=tuple(map(_unit, layers)),
        links=tuple(links),
        sources={name: folder / name for name in design["sources"]},
        memories={path.name: path for path in sorted(folder.glob("*.dat"))},
        probes=tuple(
            Probe(f"{each['name']}_weights", each["name"], weights, "streamer", "compute", must_drain=False)
            for each in layers
            if each["weight_bits"]
        ),
        clock_ns=clock_ns,
    )


def _stream(port: Mapping[str, Any], place: Place, runs_ahead: bool) -> Stream:
    axes = tuple(place["axes"]) if place.get("axes") else None
    dtype = DataType.parse(port["dtype"])
    return Stream(dtype, port["lanes"], port["elements"], place.get("tensor"), axes, runs_ahead=runs_ahead)


def _end(layer: Generated | None, side: int, prefix: str) -> End | None:
    if layer is None:
        return None
    data, valid, ready = (f"{prefix}_V_{signal}" for signal in ("TDATA", "TVALID", "TREADY"))
    return End(layer["name"], Pins(data, valid, ready, layer["ports"][side]["width"]))


def _unit(layer: Generated) -> Unit:
    port = layer["ports"][0]
    return Unit(
        name=layer["name"],
        module=layer["module"],
        clocks=("ap_clk",),
        resets={"ap_rst_n": False},
        ties=dict.fromkeys(layer["ties"], 0),
        # FINN has no estimate for its width converters and FIFOs, and says 0.
        cycles=layer["cycles"] or None,
        config=layer["config"],
        resources={ours: math.ceil(layer["resources"][theirs]) for theirs, ours in _RESOURCES.items()},
        buffer_bits=layer["depth"] * port["lanes"] * DataType.parse(port["dtype"]).bits,
    )
