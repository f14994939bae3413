import contextlib
import os
import re
import shlex
import subprocess

from tests.farm.lab import BIN, closed_port, own_cache, server
from tests.helpers import ROOT, run_python


def test_the_page_sets_up_a_farm_that_runs_its_example(tmp_path):
    with closed_port() as coordinator, closed_port() as board:
        text = (ROOT / "docs/farm.md").read_text()
        text = text.replace(":20408", f":{coordinator}").replace(" 5001", f" {board}")
    example, exported, servers, commands, _ = re.findall(r"(?s)```\w+\n(.*?)```", text)
    (tmp_path / "exporter.yaml").write_text(exported)
    environment = own_cache("qemu_x86", tmp_path) | {
        "PATH": f"{BIN}:{os.environ['PATH']}",
        "LG_COORDINATOR": f"127.0.0.1:{coordinator}",
    }
    there = {"cwd": tmp_path, "env": environment}

    with contextlib.ExitStack() as stack:
        signs = ("socket://", "listening on 127.0.0.1", "queued update")
        for number, (line, ready) in enumerate(zip(servers.splitlines(), signs, strict=True)):
            stack.enter_context(server(shlex.split(line), tmp_path / f"{number}", ready, **there))
        assert b"qemu_x86" in subprocess.check_output(["sh", "-ec", commands], **there)
        run_python(example, **there)
