"""Runs a piece of Python on a leased board, through OpenSSH and agent.py."""

import contextlib
import json
import math
import os
import re
import shlex
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from typing import IO, Any

from accelcheck import BadInput, MissingTool, ToolError
from accelcheck_xilinx.farm import agent
from accelcheck_xilinx.farm.lease import BoardBusy, BoardFault, Lease
from accelcheck_xilinx.farm.settings import Address, Farm, Login

# The only code that a shell on the board sees. It skips a password that sudo did not ask for.
_BOOTSTRAP = "import sys,json;exec(json.loads(next(x for x in sys.stdin if x.startswith('[\"agent\",')))[1])"
# These are faults of this host's settings, which no other board or power cycle would mend.
_REFUSALS = {
    "Host key verification failed": "its host key is unknown or has changed; check it, and add it to known_hosts",
    r"Permission denied \(": "it refused the login; install your key with ssh-copy-id",
    "sudo: a password is required": "sudo needs a password; set login.sudo_password_env",
    "Sorry, try again|incorrect password": "sudo refused the password",
    "Can't open user config file|bad configuration options": "ssh cannot use its configuration file",
}


def ssh_command(address: Address, login: Login, silence: float) -> list[str]:
    options = {
        "BatchMode": "yes",
        "StrictHostKeyChecking": "yes",
        # A shared connection would outlive this job, and was not checked by it.
        "ControlPath": "none",
        "ForwardAgent": "no",
        "ConnectTimeout": math.ceil(silence / 2),
        "ServerAliveInterval": math.ceil(silence / 3),
        "ServerAliveCountMax": 3,
    }
    given = {"-F": login.ssh_config, "-l": address.user, "-p": address.port}
    python = [login.python] if login.python else ["bash", "-lc", 'exec python3 "$@"', "python3"]
    sudo = ["sudo", "-S", "-p", ""] if login.sudo_password_env else ["sudo", "-n"]
    return [
        "ssh",
        "-T",
        *(f"-o{name}={value}" for name, value in options.items()),
        *(word for flag, value in given.items() if value for word in (flag, str(value))),
        "--",
        address.host,
        shlex.join([*(sudo if login.sudo else []), *python, "-c", _BOOTSTRAP]),
    ]


def _password(login: Login) -> str:
    if not (login.sudo and login.sudo_password_env):
        return ""
    if not os.environ.get(login.sudo_password_env):
        # The name stays out of the message, in case the password itself was typed there.
        raise BadInput("the environment variable that login.sudo_password_env names is not set")
    return os.environ[login.sudo_password_env] + "\n"


def _feed(pipe: IO[bytes], lines: list[str], beat: float, ended: threading.Event) -> None:
    with contextlib.suppress(OSError), pipe:
        pipe.write("".join(lines).encode())
        while True:
            pipe.write(b"\n")
            pipe.flush()
            if ended.wait(beat):
                return


def call(farm: Farm, lease: Lease, module: Path, request: dict[str, Any], limit: float) -> Any:
    """What `work(request, at_exit)` of `module` returns on the board, within `limit` seconds."""
    lease.check()
    silence = farm.limits.lease_seconds
    job = {"silence": silence, "source": module.read_text(encoding="utf-8"), "request": request}
    lines = [json.dumps(each) + "\n" for each in (["agent", Path(agent.__file__).read_text(encoding="utf-8")], job)]
    ended = threading.Event()
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        # The password is never a local of this frame, where pytest's --showlocals would print it.
        child = _start(farm, lease, lines, output, errors, ended)
        try:
            _wait(child, lease, output, limit, silence)
        finally:
            ended.set()
            child.kill()
            child.wait()
        output.seek(0)
        errors.seek(0)
        return _answer(lease, output.read().decode(errors="replace"), errors.read().decode(errors="replace"))


def _wait(child: subprocess.Popen[bytes], lease: Lease, output: IO[bytes], limit: float, silence: float) -> None:
    started = heard = time.monotonic()
    size = 0
    while child.poll() is None:
        lease.check()
        now, earlier, size = time.monotonic(), size, os.fstat(output.fileno()).st_size
        if size != earlier or not size:
            heard = now
        if now - heard > silence:
            raise BoardFault(f"it fell silent for {silence:g} s")
        if now - started > limit:
            raise BoardFault(f"it did not answer within {limit:.0f} s")
        time.sleep(0.02)


def _start(
    farm: Farm, lease: Lease, lines: list[str], output: IO[bytes], errors: IO[bytes], ended: threading.Event
) -> subprocess.Popen[bytes]:
    _password(farm.login)  # Fails before ssh starts.
    command = ssh_command(lease.address, farm.login, farm.limits.lease_seconds)
    try:
        child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=errors)
    except FileNotFoundError:
        raise MissingTool("ssh is not installed; boards need OpenSSH's client", "board") from None
    beat = min(1.0, farm.limits.lease_seconds / 10)
    arguments = (child.stdin, [_password(farm.login), *lines], beat, ended)
    threading.Thread(target=_feed, args=arguments, daemon=True).start()
    return child


def _answer(lease: Lease, output: str, errors: str) -> Any:
    # A login shell may print a greeting, and a dropped connection leaves half a line.
    found = re.search(rf"^{agent.ANSWER}(.*)\n", output, re.MULTILINE)
    if not found:
        said = " ".join(errors.strip().splitlines()[-3:])
        for pattern, meaning in _REFUSALS.items():
            if re.search(pattern, errors):
                raise ToolError(f"unable to use the board {lease.name}: {meaning}. ssh said: {said}")
        raise BoardFault(f"the connection ended with no answer: {said or 'ssh gave no reason'}")
    answer = json.loads(found[1])
    if "busy" in answer:
        raise BoardBusy("another job holds the lock on the board itself")
    if "fault" in answer:
        raise BoardFault(answer["fault"])
    return answer["result"]
