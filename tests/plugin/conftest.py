import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from xml.etree import ElementTree

import pytest

HEAD = "import os, pytest, microrpc\n"
LIBRARY = """
#include <stdint.h>
#include <stdio.h>
int total;
int accumulate(int n) { return total += n; }
void say(int lines) { for (int i = 0; i < lines; i++) printf("line %d \\033[2J\\n", i); }
void crash(void) { say(1); *(volatile int *)(uintptr_t)0xE8000000 = 1; }
void hang(void) { say(1); for (;;) {} }
"""


@dataclass
class Run:
    status: int
    output: str
    outcomes: dict
    """By a test's name: "passed", or else such as "failure: its message"."""

    def having(self, outcome):
        return {name for name, text in self.outcomes.items() if text.startswith(outcome)}

    def assert_passed(self, count):
        assert (self.status, len(self.having("passed"))) == (0, count), self.output


class Project:
    """Somebody's folder of tests, in which pytest runs as a process of its own."""

    def __init__(self, folder):
        self.folder = folder
        self._runs = 0
        self.write("pytest.ini", "[pytest]\nfilterwarnings = error\naddopts = --strict-markers\n")
        self.write("lib.c", LIBRARY)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(HEAD * name.endswith(".py") + textwrap.dedent(text))

    def start(self, *arguments):
        """Returns the function that waits for its end."""
        self._runs += 1
        report = self.folder.parent / f"report{self._runs}.xml"
        log = self.folder.parent / f"output{self._runs}.txt"
        command = [sys.executable, "-m", "pytest", f"--junitxml={report}", *map(str, arguments)]
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
        with log.open("w") as file:
            process = subprocess.Popen(
                command, cwd=self.folder, env=environment, stdout=file, stderr=file
            )

        def wait():
            status = process.wait()
            cases = ElementTree.parse(report).iter("testcase") if report.exists() else ()
            return Run(status, log.read_text(), {c.get("name"): _outcome(c) for c in cases})

        wait.log = log
        return wait

    def run(self, *arguments):
        return self.start(*arguments)()


def _outcome(case):
    return "; ".join(f"{child.tag}: {child.get('message')}" for child in case) or "passed"


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "a project")
