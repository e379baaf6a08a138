"""A lab on 127.0.0.1: real sshd, labgrid coordinator and exporter, around stand-in boards and a stand-in Vivado."""

import contextlib
import getpass
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from accelcheck import MissingTool, cache
from accelcheck.plugin import registry
from accelcheck.support import tools

HERE = Path(__file__).parent
HOST = "127.0.0.1"


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


def program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or pytest.skip(f"{name} is not installed")


def tool(name):
    try:
        return tools.find(registry.tool_recipes()[name])
    except MissingTool as error:
        pytest.skip(str(error))


def free_port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def _toml(tables):
    lines = []
    for name, table in tables.items():
        lines += [f"[{name}]", *(f"{key} = {json.dumps(value)}" for key, value in table.items() if value is not None)]
    return "\n".join(lines) + "\n"


class Server:
    """A process of ours, which is ready once it has printed `ready`."""

    def __init__(self, command, folder, ready, env=None):
        self.command, self.folder, self.ready, self.env = command, folder, ready, env
        self.start()

    def start(self):
        log = self.folder / f"{Path(self.command[0]).name}.log"
        with log.open("w") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            self.process = subprocess.Popen(self.command, cwd=self.folder, env=self.env, **streams)
        until(lambda: self.ready in log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, log.read_text()

    def stop(self):
        self.process.kill()
        self.process.wait()


class Host:
    """An sshd with a key and a home of its own."""

    def __init__(self, lab, name, **environment):
        self.name, self.folder, self.port = name, lab.folder / name, free_port()
        self.folder.mkdir()
        key = lab.new_key(self.folder / "host_key")
        with (lab.folder / "known_hosts").open("a") as known:
            known.write(f"[{HOST}]:{self.port} {key}")
        with lab.ssh_config.open("a") as config:
            config.write(f"Host {name}\n  Port {self.port}\n")
        variables = {"HOME": self.folder, "TMPDIR": self.folder, **environment}
        settings = {
            "ListenAddress": f"{HOST}:{self.port}",
            "HostKey": self.folder / "host_key",
            "AuthorizedKeysFile": lab.folder / "key.pub",
            "AuthenticationMethods": "publickey",
            "KexAlgorithms": "curve25519-sha256",
            "DisableForwarding": "yes",
            "PermitUserRC": "no",
            "StrictModes": "no",
            "PidFile": "none",
            "SetEnv": " ".join(f'"{name}={value}"' for name, value in variables.items()),
        }
        (self.folder / "sshd_config").write_text("".join(f"{name} {value}\n" for name, value in settings.items()))
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        self.sshd = Server([program("sshd"), "-D", "-e", "-f", self.folder / "sshd_config"], self.folder, "listening")
        lab.stack.callback(self.sshd.stop)


class Board(Host):
    def __init__(self, lab, name, **environment):
        folder = lab.folder / name
        ours = {
            "STANDIN_BOARD": folder,
            "STANDIN_ICARUS": tool("icarus").path,
            "ACCELCHECK_BOARD_LOCK": folder / "lock",
            "PYTHONPATH": HERE / "board",
            "OPENBLAS_NUM_THREADS": 1,
        }
        super().__init__(lab, name, **ours | environment)
        self.mendable = True
        lab.stack.callback(self._end_frozen)

    def will(self, what, text=""):
        (self.folder / what).write_text(text)

    @property
    def events(self):
        return (self.folder / "events").read_text().splitlines() if (self.folder / "events").exists() else []

    def _end_frozen(self):
        if (frozen := self.folder / "frozen").exists():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(frozen.read_text()), signal.SIGKILL)
            frozen.unlink()

    def power_off(self):
        self._end_frozen()
        if self.mendable:
            (self.folder / "ill").unlink(missing_ok=True)
        with (self.folder / "events").open("a") as events:
            events.write("power off\n")


class Labgrid:
    """A coordinator with a place for each board, an exporter, and a power switch for labgrid's `rest` driver."""

    def __init__(self, lab, boards):
        pytest.importorskip("labgrid")
        self.address, self.folder = f"{HOST}:{free_port()}", lab.folder / "labgrid"
        self.folder.mkdir()

        class Switch(BaseHTTPRequestHandler):
            def do_PUT(self):
                if self.rfile.read(1) == b"0":
                    boards[int(self.path.strip("/"))].power_off()
                self.send_response(200)
                self.end_headers()

            def log_message(self, *arguments):
                pass

        switch = lab.stack.enter_context(ThreadingHTTPServer((HOST, 0), Switch))
        threading.Thread(target=switch.serve_forever, args=(0.05,), daemon=True).start()
        lab.stack.callback(switch.shutdown)
        places, exported = {}, {}
        for index, board in enumerate(boards):
            match = {"exporter": "rack", "group": board.name, "cls": "*"}
            places[board.name] = {"tags": {"board": "pynq"}, "matches": [match]}
            power = {"model": "rest", "host": f"http://{HOST}:{switch.server_port}/{{index}}", "index": index}
            service = {"address": HOST, "port": board.port, "username": getpass.getuser(), "password": lab.SECRET}
            exported[board.name] = {"NetworkService": service, "NetworkPowerPort": power}
        (self.folder / "places.yaml").write_text(json.dumps(places))
        (self.folder / "exporter.yaml").write_text(json.dumps(exported, indent=1))
        self.places, scripts = len(boards), Path(sys.executable).parent
        self.coordinator = Server([scripts / "labgrid-coordinator", "-l", self.address], self.folder, "listening on")
        lab.stack.callback(self.coordinator.stop)
        exporter = [scripts / "labgrid-exporter", "-c", self.address, "-n", "rack", "--hostname", HOST, "exporter.yaml"]
        self.exporter = Server(exporter, self.folder, "connected to coordinator")
        lab.stack.callback(self.exporter.stop)

    def restart(self):
        """The exporter leaves with the coordinator. In a lab, systemd starts it again."""
        self.coordinator.stop()
        self.exporter.stop()
        self.coordinator.start()
        self.exporter.start()

    def client(self, *arguments):
        command = [Path(sys.executable).with_name("labgrid-client"), "-x", self.address, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout


class Lab:
    SECRET = "correct-horse-battery"

    def __init__(self, folder, stack, monkeypatch):
        self.folder, self.stack, self.monkeypatch = folder, stack, monkeypatch
        self.ssh_config, self.farm = folder / "ssh_config", folder / "farm.toml"
        # Whatever name a test gives, ssh goes to this machine, and reads none of the user's own files.
        self.ssh_config.write_text(
            f"HostName {HOST}\nIdentityFile {folder}/key\nIdentitiesOnly yes\nIdentityAgent none\n"
            f"UserKnownHostsFile {folder}/known_hosts\nGlobalKnownHostsFile none\n"
        )
        for name in [name for name in os.environ if name.lower().endswith("_proxy") or name.startswith("LG_")]:
            monkeypatch.delenv(name)
        self.environment = {"ACCELCHECK_FARM": self.farm, "ACCELCHECK_CACHE": folder / "cache"}
        (folder / "cache").mkdir()
        for kind in ("runtime", "simulator"):
            (cache.root() / kind).mkdir(parents=True, exist_ok=True)
            (folder / "cache" / kind).symlink_to(cache.root() / kind)
        self.environment["ACCELCHECK_TOOLS"] = tools.root()
        monkeypatch.setenv("ACCELCHECK_FARM", str(self.farm))
        # No real Vivado may run, and no stand-in's result may enter the real cache.
        path = [each for each in os.get_exec_path() if not Path(each, "vivado").exists()]
        monkeypatch.setenv("PATH", os.pathsep.join(path))
        monkeypatch.delenv("XILINX_VIVADO", raising=False)
        self.configure()

    def new_key(self, path):
        for each in (each for each in (self.folder / "key", path) if not each.exists()):
            subprocess.run([program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", each], check=True)
        return path.with_suffix(".pub").read_text()

    def vivado(self, **outcome):
        program("tclsh")
        self.vivado_log = self.folder / "vivado-commands"
        settings = " ".join(f"{name} {{{value}}}" for name, value in {"log": self.vivado_log, **outcome}.items())
        self.environment |= {"XILINX_VIVADO": HERE / "vivado", "STANDIN_VIVADO": settings}
        for name, value in self.environment.items():
            self.monkeypatch.setenv(name, str(value))

    def boards(self, count, **environment):
        return [Board(self, f"board{index}", **environment) for index in range(count)]

    def worker(self, name, checkout):
        """A host, and its --tx option."""
        host = Host(
            self, name, **self.environment, PYTEST_ADDOPTS="-p no:labgrid", PYTHONPATH=os.getenv("PYTHONPATH", "")
        )
        return (
            host,
            f"--tx=ssh={name}//ssh_config={self.ssh_config}//python={shlex.quote(sys.executable)}//chdir={checkout}",
        )

    def configure(self, boards=(), labgrid=None, login=None, vivado=None, target="pynq", **limits):
        tables = {f"boards.{each.name}": {"target": target, "host": HOST, "port": each.port} for each in boards}
        tables["login"] = {"ssh_config": "ssh_config", "sudo": False, "python": sys.executable, **(login or {})}
        tables["limits"] = {"measure_seconds": 1e-5, "wait_seconds": 120, **limits}
        tables["vivado"] = vivado or {}
        if labgrid:
            tables["labgrid"] = {"coordinator": labgrid.address}
        self.farm.write_text(f'state_folder = "state"\n{_toml(tables)}')


@pytest.fixture
def lab(tmp_path_factory, monkeypatch):
    with contextlib.ExitStack() as stack:
        yield Lab(tmp_path_factory.mktemp("lab"), stack, monkeypatch)
