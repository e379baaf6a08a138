"""Runs on a PYNQ board (Python 3.8 or later), under the farm's agent. It moves bytes, and judges nothing."""

from __future__ import annotations

import base64
import platform
import shutil
import tempfile
import time
import zlib
from pathlib import Path
from typing import Any, Callable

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


class DmaPort:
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
    def __init__(self, senders: list[DmaPort], receivers: list[DmaPort], counter: Any, request: dict[str, Any]) -> None:
        self.senders, self.receivers, self.counter = senders, receivers, counter
        self.spare_seconds, self.frame_seconds = request["transfer_seconds"]
        self.rearmed = False
        """Whether a tlast came before the end of a transfer, so that the design had to wait for this program."""

    def transfer(self, inputs: list[bytes], frames: int) -> tuple[list[bytes], float]:
        """The bytes of each output, and the seconds that they took."""
        if self.counter is not None:
            self.counter.mmio.write(0, frames)
        for port, data in zip(self.senders, inputs):
            port.buffer[: len(data)] = memoryview(data)
            port.buffer.flush()
        left = {port: frames * port.frame_bytes for port in self.receivers + self.senders}
        received = {port: bytearray() for port in self.receivers}
        for port, count in left.items():
            port.channel.transfer(port.buffer, 0, count)
        # From here, since starting a transfer takes a time that grows with the buffer.
        start = end = time.perf_counter()
        limit = self.spare_seconds + frames * self.frame_seconds
        while left:
            # Read first, so that a pause of this process cannot pass for one of the design.
            late = time.perf_counter() - start > limit
            idle = [port for port in left if port.channel.idle or port.channel.error]
            if late and not idle:
                waiting = ", ".join(port.name for port in left)
                raise Stopped("liveness", f"{frames} frames had not passed {waiting} after {limit:.3g} s")
            if any(port in received for port in idle):
                end = time.perf_counter()
            for port in idle:
                self._collect(port, left, received)
        return [bytes(data) for data in received.values()], end - start

    def _collect(self, port: DmaPort, left: dict[DmaPort, int], received: dict[DmaPort, bytearray]) -> None:
        try:
            port.channel.wait()
        except RuntimeError as error:
            raise Stopped(
                "protocol", f"the DMA of {port.name} failed, as it does when tlast is late: {error}"
            ) from None
        count = port.channel.transferred if port in received else left[port]
        if not count:
            raise Stopped("protocol", f"{port.name} ended a transfer with no bytes; is its tkeep set?")
        if port in received:
            received[port] += port.buffer[:count].tobytes()
        left[port] -= count
        if left[port] > 0:
            self.rearmed = True
            port.channel.transfer(port.buffer, 0, left[port])
        else:
            del left[port]

    def run(self, frames: int, batch: int) -> None:
        for first in range(0, frames, batch):
            count = min(batch, frames - first)
            outputs, _ = self.transfer([_frames(port, first, count) for port in self.senders], count)
            for port, data in zip(self.receivers, outputs):
                port.data += data

    def best_time(self, count: int) -> tuple[float, bool]:
        """The least seconds for `count` frames, and whether each time they gave the same outputs as before."""
        inputs, before = ([_frames(port, 0, count) for port in ports] for ports in (self.senders, self.receivers))
        runs = [self.transfer(inputs, count) for _ in range(TIMINGS)]
        return min(seconds for _, seconds in runs), all(outputs == before for outputs, _ in runs)


def _frames(port: DmaPort, first: int, count: int) -> bytes:
    """Past the last frame, it goes on from the first."""
    start, end = first * port.frame_bytes, (first + count) * port.frame_bytes
    return bytes((port.data if end <= len(port.data) else port.data * -(-end // len(port.data)))[start:end])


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
        [DmaPort(pynq, overlay, side, given, max(batch, timed)) for given in request[side]] for side in _DMA_CONTROL
    )
    for port in senders + receivers:
        at_exit(port.reset)
    streamer = Streamer(senders, receivers, request["counter"] and getattr(overlay, request["counter"]), request)
    try:
        streamer.run(request["frames"], batch)
        answer["outputs"] = [packed(bytes(port.data)) for port in receivers]
        timed = min(timed, _MOST_REARMED) if streamer.rearmed else timed
        (one, same_one), (many, same_many) = streamer.best_time(1), streamer.best_time(timed)
    except Stopped as stop:
        return {**answer, "stopped": stop.args}
    timing = {"more_frames": timed - 1, "more_seconds": many - one, "rearmed": streamer.rearmed}
    return {**answer, **timing, "repeats": same_one and same_many}
