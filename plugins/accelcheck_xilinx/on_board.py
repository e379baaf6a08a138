"""Runs on a PYNQ board (Python 3.8 or later), under the farm's agent. It moves bytes, and judges nothing."""

from __future__ import annotations

import base64
import platform
import shutil
import tempfile
import time
import zlib
from pathlib import Path
from typing import Any, Callable  # noqa: UP035

CLOCK_RANGE = (0.95, 1.005)
"""Of the frequency that the overlay was built for. The dividers may fall a little short, but must not overclock."""
TIMINGS = 3
_MOST_REARMED = 256
_DMA_CONTROL, _DMA_RESET = {"sendchannel": 0x00, "recvchannel": 0x30}, 0x4


def packed(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data, 1)).decode()


def unpacked(text: str) -> bytes:
    return zlib.decompress(base64.b64decode(text))


class Stopped(Exception):
    """The board is well, but the design did not finish a transfer. The arguments are a check's name and a message."""


class Lane:
    """One DMA channel and its buffer."""

    def __init__(self, pynq: Any, overlay: Any, side: str, given: dict[str, Any], frames: int) -> None:
        self.dma = overlay
        for name in given["dma"].split("/"):
            self.dma = getattr(self.dma, name)
        self.side, self.channel = side, getattr(self.dma, side)
        self.name, self.frame_bytes = given["name"], given["frame_bytes"]
        self.buffer = pynq.allocate(shape=(frames * self.frame_bytes,), dtype="u1")
        self.data = bytearray(unpacked(given["data"]) if "data" in given else b"")

    def reset(self) -> None:
        """A transfer left under way would write to memory that is no longer ours."""
        self.dma.mmio.write(_DMA_CONTROL[self.side], _DMA_RESET)


class Streamer:
    def __init__(self, senders: list[Lane], receivers: list[Lane], counter: Any, request: dict[str, Any]) -> None:
        self.senders, self.receivers, self.counter = senders, receivers, counter
        self.spare_seconds, self.frame_seconds = request["transfer_seconds"]
        self.rearmed = False
        """Whether a tlast came before the end of a transfer, so that the design had to wait for this program."""

    def transfer(self, inputs: list[bytes], frames: int) -> tuple[list[bytes], float]:
        """The bytes of each output, and the seconds that they took."""
        if self.counter is not None:
            self.counter.mmio.write(0, frames)
        for lane, data in zip(self.senders, inputs):  # noqa: B905
            lane.buffer[: len(data)] = memoryview(data)
            lane.buffer.flush()
        left = {lane: frames * lane.frame_bytes for lane in self.receivers + self.senders}
        received = {lane: bytearray() for lane in self.receivers}
        for lane, count in left.items():
            lane.channel.transfer(lane.buffer, 0, count)
        # From here, since starting a transfer takes a time that grows with the buffer.
        start = end = time.perf_counter()
        limit = self.spare_seconds + frames * self.frame_seconds
        while left:
            # Read first, so that a pause of this process cannot pass for one of the design.
            late = time.perf_counter() - start > limit
            idle = [lane for lane in left if lane.channel.idle or lane.channel.error]
            if late and not idle:
                waiting = ", ".join(lane.name for lane in left)
                raise Stopped("liveness", f"{frames} frames had not passed {waiting} after {limit:.3g} s")
            if any(lane in received for lane in idle):
                end = time.perf_counter()
            for lane in idle:
                self._collect(lane, left, received)
        return [bytes(data) for data in received.values()], end - start

    def _collect(self, lane: Lane, left: dict[Lane, int], received: dict[Lane, bytearray]) -> None:
        try:
            lane.channel.wait()
        except RuntimeError as error:
            raise Stopped(
                "protocol", f"the DMA of {lane.name} failed, as it does when tlast is late: {error}"
            ) from None
        count = lane.channel.transferred if lane in received else left[lane]
        if not count:
            raise Stopped("protocol", f"{lane.name} ended a transfer with no bytes; is its tkeep set?")
        if lane in received:
            received[lane] += lane.buffer[:count].tobytes()
        left[lane] -= count
        if left[lane] > 0:
            self.rearmed = True
            lane.channel.transfer(lane.buffer, 0, left[lane])
        else:
            del left[lane]

    def run(self, frames: int, batch: int) -> None:
        for first in range(0, frames, batch):
            count = min(batch, frames - first)
            outputs, _ = self.transfer([_frames(lane, first, count) for lane in self.senders], count)
            for lane, data in zip(self.receivers, outputs):  # noqa: B905
                lane.data += data

    def best_time(self, count: int) -> tuple[float, bool]:
        """The least seconds for `count` frames, and whether each time they gave the same outputs as before."""
        inputs, before = ([_frames(lane, 0, count) for lane in lanes] for lanes in (self.senders, self.receivers))
        runs = [self.transfer(inputs, count) for _ in range(TIMINGS)]
        return min(seconds for _, seconds in runs), all(outputs == before for outputs, _ in runs)


def _frames(lane: Lane, first: int, count: int) -> bytes:
    """Past the last frame, it goes on from the first."""
    start, end = first * lane.frame_bytes, (first + count) * lane.frame_bytes
    return bytes((lane.data if end <= len(lane.data) else lane.data * -(-end // len(lane.data)))[start:end])


def work(request: dict[str, Any], at_exit: Callable[[Callable[[], object]], None]) -> dict[str, Any]:
    """With an empty request, only checks the board's health."""
    # Evidence from anything but the chip itself must not be called on-board.
    if not platform.machine().startswith(("arm", "aarch64")):
        raise RuntimeError(f"this is no Zynq board: its processor is {platform.machine()}")
    import pynq

    if not pynq.Device.devices:
        raise RuntimeError("PYNQ finds no device")
    answer: dict[str, Any] = {"pynq": pynq.__version__}
    if not request:
        pynq.allocate(shape=(4096,), dtype="u1").freebuffer()
        return answer
    folder = Path(tempfile.mkdtemp(prefix="accelcheck-"))
    at_exit(lambda: shutil.rmtree(folder, ignore_errors=True))
    for suffix in ("bit", "hwh"):
        (folder / f"accelcheck.{suffix}").write_bytes(unpacked(request[suffix]))
    overlay = pynq.Overlay(str(folder / "accelcheck.bit"))
    # An overlay sets only the dividers, which give another frequency when the board's PLL is not the one assumed.
    pynq.Clocks.fclk0_mhz = request["clock_mhz"]
    answer["clock_mhz"] = float(pynq.Clocks.fclk0_mhz)
    if not CLOCK_RANGE[0] <= answer["clock_mhz"] / request["clock_mhz"] <= CLOCK_RANGE[1]:
        clocks = f"{request['clock_mhz']:g} MHz, and the board runs at {answer['clock_mhz']:g} MHz"
        return {**answer, "stopped": ["timing", f"the overlay was built for {clocks} after its clock was set"]}
    batch, timed = request["batch"], request["timed_frames"]
    senders, receivers = (
        [Lane(pynq, overlay, side, given, max(batch, timed)) for given in request[side]] for side in _DMA_CONTROL
    )
    for lane in senders + receivers:
        at_exit(lane.reset)
    streamer = Streamer(senders, receivers, request["counter"] and getattr(overlay, request["counter"]), request)
    try:
        streamer.run(request["frames"], batch)
        answer["outputs"] = [packed(bytes(lane.data)) for lane in receivers]
        timed = min(timed, _MOST_REARMED) if streamer.rearmed else timed
        (one, same_one), (many, same_many) = streamer.best_time(1), streamer.best_time(timed)
    except Stopped as stop:
        return {**answer, "stopped": stop.args}
    timing = {"more_frames": timed - 1, "more_seconds": many - one, "rearmed": streamer.rearmed}
    return {**answer, **timing, "repeats": same_one and same_many}
