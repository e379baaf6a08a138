"""The `board` stage: a run's frames through a PYNQ board, judged by the same checks as a simulation."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from accelcheck import BadInput, Build, Check, MissingTool, Run
from accelcheck.ir import Frames, frame_count
from accelcheck.plugin import Device, Findings, Judgement, Observation, choose, log
from accelcheck.streams import (
    Host,
    Link,
    StreamGraph,
    Words,
    first_misplaced,
    marked,
    pack,
    payload_bits,
    unpack,
    words_for,
)
from accelcheck_xilinx import on_board, vivado
from accelcheck_xilinx.design import design_of
from accelcheck_xilinx.farm import ssh
from accelcheck_xilinx.farm.lease import Lease
from accelcheck_xilinx.farm.pool import Pool
from accelcheck_xilinx.farm.settings import Farm, read_farm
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
class Route:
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
        words = marked(words, self.link) if self.marked else words
        return on_board.packed(words.astype("<u8").view(np.uint8)[:, : self.channel.bits // 8].tobytes())

    def decode(self, text: str) -> Words:
        size = self.channel.bits // 8
        beats = np.frombuffer(on_board.unpacked(text), np.uint8).reshape(-1, size)
        return np.pad(beats, [(0, 0), (0, 8 * words_for(self.channel.bits) - size)]).view("<u8")


def _routes(
    links: Sequence[Link], channels: Sequence[Channel], named: Mapping[str, str], overlay: Overlay
) -> list[Route]:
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
    routes = [Route(link, chosen[link.name], overlay.counts_frames) for link in links]
    for route in routes:
        name, channel = route.link.name, route.channel
        if channel.bits < (bits := payload_bits(route.link) if route.marked else route.link.stream.bits):
            raise BadInput(f"a beat of {name} has {bits} bits, and the overlay's {channel.dma} moves {channel.bits}")
        if route.frame_bytes > min(channel.most_bytes, _BUFFER_BYTES):
            most = min(channel.most_bytes, _BUFFER_BYTES)
            raise BadInput(
                f"a frame of {name} has {route.frame_bytes:,} bytes, and {channel.dma} moves at most {most:,}"
            )
    return routes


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

    def board_for(host: Host) -> Board:
        loaded = given or read_overlay(_bitstream(build, host.design), design.part)
        return Board(host, loaded, dmas or {}, farm, partial(pool.run, design.target.name), build.highest_metrics)

    try:
        return build.run_on(board_for, frames=frames, inputs=inputs, expect=expect, atol=atol, rtol=rtol)
    finally:
        if pool.faults:
            build.details.setdefault("board_faults", []).extend(pool.faults)


def _bitstream(build: Build, graph: StreamGraph) -> Path:
    try:
        with build.bench.logbook.stopwatch.stage("vivado"):
            implemented = vivado.implement(build, bitstream=True, graph=graph)
    except MissingTool as error:
        word = "vivado" if "vivado" in build.bench.require else "board"
        raise MissingTool(
            f"a board needs a bitstream: give an overlay, or let Vivado build one. {error}", word
        ) from None
    if implemented.bit is None:
        build.bench.logbook.assert_passed(implemented.checks)
    assert implemented.bit is not None
    return implemented.bit


class Board(Device):
    """All that can be worked out without the board is, so that it is held only while it runs."""

    def __init__(
        self,
        host: Host,
        overlay: Overlay,
        dmas: Mapping[str, str],
        farm: Farm,
        with_lease: Callable[[Callable[[Lease], dict[str, Any]]], dict[str, Any]],
        metrics: Mapping[str, float],
    ) -> None:
        """`metrics` are what is known of the design so far, from which its pace is foreseen."""
        self.host, self.overlay, self.farm, self.with_lease = host, overlay, farm, with_lease
        graph = host.design
        self.known_cycles = metrics.get("measured_cycles_per_frame") or graph.cycles
        dmas = {
            choose("stream", name, [link.name for link in graph.inputs + graph.outputs]): dmas[name] for name in dmas
        }
        self.senders = _routes(graph.inputs, overlay.senders, dmas, overlay)
        self.receivers = _routes(graph.outputs, overlay.receivers, dmas, overlay)

    def run(self, frames: Frames) -> Observation:
        sent, count = self.host.send(frames), frame_count(frames)
        request, limit = self._request(sent, count)

        def exchange(lease: Lease) -> dict[str, Any]:
            log.info("running %d frames on the board %s", count, lease.name)
            return {"board": lease.name, **ssh.call(self.farm, lease, Path(on_board.__file__), request, limit)}

        self.answer = answer = self.with_lease(exchange)
        board = answer["board"]
        observation = Observation(
            None,
            "on-board",
            metrics={"board_clock_mhz": answer["clock_mhz"]},
            details={"board": board, "versions": {"pynq": answer["pynq"]}},
        )
        if "stopped" in answer:
            name, message = answer["stopped"]
            stop = Check(name, "failed", "on-board", f"on {board}, {message}")
            return replace(observation, checks=[stop], stopped_by=name)
        checks, received = [Check("liveness", "passed", "on-board", f"every transfer on {board} finished")], {}
        for route, text in zip(self.receivers, answer["outputs"], strict=True):
            beats = route.decode(text)
            received[route.link.name] = unpack(beats, route.link.stream)
            if route.marked and (wrong := first_misplaced(beats, route.link)):
                checks.append(
                    Check("protocol", "failed", "on-board", f"{route.link.name}, beat {wrong[0]}: {wrong[1]}")
                )
        outputs, integers = self.host.outputs(frames, received), self.host.integers(sent, received)
        return self._with_rate(replace(observation, outputs=outputs, integers=integers, checks=checks))

    def examine(self, judgement: Judgement) -> Findings:
        if judgement.check.failed or self.answer["repeats"]:
            return Findings()
        message = f"right at first, but on {self.answer['board']} the same frames then differed"
        return Findings(checks=[Check("outputs", "failed", "on-board", message)])

    def _request(self, sent: Frames, count: int) -> tuple[dict[str, Any], float]:
        """What the runner on the board is asked to do, and the seconds that it gets."""
        overlay, limits, routes = self.overlay, self.farm.limits, self.senders + self.receivers
        frame_bytes = sum(route.frame_bytes for route in routes)
        if count * frame_bytes > _MOST_BYTES:
            raise BadInput(f"a run on a board holds at most {_MOST_BYTES // frame_bytes:,} frames of this design")
        room = min(
            max(1, _BUFFER_BYTES // frame_bytes), *(each.channel.most_bytes // each.frame_bytes for each in routes)
        )
        pace = max(self.known_cycles or 0, *(route.link.stream.beats for route in routes)) / (overlay.clock_mhz * 1e6)
        batch, timed = min(room, count), min(room, 1 + math.ceil(limits.measure_seconds / pace))
        # Generous, since a slow design must fail `throughput` and not `liveness`.
        a_frame, spare = 20 * pace + 1e-3, 5 if self.known_cycles else 60
        request = {
            "bit": on_board.packed(overlay.bit.read_bytes()),
            "hwh": on_board.packed(overlay.hwh.read_bytes()),
            "clock_mhz": overlay.clock_mhz,
            "counter": FRAME_COUNTER if overlay.counts_frames else None,
            "frames": count,
            "batch": batch,
            "timed_frames": timed,
            "transfer_seconds": [spare, a_frame],
            "sendchannel": [route.request | {"data": route.encode(sent[route.link.name])} for route in self.senders],
            "recvchannel": [route.request for route in self.receivers],
        }
        return request, limits.load_seconds + spare + a_frame * count + 20 * pace * on_board.TIMINGS * timed

    def _with_rate(self, observation: Observation) -> Observation:
        """From the time that more frames add to that of one, so that latency and the driver's own time cancel."""
        answer = self.answer
        frames, seconds = answer["more_frames"], answer["more_seconds"]
        if not frames or seconds < self.farm.limits.measure_seconds / 10:
            reason = f"the longest transfer, of {frames + 1} frames, was too short to time"
            return replace(observation, checks=[*observation.checks, Check.skipped("throughput", reason)])
        cycles = seconds / frames * answer["clock_mhz"] * 1e6
        moved = max(sum(route.frame_bytes for route in routes) for routes in (self.senders, self.receivers))
        limited_by = ""
        if answer["rearmed"]:
            limited_by = "tlast made the host restart the DMA"
        elif moved / cycles > _BYTES_A_CYCLE:
            limited_by = "the DMA can move no more"
        metrics = {**observation.metrics, "board_fps": frames / seconds}
        return replace(observation, cycles_per_frame=cycles, rate_limited_by=limited_by, metrics=metrics)
