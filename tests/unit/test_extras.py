import importlib.metadata
import shlex
import sys
import tomllib

import pytest

from microrpc.extras import install_extra
from tests.helpers import ROOT


def command(extra):
    return shlex.split(install_extra(extra).removeprefix("To add it: "))


@pytest.mark.parametrize("extra", ["x86", "model", "flash", "farm"])
def test_the_command_needs_no_checkout_and_no_active_venv(extra, monkeypatch):
    monkeypatch.setenv("PATH", "")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    packages = project["optional-dependencies"][extra]
    assert command(extra) == [sys.executable, "-m", "pip", "install", *packages]


def test_the_command_suits_the_environment(tmp_path, monkeypatch):
    python = str(tmp_path / "my venv" / "python")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "executable", python)
    (tmp_path / "pip").touch(0o755)
    assert command("x86")[:3] == [python, "-m", "pip"]

    (tmp_path / "uv").touch(0o755)
    monkeypatch.setitem(sys.modules, "pip", None)
    assert command("x86")[:5] == ["uv", "pip", "install", "--python", python]

    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    assert command("x86")[:2] == ["pip", "install"]


def test_a_checkout_that_is_not_installed_names_itself(monkeypatch):
    requires = importlib.metadata.requires
    monkeypatch.setattr(importlib.metadata, "requires", lambda name: requires(f"no-{name}"))
    assert command("model")[-1] == ".[model]"
