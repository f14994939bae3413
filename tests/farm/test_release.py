"""However a session ends, its place is released."""

import contextlib
import gc
import os
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from microrpc import ConnectError, Disconnected, connect
from tests.farm.lab import keepers, program
from tests.helpers import alive, assert_works, eventually, run_python

HOLD = """
import microrpc
from concurrent.futures import ThreadPoolExecutor
s = ThreadPoolExecutor().submit(microrpc.connect, "labgrid:one").result()
print("connected")
input()
"""


def test_garbage_collection_releases(lab):
    tensor = connect("labgrid:one").zeros(4, "uint8")
    gc.collect()
    assert lab.holders()
    del tensor
    gc.collect()
    assert lab.is_idle()


@pytest.mark.parametrize(("line", "status"), [("\n", 0), ("", 1)], ids=["exit", "exception"])
def test_the_place_is_free_by_the_time_that_the_interpreter_has_exited(lab, line, status):
    with program(HOLD) as holder:
        assert holder.communicate(line)[0] == "connected\n"
        assert holder.returncode == status
        assert lab.is_idle()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=lambda it: it.name)
def test_a_signal_to_the_whole_group_releases_what_a_worker_thread_acquired(lab, number):
    with program(HOLD) as holder:
        assert holder.stdout.readline() == "connected\n"
        (keeper,) = keepers(holder.pid)
        os.killpg(holder.pid, number)
        assert holder.wait() == -number
        with connect("labgrid:one?wait=100") as session:
            assert_works(session)
        eventually(lambda: not alive(keeper))


def test_an_applications_own_handler_can_still_use_the_board(lab):
    code = """
import signal, sys, time, microrpc
signal.signal(signal.SIGTERM, lambda *_: sys.exit(s.get_function("add")(3, 4)))
s = microrpc.connect("labgrid:one")
print("connected")
time.sleep(100)
"""
    with program(code) as holder:
        assert holder.stdout.readline() == "connected\n"
        for process in [*keepers(holder.pid), holder]:  # as a service manager does
            process.terminate()
        assert holder.wait() == 7
        assert lab.is_idle()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda it: it.name)
def test_a_signal_while_waiting_leaves_the_queue(lab, number):
    code = """
import signal, microrpc
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
try:
    microrpc.connect("labgrid:one?wait=inf")
except KeyboardInterrupt:
    print("interrupted")
    input()
"""
    with connect("labgrid:one") as session, program(code) as waiter:
        assert "waiting for labgrid:one" in waiter.stderr.readline()
        os.killpg(waiter.pid, number)
        if number == signal.SIGINT:
            assert waiter.stdout.readline() == "interrupted\n"
            assert not lab.reservations()
        lab.wait_for_queue(0)
        assert_works(session)


def test_a_forked_child_cannot_release_its_parents_place(lab):
    code = """
import os, sys, microrpc
with microrpc.connect("labgrid:one") as s:
    if not os.fork():
        sys.exit()
    assert os.wait()[1] == 0
    try:
        microrpc.connect("labgrid:one?wait=0")
    except microrpc.PortBusy:
        print(s.get_function("add")(1, 2))
"""
    assert run_python(code).stdout == "3\n"


def test_a_child_forked_during_the_wait_does_not_keep_its_dead_parents_place(lab):
    code = """
import os, threading, microrpc
threading.Thread(target=microrpc.connect, args=["labgrid:one?wait=inf"]).start()
input()
if not os.fork():
    print("forked")
input()
"""
    with connect("labgrid:one"), program(code) as parent:
        lab.wait_for_queue(1)
        print(file=parent.stdin, flush=True)
        assert parent.stdout.readline() == "forked\n"
        parent.kill()
        lab.wait_for_queue(0)


def test_close_releases_while_another_process_has_the_keepers_pipe(lab):
    with connect("labgrid:one") as session:
        pipe = os.dup(session._remote.link.transport._keeper.stdin.fileno())
    assert lab.is_idle()
    os.close(pipe)


def test_close_releases_a_place_whose_keeper_was_killed(lab):
    with connect("labgrid:one") as session:
        keepers()[0].kill()
        eventually(lambda: not keepers())
        with pytest.raises(Disconnected, match="keeps the place has ended"):
            assert_works(session)
        assert lab.holders()
    assert lab.is_idle()


def test_a_session_outlasts_its_coordinator_until_a_new_one_disowns_it(own_lab):
    with connect("labgrid:one") as session, ThreadPoolExecutor() as pool:
        waiting = pool.submit(connect, "labgrid:one?wait=100", timeout=1)
        own_lab.wait_for_queue(1)
        own_lab.coordinator.kill()
        with pytest.raises(ConnectError, match="stopped answering"):
            waiting.result()
        assert_works(session)
        own_lab.start_coordinator()
        eventually(lambda: not keepers())
        with pytest.raises(Disconnected, match="or the coordinator restarted"):
            assert_works(session)


@contextlib.contextmanager
def forwarded(address):
    """Another address for a server, and the sockets of the connections through it."""
    host, _, port = address.partition(":")
    ends = []

    def copy(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                pair = [listener.accept()[0], socket.create_connection((host, int(port)))]
                ends.extend(pair)
                for way in (pair, pair[::-1]):
                    threading.Thread(target=copy, args=way, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}", ends
        listener.shutdown(socket.SHUT_RDWR)
    for end in ends:
        end.close()


def test_a_dropped_connection_to_the_coordinator_costs_neither_session_nor_release(lab):
    with forwarded(lab.address) as (address, ends):
        with connect(f"labgrid:one?coordinator={address}") as session:
            for end in list(ends):
                end.shutdown(socket.SHUT_RDWR)
            eventually(lambda: len(ends) > 2)
            assert_works(session)
            assert lab.holders()
        assert lab.is_idle()


def test_a_release_that_is_held_up_warns_and_goes_on_trying(own_lab, caplog):
    with connect("labgrid:one", timeout=2):
        own_lab.coordinator.send_signal(signal.SIGSTOP)
    assert "labgrid:one may still be held" in caplog.text
    own_lab.coordinator.send_signal(signal.SIGCONT)
    eventually(own_lab.is_idle)
    eventually(lambda: not keepers())
