import signal

import pytest

import microrpc
from tests.farm.lab import keepers, program
from tests.helpers import eventually

SOURCE = "int scale(int x) { while (HANG) {} return x * FACTOR; }\n"


@pytest.fixture
def source(tmp_path):
    (tmp_path / "scale.c").write_text(SOURCE)
    return tmp_path / "scale.c"


@pytest.mark.parametrize("count", [2, 3], ids=["as many as places", "more than places"])
def test_tune_takes_places_by_tag_and_leaves_none_held_or_reserved(lab, source, count):
    trials = microrpc.tune(
        source,
        "scale",
        (7,),
        space={"HANG": [0], "FACTOR": [1, 2, 3, 4]},
        targets=["labgrid:board=native?wait=inf"] * count,
        expect={"return": 21},
    )
    assert [trial.status for trial in trials] == ["ok", "wrong", "wrong", "wrong"]
    assert trials[0].config["FACTOR"] == 3
    eventually(lambda: not keepers())
    assert lab.is_idle()


def test_sigterm_during_tune_releases_its_places_and_its_reservation(lab, source):
    code = """
import sys, microrpc
space, targets = {"HANG": [1], "FACTOR": [1]}, ["labgrid:board=native"] * 3
microrpc.tune(sys.argv[1], "scale", (7,), space=space, targets=targets, call_timeout=100)
"""
    with program(code, source) as tuner:
        eventually(lambda: len(lab.holders()) == 2 and len(lab.reservations()) == 1, 100)
        tuner.send_signal(signal.SIGTERM)
        tuner.wait()
        eventually(lab.is_idle)
