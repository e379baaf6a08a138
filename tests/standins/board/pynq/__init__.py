"""Stands in for PYNQ. An overlay is the Zynq shell's own Verilog under Icarus, and time is simulated time.

The folder in STANDIN_BOARD is the board. A test steers it with files there, and reads what happened in `events`.
"""

import contextlib
import fcntl
import os
import signal
import time
from collections import deque
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np

from .fabric import Fabric

__version__ = "stand-in"
BOARD = Path(os.environ["STANDIN_BOARD"])
Device = SimpleNamespace(devices=[] if (BOARD / "ill").exists() else ["zynq"])
_now = [0.0]
time.perf_counter = lambda: _now[0]


def _note(event):
    with (BOARD / "events").open("a") as events:
        events.write(f"{event}\n")


def _once(name):
    with contextlib.suppress(FileNotFoundError):
        (BOARD / name).unlink()
        _note(name)
        return True
    return False


class _Clocks:
    fclk0_mhz = 62.5

    def __setattr__(self, name, mhz):
        stuck = BOARD / "stuck-clock"
        vars(self)[name] = float(stuck.read_text()) if stuck.exists() else mhz


Clocks = _Clocks()


class _Buffer(np.ndarray):
    def flush(self):
        pass

    def freebuffer(self):
        pass


def allocate(shape, dtype):
    return np.full(shape, 0xA5, dtype).view(_Buffer)


class _Channel:
    """A channel of AXI DMA in simple mode."""

    def __init__(self, overlay, sends, index, width, most):
        self.overlay, self.sends, self.index, self.size, self.most = overlay, sends, index, width // 8, most
        self.beats, self.buffer, self.error, self.transferred = deque(), None, False, 0

    def transfer(self, array, start=0, nbytes=0):
        if self.buffer is not None:
            raise RuntimeError("DMA channel not idle")
        if nbytes > self.most:
            raise ValueError(f"Transfer size is {nbytes} bytes, which exceeds the maximum DMA buffer size")
        self.buffer, self.transferred = array[start : start + (nbytes or array.nbytes)], 0
        _now[0] += 5e-5
        if self.sends:
            self.overlay.fabric.send(self.index, self.buffer.reshape(-1, self.size))

    @property
    def idle(self):
        self.overlay.advance()
        if self.sends and self.overlay.fabric.drained[self.index]:
            self.buffer = None
        while self.beats and self.buffer is not None and not self.error:
            word, last, moment = self.beats.popleft()
            self.buffer[self.transferred : self.transferred + self.size] = list(word.to_bytes(self.size, "little"))
            self.transferred += self.size
            self.error = not last and self.transferred == len(self.buffer)
            if last:
                self.buffer, _now[0] = None, max(_now[0], moment)
        if self.buffer is not None:
            _now[0] += 0.1
        return self.buffer is None

    def wait(self):
        if self.error:
            raise RuntimeError("DMA Internal Error (transfer length 0?)")
        assert self.buffer is None, "the real wait would never return"


class Overlay:
    def __init__(self, path):
        # The stand-in's own witness, apart from any lock under test.
        self.witness = (BOARD / "in-use").open("w")
        try:
            fcntl.flock(self.witness, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            _note("shared")
        _note("loaded")
        self._misbehave()
        self.fabric, self.receivers = Fabric(Path(path)), []
        counts = {"MM2S": 0, "S2MM": 0}
        for module in ElementTree.parse(Path(path).with_suffix(".hwh")).iter("MODULE"):
            given = {each.get("NAME"): each.get("VALUE") for each in module.iter("PARAMETER")}
            block = SimpleNamespace(mmio=SimpleNamespace(write=lambda offset, value: _note("dma reset")))
            if module.get("MODTYPE") == "axi_gpio":
                block.mmio.write = lambda offset, value: setattr(self.fabric, "frames", value)
            for side, name, letter in (("MM2S", "sendchannel", "M"), ("S2MM", "recvchannel", "S")):
                if given.get(f"C_INCLUDE_{side}") == "1":
                    width, most = (
                        int(given[f"C_{letter}_AXIS_{side}_TDATA_WIDTH"]),
                        2 ** int(given["C_SG_LENGTH_WIDTH"]),
                    )
                    setattr(block, name, channel := _Channel(self, side == "MM2S", counts[side], width, most - 1))
                    self.receivers += [channel] * (side == "S2MM")
                    counts[side] += 1
            *outer, name = module.get("FULLNAME").strip("/").split("/")
            parent = self
            for each in outer:
                parent = vars(parent).setdefault(each, SimpleNamespace())
            setattr(parent, name, block)

    def _misbehave(self):
        if _once("hang"):
            (BOARD / "frozen").write_text(str(os.getpid()))
            time.sleep(0.3)
            os.kill(os.getpid(), signal.SIGSTOP)
        if _once("drop"):
            # The parent is the sshd process of this one connection.
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(60)
        if _once("pause"):
            while not (BOARD / "resume").exists():
                time.sleep(0.02)

    def advance(self):
        for index, word, last, cycle in self.fabric.run():
            self.receivers[index].beats.append((word, last, _now[0] + cycle / (Clocks.fclk0_mhz * 1e6)))
