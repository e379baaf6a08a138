"""The child's side of a Worker, and the messages between the two. Needs only numpy, and that only for arrays."""

from __future__ import annotations

import json
import os
import struct
import sys
from collections.abc import Callable
from typing import Any

_LENGTH = struct.Struct("<Q")


def encode(message: Any) -> list[bytes]:
    """JSON, in which each array and byte string is a reference to one of the blobs that follow."""
    blobs: list[bytes] = []

    def reference(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, (bytes, bytearray)):
            blobs.append(bytes(value))
            return {"$blob": len(value)}
        if not hasattr(value, "dtype") or value.dtype.kind not in "fiub":
            raise TypeError(f"a {type(value).__name__} ({getattr(value, 'dtype', 'no dtype')}) cannot be sent")
        blobs.append(value.tobytes())
        return {"$blob": value.nbytes, "dtype": value.dtype.str, "shape": value.shape}

    text = json.dumps(message, default=reference).encode()
    return [_LENGTH.pack(len(text)) + text, *blobs]


def decode(receive: Callable[[memoryview], int]) -> Any:
    def read(size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            count = receive(rest)
            if not count:
                raise EOFError
            rest = rest[count:]
        return data

    def resolve(table: dict[str, Any]) -> Any:
        if "$blob" not in table:
            return table
        data = read(table["$blob"])
        if "dtype" not in table:
            return bytes(data)
        import numpy as np

        return np.frombuffer(data, table["dtype"]).reshape(table["shape"])

    return json.loads(read(_LENGTH.unpack(read(_LENGTH.size))[0]), object_hook=resolve)


def _serve(script: str, descriptor: int) -> None:
    import faulthandler
    import importlib.util
    import socket
    import traceback

    faulthandler.enable()
    os.set_inheritable(descriptor, False)
    channel = socket.socket(fileno=descriptor)
    spec = importlib.util.spec_from_file_location("worker_script", script)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    while True:
        request = decode(channel.recv_into)
        try:
            name = request["function"]
            result = getattr(module, name)(**request["arguments"]) if name else spec.loader.exec_module(module)  # type: ignore[func-returns-value]
            parts = encode({"result": result})
        except (Exception, SystemExit) as error:
            where = "".join(traceback.format_tb(error.__traceback__)[1:][-3:])
            parts = encode({"kind": type(error).__name__, "message": str(error).strip(), "where": where})
        sys.stdout.flush()
        sys.stderr.flush()
        for part in parts:
            channel.sendall(part)


if __name__ == "__main__":
    # The modules in this file's folder must not hide the compiler's own.
    sys.path = [each for each in sys.path if each != os.path.dirname(os.path.realpath(__file__))]  # noqa: PTH120
    _serve(sys.argv[1], int(sys.argv[2]))
