"""A real coordinator and real exporters on loopback. Importing this needs no labgrid."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import psutil

import microrpc
from microrpc.paths import cache_folder
from microrpc.transport.lifeline import Lifeline
from tests.helpers import ROOT, eventually

BIN = Path(sys.executable).parent

# An exporter has ser2net listen on every interface, and offers no setting for it.
SER2NET_ON_LOOPBACK = """#!/bin/sh
for argument; do
    shift
    set -- "$@" "$(printf %s "$argument" | sed 's/,tcp,/,tcp,127.0.0.1,/')"
done
case "$*" in -v | *,tcp,127.0.0.1,*) exec {ser2net} "$@" ;; esac
exit 1
"""


@contextlib.contextmanager
def running(command, **options):
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def server(command, log, ready, **options):
    """A process, once it has printed `ready`. It and its children end even if pytest is killed."""
    with contextlib.ExitStack() as stack:
        lifeline = Lifeline()
        stack.callback(lifeline.cut)
        options |= dict.fromkeys(("stdout", "stderr"), stack.enter_context(log.open("w")))
        options |= {"stdin": subprocess.DEVNULL, "process_group": lifeline._shell.pid}
        process = stack.enter_context(running(command, **options))
        eventually(lambda: ready in log.read_text() or process.poll() is not None, 120)
        assert process.poll() is None, log.read_text()
        yield process


def own_cache(board, folder):
    """An environment that shares the builds. A cache has one emulator of each board."""
    microrpc.build(board)
    for name in ("objects", "images", "builds"):
        (folder / name).symlink_to(cache_folder() / name)
    return os.environ | {"MICRORPC_CACHE": str(folder)}


@contextlib.contextmanager
def emulated(board, folder):
    """Yields the TCP port."""
    log = folder / "emulator.log"
    with server([BIN / "microrpc", "emulate", board], log, "\n", env=own_cache(board, folder)):
        yield int(log.read_text().rpartition(":")[2])


@contextlib.contextmanager
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


def raw_port(port, **more):
    return {"cls": "NetworkSerialPort", "host": "127.0.0.1", "port": port, "protocol": "raw"} | more


@contextlib.contextmanager
def program(code, *arguments):
    """Python in a process group of its own, with pipes."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-u", "-c", code, *arguments]
    with running(command, cwd=ROOT, start_new_session=True, **pipes) as process:
        yield process


def keepers(pid=None):
    return [child for child in psutil.Process(pid).children() if _is_keeper(child)]


def _is_keeper(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return "microrpc.farm.keeper" in process.cmdline()


class Lab(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.address = "127.0.0.1:0"

    def __enter__(self):
        self.start_coordinator()
        return self

    def start_coordinator(self):
        import grpc
        from labgrid.remote.generated.labgrid_coordinator_pb2_grpc import CoordinatorStub

        log = self.folder / "coordinator.log"
        command = [BIN / "labgrid-coordinator", "--listen", self.address]
        self.coordinator = self.enter_context(server(command, log, "listening on", cwd=self.folder))
        self.address = log.read_text().partition("listening on ")[2].split()[0]
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        self._stub = CoordinatorStub(
            self.enter_context(grpc.insecure_channel(self.address, options))
        )

    def export(self, groups, name="desk", ser2net=SER2NET_ON_LOOPBACK, options=()):
        """Start an exporter. Closing what this returns ends it early."""
        folder = self.folder / name
        folder.mkdir(exist_ok=True)
        (folder / "exporter.yaml").write_text(json.dumps(groups))
        real = shutil.which("ser2net") or "/usr/sbin/ser2net"
        (folder / "ser2net").write_text(ser2net.format(ser2net=real))
        (folder / "ser2net").chmod(0o755)
        command = [BIN / "labgrid-exporter", "-c", self.address, "-n", name, *options]
        command += ["--hostname", "127.0.0.1", "exporter.yaml"]
        environment = {"PATH": f"{folder}:{os.environ['PATH']}"}
        stack = self.enter_context(contextlib.ExitStack())
        heard = self._resources_heard()
        stack.enter_context(server(command, folder / "log", "ready", cwd=folder, env=environment))
        eventually(lambda: self._resources_heard() >= heard + sum(map(len, groups.values())))
        return stack

    def _resources_heard(self):
        return (self.folder / "coordinator.log").read_text().count("set_resource")

    def ask(self, what, **fields):
        from labgrid.remote.generated import labgrid_coordinator_pb2 as messages

        return getattr(self._stub, what)(getattr(messages, f"{what}Request")(**fields), timeout=60)

    def add_place(self, name, *patterns, **tags):
        self.ask("AddPlace", name=name)
        self.ask("SetPlaceTags", placename=name, tags=tags)
        for pattern in patterns or [f"*/{name}/*"]:
            self.ask("AddPlaceMatch", placename=name, pattern=pattern)

    def client(self, *arguments, user="grace"):
        """Run labgrid's own client."""
        done = subprocess.run(
            [BIN / "labgrid-client", "-x", self.address, *arguments],
            env=os.environ | {"LG_USERNAME": user},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def holders(self):
        return {it.name: it.acquired for it in self.ask("GetPlaces").places if it.acquired}

    def reservations(self):
        """But for the momentary ones that only make the scheduler run."""
        found = self.ask("GetReservations").reservations
        return [it for it in found if it.filters["main"].filter.get("name") != ""]

    def wait_for_queue(self, length):
        eventually(lambda: len(self.reservations()) == length)

    def is_idle(self):
        return not self.holders() and not self.ask("GetReservations").reservations

    def clear(self):
        for reservation in self.ask("GetReservations").reservations:
            self.ask("CancelReservation", token=reservation.token)
        for name in self.holders():
            self.ask("ReleasePlace", placename=name)
        for place in self.ask("GetPlaces").places:
            self.ask("DeletePlace", name=place.name)
