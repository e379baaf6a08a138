"""Work for a board that loads nothing: it notes that it started, and waits to be told to end."""

import os
import time
from pathlib import Path


def work(request, at_exit):
    board = Path(os.environ["STANDIN_BOARD"])
    at_exit(lambda: (board / f"{request['name']}-left").touch())
    (board / f"{request['name']}-started").touch()
    while request.get("waits") and not (board / "resume").exists():
        time.sleep(0.02)
    return request["name"]
