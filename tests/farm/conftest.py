import contextlib
import os
from pathlib import Path

import pytest

from tests.farm.lab import Lab, emulated, raw_port
from tests.helpers import eventually

HERE = Path(__file__).parent


def pytest_ignore_collect(config):
    """These need labgrid, so they run only when named, as `make test-farm` does."""
    named = (config.invocation_params.dir / text.partition("::")[0] for text in config.args)
    return None if any(path.resolve().is_relative_to(HERE.resolve()) for path in named) else True


@pytest.fixture(autouse=True)
def no_other_farm(monkeypatch):
    for name in os.environ:
        if name.startswith("LG_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("LG_COORDINATOR", "not set by this test")
    monkeypatch.setenv("LG_USERNAME", "ada")


@pytest.fixture(scope="session")
def boards(tmp_path_factory):
    """The TCP ports of two native boards and a qemu_x86."""
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(emulated(board, tmp_path_factory.mktemp("cache")))
            for board in ("native", "native", "qemu_x86")
        ]


@pytest.fixture(scope="session")
def shared_lab(boards, tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        groups = ("one", "two", "x86")
        lab.export({name: {"uart": raw_port(p)} for name, p in zip(groups, boards, strict=True)})
        yield lab


@pytest.fixture
def lab(shared_lab, no_other_farm, monkeypatch):
    """The places one and two (board=native) and x86. Every test must leave them free."""
    lab = shared_lab
    monkeypatch.setenv("LG_COORDINATOR", lab.address)
    lab.add_place("one", board="native", room="north")
    lab.add_place("two", board="native", room="south")
    lab.add_place("x86", board="qemu_x86", room="north")
    yield lab
    try:
        eventually(lab.is_idle)
    finally:
        lab.clear()


@pytest.fixture
def own_lab(boards, no_other_farm, tmp_path, monkeypatch):
    """A farm that a test may break, with the place one."""
    with Lab(tmp_path) as lab:
        monkeypatch.setenv("LG_COORDINATOR", lab.address)
        lab.export({"one": {"uart": raw_port(boards[0])}})
        lab.add_place("one")
        yield lab
