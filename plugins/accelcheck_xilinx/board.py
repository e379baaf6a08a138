"""The `board` stage: a run's frames through a PYNQ board, judged by the same checks as a simulation."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from accelcheck.build import Build
from accelcheck.errors import BadInput, MissingTool, choose
from accelcheck.models.base import Tolerance
from accelcheck.progress import log
from accelcheck.result import Check
from accelcheck.run import Request, Run
from accelcheck.streams import sideband
from accelcheck.streams.graph import Link
from accelcheck.streams.pack import Words, pack, unpack, words_for
from accelcheck.trial import Trial
from accelcheck_farm import ssh
from accelcheck_farm.lease import Lease
from accelcheck_farm.pool import Pool
from accelcheck_farm.settings import Farm, read_farm
from accelcheck_xilinx import on_board, vivado
from accelcheck_xilinx.design import design_of
from accelcheck_xilinx.overlay import FRAME_COUNTER, Channel, Overlay, read_overlay

_BUFFER_BYTES = 32 << 20
"""For all streams together. A Pynq-Z1 has 128 MiB of contiguous memory."""
_MOST_BYTES = 64 << 20
"""Of one run's beats, which the board holds in memory several times over."""
_BYTES_A_CYCLE = 5
"""What the DMA can be relied on to move through one 64-bit port of the processing system."""


def pool_of(farm: Farm) -> Pool:
    return Pool(farm, lambda lease: ssh.call(farm, lease, Path(on_board.__file__), {}, farm.limits.load_seconds))


@dataclass(frozen=True)
class Lane:
    """An edge link, and the DMA channel that carries it."""

    link: Link
    channel: Channel
    marked: bool
    """Whether the design's own tkeep and tlast travel in the words, as they do in our shell."""

    @property
    def frame_bytes(self) -> int:
        return self.link.stream.beats * self.channel.bits // 8

    @property
    def request(self) -> dict[str, Any]:
        return {"name": self.link.name, "dma": self.channel.dma, "frame_bytes": self.frame_bytes}

    def encode(self, frames: Any) -> str:
        words = pack(frames, self.link.stream, self.channel.bits)
        words = sideband.mark(words, self.link) if self.marked else words
        return on_board.packed(words.astype("<u8").view(np.uint8)[:, : self.channel.bits // 8].tobytes())

    def decode(self, text: str) -> Words:
        size = self.channel.bits // 8
        beats = np.frombuffer(on_board.unpacked(text), np.uint8).reshape(-1, size)
        return np.pad(beats, [(0, 0), (0, 8 * words_for(self.channel.bits) - size)]).view("<u8")


def _lanes(
    links: Sequence[Link], channels: Sequence[Channel], named: Mapping[str, str], overlay: Overlay
) -> list[Lane]:
    by_name = {channel.dma: channel for channel in channels}
    chosen = {link.name: by_name[choose("DMA", named[link.name], by_name)] for link in links if link.name in named}
    others = [link.name for link in links if link.name not in chosen]
    free = [channel for channel in channels if channel not in chosen.values()]
    if others and len(others) != len(free):
        raise BadInput(
            f"{overlay.hwh} has {len(free)} AXI DMA channels for {', '.join(others)} "
            f"({', '.join(channel.dma for channel in free) or 'none'}); name the one for each stream in `dmas`"
        )
    chosen |= dict(zip(others, free, strict=False))
    lanes = [Lane(link, chosen[link.name], overlay.counts_frames) for link in links]
    for lane in lanes:
        name, channel = lane.link.name, lane.channel
        if channel.bits < (bits := sideband.width(lane.link) if lane.marked else lane.link.stream.bits):
            raise BadInput(f"a beat of {name} has {bits} bits, and the overlay's {channel.dma} moves {channel.bits}")
        if lane.frame_bytes > min(channel.most_bytes, _BUFFER_BYTES):
            most = min(channel.most_bytes, _BUFFER_BYTES)
            raise BadInput(
                f"a frame of {name} has {lane.frame_bytes:,} bytes, and {channel.dma} moves at most {most:,}"
            )
    return lanes


def run_on_board(
    build: Build,
    frames: int | None = None,
    *,
    inputs: Any = None,
    expect: Any = None,
    atol: float | None = None,
    rtol: float | None = None,
    overlay: str | Path | None = None,
    dmas: Mapping[str, str] | None = None,
) -> Run:
    """Like `Build.run`. `overlay` is your own .bit, with its .hwh beside it, and `dmas` names its DMA for a stream."""
    design, farm = design_of(build), read_farm()
    given = read_overlay(Path(overlay), design.part) if overlay else None
    pool = pool_of(farm)
    pool.require(design.target.name)
    tolerance = None if atol is None and rtol is None else Tolerance(atol or 0.0, rtol or 0.0)
    trial = Trial(build, Request(frames, inputs, expect, None, 0, build.bench.engine, tolerance))
    session = _Session(trial, given or read_overlay(_bitstream(build, trial), design.part), dmas or {}, farm)
    try:
        answer = pool.run(design.target.name, session.exchange)
    finally:
        if pool.faults:
            build.bench.details.setdefault("board_faults", []).extend(pool.faults)
    session.judge(answer)
    return trial.run


def _bitstream(build: Build, trial: Trial) -> Path:
    try:
        with build.bench.stopwatch.stage("vivado"):
            implemented = vivado.implement(build, bitstream=True, graph=trial.graph)
    except MissingTool as error:
        word = "vivado" if "vivado" in build.bench.require else "board"
        raise MissingTool(
            f"a board needs a bitstream: give an overlay, or let Vivado build one. {error}", word
        ) from None
    if implemented.bit is None:
        build.bench.assert_passed(implemented.checks)
    assert implemented.bit is not None
    return implemented.bit


class _Session:
    """All that can be worked out without the board is, so that it is held only while it runs."""

    def __init__(self, trial: Trial, overlay: Overlay, dmas: Mapping[str, str], farm: Farm) -> None:
        self.trial, self.run, self.farm = trial, trial.run, farm
        self.bench, graph = trial.run.build.bench, trial.graph
        dmas = {
            choose("stream", name, [link.name for link in graph.inputs + graph.outputs]): dmas[name] for name in dmas
        }
        self.senders = _lanes(graph.inputs, overlay.senders, dmas, overlay)
        self.receivers = _lanes(graph.outputs, overlay.receivers, dmas, overlay)
        lanes = self.senders + self.receivers
        frame_bytes = sum(lane.frame_bytes for lane in lanes)
        if trial.frames * frame_bytes > _MOST_BYTES:
            raise BadInput(f"a run on a board holds at most {_MOST_BYTES // frame_bytes:,} frames of this design")
        room = min(
            max(1, _BUFFER_BYTES // frame_bytes), *(each.channel.most_bytes // each.frame_bytes for each in lanes)
        )
        known = self.bench.metrics.get("measured_cycles_per_frame") or graph.cycles
        pace = max(known or 0, *(lane.link.stream.beats for lane in lanes)) / (overlay.clock_mhz * 1e6)
        batch, timed = min(room, trial.frames), min(room, 1 + math.ceil(farm.limits.measure_seconds / pace))
        # Generous, since a slow design must fail `throughput` and not `liveness`.
        a_frame, spare = 20 * pace + 1e-3, 5 if known else 60
        self.request = {
            "bit": on_board.packed(overlay.bit.read_bytes()),
            "hwh": on_board.packed(overlay.hwh.read_bytes()),
            "clock_mhz": overlay.clock_mhz,
            "counter": FRAME_COUNTER if overlay.counts_frames else None,
            "frames": trial.frames,
            "batch": batch,
            "timed_frames": timed,
            "transfer_seconds": [spare, a_frame],
            "sendchannel": [lane.request | {"data": lane.encode(trial.sent[lane.link.name])} for lane in self.senders],
            "recvchannel": [lane.request for lane in self.receivers],
        }
        self.limit = farm.limits.load_seconds + spare + a_frame * trial.frames + 20 * pace * on_board.TIMINGS * timed

    def exchange(self, lease: Lease) -> dict[str, Any]:
        log.info("running %d frames on the board %s", self.trial.frames, lease.name)
        return {"board": lease.name, **ssh.call(self.farm, lease, Path(on_board.__file__), self.request, self.limit)}

    def judge(self, answer: dict[str, Any]) -> None:
        board, run = answer["board"], self.run
        self.bench.details["board"] = board
        self.bench.details.setdefault("versions", {})["pynq"] = answer["pynq"]
        run.measure(board_clock_mhz=answer["clock_mhz"])
        if "stopped" in answer:
            name, message = answer["stopped"]
            run.add(Check(name, "failed", "on-board", f"on {board}, {message}"))
            for other in ("outputs", "throughput"):
                run.add(Check(other, "failed", "on-board", f"the run on {board} did not finish; see {name}"))
            return
        run.add(Check("liveness", "passed", "on-board", f"every transfer on {board} finished"))
        words = [lane.decode(text) for lane, text in zip(self.receivers, answer["outputs"], strict=True)]
        received = {}
        for lane, beats in zip(self.receivers, words, strict=True):
            received[lane.link.name] = unpack(beats, lane.link.stream)
            if lane.marked and (wrong := sideband.first_wrong(beats, lane.link)):
                run.add(Check("protocol", "failed", "on-board", f"{lane.link.name}, beat {wrong[0]}: {wrong[1]}"))
        self.trial.run.judge_outputs(self.trial.compare(received), "on-board")
        if not answer["repeats"] and run.checks["outputs"].status == "passed":
            run.add(
                Check("outputs", "failed", "on-board", f"right at first, but on {board} the same frames then differed")
            )
        self._judge_throughput(answer)

    def _judge_throughput(self, answer: dict[str, Any]) -> None:
        """From the time that more frames add to that of one, so that latency and the driver's own time cancel."""
        run, frames, seconds = self.run, answer["more_frames"], answer["more_seconds"]
        if not frames or seconds < self.farm.limits.measure_seconds / 10:
            run.add(Check.skipped("throughput", f"the longest transfer, of {frames + 1} frames, was too short to time"))
            return
        cycles = seconds / frames * answer["clock_mhz"] * 1e6
        run.measure(board_cycles_per_frame=cycles, board_fps=frames / seconds)
        # Not on the bench, where baselines hold the simulation's exact figure under this name.
        run.metrics["measured_cycles_per_frame"] = cycles
        run.judge_throughput("on-board")
        moved = max(sum(lane.frame_bytes for lane in lanes) for lanes in (self.senders, self.receivers))
        limited = "tlast made the host restart the DMA" if answer["rearmed"] else None
        limited = limited or ("the DMA can move no more" if moved / cycles > _BYTES_A_CYCLE else None)
        if limited and run.checks["throughput"].status == "failed":
            run.add(Check.skipped("throughput", f"{cycles:,.1f} cycles a frame says nothing of the design: {limited}"))
