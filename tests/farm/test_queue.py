"""Clients that compete for a place."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from microrpc import ConnectError, Disconnected, PortBusy, connect
from tests.farm.lab import keepers, program
from tests.helpers import assert_works, eventually

COUNT_TWICE = """
import time, microrpc
for _ in range(2):
    with microrpc.connect("labgrid:one") as s:
        first = s.get_function("count")()
        time.sleep(0.3)
        print(s.get_function("count")() - first)
"""


def test_two_processes_take_turns_on_one_place(lab):
    with program(COUNT_TWICE) as first, program(COUNT_TWICE) as second:
        assert [first.communicate()[0], second.communicate()[0]] == ["1\n1\n"] * 2


@pytest.mark.parametrize("wait", [0, 0.5])
def test_a_wait_that_runs_out_names_the_holder_and_leaves_it_alone(lab, wait):
    with connect("labgrid:one") as session:
        before = lab.holders()
        with pytest.raises(
            PortBusy, match=rf"in {wait} s: one is held by \S+:{os.getpid()}-\w+/ada"
        ):
            connect(f"labgrid:one?wait={wait}")
        assert (lab.holders(), lab.reservations()) == (before, [])
        assert_works(session)


def test_sessions_with_the_same_tags_get_different_places_until_none_is_left(lab):
    target = "labgrid:board=native?wait=0"
    with connect(target), connect(target):
        assert set(lab.holders()) == {"one", "two"}
        with pytest.raises(PortBusy, match=r"one is held by .*; two is held by"):
            connect(target)


def test_the_queue_goes_by_priority_and_then_by_arrival_for_names_and_tags_alike(lab, caplog):
    served = []

    def use(label, target):
        with connect(target) as session:
            served.append(label)
            assert_works(session)

    queue = {
        "low": "labgrid:one?priority=-1",
        "early": "labgrid:board=native,room=north",
        "late": "labgrid:one",
        "high": "labgrid:one?priority=2",
    }
    with ThreadPoolExecutor(len(queue)) as pool:
        with connect("labgrid:one"):
            jobs = []
            for label, target in queue.items():
                jobs.append(pool.submit(use, label, target))
                lab.wait_for_queue(len(jobs))
            eventually(lambda: len(caplog.messages) == len(queue))
        for job in jobs:
            job.result()
    assert served == ["high", "early", "late", "low"]
    assert len(caplog.messages) == len(queue)
    assert all("waiting for labgrid:" in line and "held by" in line for line in caplog.messages)


def test_the_next_in_the_queue_has_the_place_by_the_time_that_close_returns(lab):
    with connect("labgrid:one"):
        token = lab.client("reserve", "--shell", "name=one").strip().partition("=")[2]
    assert [dict(it.allocations) for it in lab.reservations()] == [{"main": "one"}]
    with pytest.raises(PortBusy, match=r"one is reserved for \S+/grace"):
        connect("labgrid:one?wait=0&priority=9")
    lab.ask("CancelReservation", token=token)


def test_a_session_waits_for_a_user_of_labgrid_client(lab):
    lab.client("-p", "one", "acquire")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(connect, "labgrid:one")
        lab.wait_for_queue(1)
        assert lab.holders()["one"].endswith("/grace")
        lab.client("-p", "one", "release")
        waiting.result().close()


def test_tags_pass_over_places_whose_board_is_missing(lab):
    for number in range(8):
        lab.add_place(f"unplugged{number}", board="qemu_x86")
    with connect("labgrid:board=qemu_x86?wait=0"):
        assert (list(lab.holders()), lab.reservations()) == (["x86"], [])
        with pytest.raises(PortBusy, match=r": x86 is held by \S+ Wait longer"):
            connect("labgrid:board=qemu_x86?wait=0")


def test_places_that_share_a_port_exclude_each_other(lab):
    lab.add_place("twin", "*/one/*")
    with ThreadPoolExecutor() as pool:
        with connect("labgrid:one"):
            with pytest.raises(PortBusy, match="twin shares uart with one, which is held by"):
                connect("labgrid:twin?wait=0")
            waiting = pool.submit(connect, "labgrid:twin")
            lab.wait_for_queue(1)
        waiting.result().close()


@pytest.mark.parametrize("said", ["cancelled by someone else", "no such place"])
def test_a_wait_ends_when_its_reservation_or_its_place_is_removed(lab, said):
    lab.add_place("twin", "*/one/*")
    with connect("labgrid:one"), ThreadPoolExecutor() as pool:
        waiting = pool.submit(connect, "labgrid:twin?wait=100")
        lab.wait_for_queue(1)
        if said == "no such place":
            lab.ask("DeletePlace", name="twin")
        else:
            lab.ask("CancelReservation", token=lab.reservations()[0].token)
        with pytest.raises(ConnectError, match=said):
            waiting.result()


def test_an_idle_session_is_cut_off_at_its_limit_and_the_next_one_gets_the_board(lab):
    with connect("labgrid:one?hold=3") as first, connect("labgrid:one") as second:
        with pytest.raises(Disconnected, match="at its limit, hold=3 s"):
            assert_works(first)
        first.close()
        assert list(lab.holders()) == ["one"]
        assert_works(second)


def test_the_limit_ends_a_running_call_and_the_next_holder_gets_a_working_board(lab):
    with connect("labgrid:one?hold=3") as session, pytest.raises(Disconnected, match="hold=3 s"):
        session.get_function("sleep_ms")(1_000_000)
    with connect("labgrid:one") as session:
        assert_works(session)


def test_a_session_that_is_kicked_off_ends_and_never_releases_the_new_holder(lab):
    with connect("labgrid:one") as session:
        (keeper,) = keepers()
        keeper.suspend()  # so that it learns nothing until the place has changed hands
        lab.client("-p", "one", "release", user="ada")
        lab.client("-p", "one", "acquire", user="ada")
        taken = lab.holders()
        keeper.resume()
        eventually(lambda: not keepers())
        with pytest.raises(Disconnected, match="released by someone else"):
            assert_works(session)
    assert lab.holders() == taken
    lab.ask("ReleasePlace", placename="one")
