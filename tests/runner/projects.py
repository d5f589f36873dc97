"""A project in a temporary folder, and ways to watch the processes that it starts."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from harness.runner import Runner, Target
from harness.settings import Settings
from harness.store import Case, Manifest, Origin, Run

REPOSITORY = Path(__file__).resolve().parents[2]
#: Nothing in `misbehaving` asks for a compiler or a device, so these need neither.
OFFLINE = Target("sdk", "poplar", "offline", "ipu2", python=sys.executable)
HARDWARE = Target("ipus", "poplar", "hardware", "ipu2", python=sys.executable)
_OFFLINE_KIND = OFFLINE.device_kind


class RecordedOriginRunner(Runner):
    """The IR that these tests pass through is SDK 3.4's, so that is its origin."""

    def origin(self, target):
        return Origin("poplar", "3.4", "ipu2", "offline")


def case(name, **parameters):
    label = "-".join([name, *(f"{key}={value}" for key, value in parameters.items())])
    return Case(label.lower(), f"misbehaving:{name}", parameters)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


class Project:
    def __init__(self, root):
        self.root = Path(root)
        self.progress = []
        self._workers, self._runners, self._forking = [], [], False

    def lay_out(self, ir):
        self.root.mkdir()
        shutil.copy(Path(__file__).with_name("misbehaving.py"), self.root)
        (self.root / "recorded.json").write_text(ir)
        Run.create(self.root / "run", Manifest(id="run", started="2026-01-01T00:00:00Z"))

    @property
    def run(self):
        return Run(self.root / "run")

    def runner(self, kind=RecordedOriginRunner, **settings):
        settings = Settings(self.root, **{"retry_delay": 0.01, "timeout": 60, **settings})
        self._runners.append(runner := kind(self.run, settings, self.progress.append))
        if self._forking:
            runner.forks.compilers.add("poplar")
        return runner

    def forking(self):
        """From now on OFFLINE's children are forks, of a server that needs no compiler."""
        self._forking = True
        OFFLINE.backend.devices["offline"] = replace(_OFFLINE_KIND, forks=True)
        return self

    def end_servers(self):
        for runner in self._runners:
            runner.forks.close()

    def worker(self, code, *, before=(), **settings):
        """Another process, with a runner of its own on the same run."""
        prelude = (
            "from tests.runner.projects import *\n"
            f"project = Project({str(self.root)!r}){'.forking()' * self._forking}\n"
            f"runner = project.runner(**{settings!r})\n"
        )
        return self.start(*before, sys.executable, "-c", prelude + code, cwd=REPOSITORY)

    def start(self, *command, cwd=None):
        process = subprocess.Popen(
            command,
            cwd=cwd or self.root,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self._workers.append(process)
        return process

    def events(self):
        path = self.root / "events.txt"
        return [line.split()[0] for line in path.read_text().splitlines()] if path.exists() else []

    def wait_for(self, event):
        wait_until(lambda: event in self.events())

    def processes(self):
        """Whatever works in this project's folder, whoever its parent now is."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.cwd() == str(self.root) and process.pid != os.getpid():
                    found.append(process)
        return found

    def clean_up(self):
        OFFLINE.backend.devices["offline"] = _OFFLINE_KIND
        self.end_servers()
        for worker in self._workers:
            worker.kill()
            worker.wait()
            worker.stdout.close()
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()
