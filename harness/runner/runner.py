"""Compiles and runs cases, each in a fresh child, and each once however many tests ask.

What a run has finished is in its folder, under a lock while it is being made. That is how workers
share it, and how a resumed run finds it.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping, TypeVar
from weakref import WeakSet

import msgspec

from harness.child.adapter import BLOCKED_VARIABLE, FailureKind
from harness.errors import HarnessError
from harness.runner.child import Child
from harness.runner.failures import CaptureFailed, DeviceUnavailable
from harness.runner.forks import ForkServers
from harness.runner.leases import Leases, ipu_budget
from harness.runner.recipes import Execution, Recipe, lossy_casts
from harness.runner.targets import Target
from harness.settings import Settings
from harness.store import Baselines, Run
from harness.store.arrays import pack, unpack
from harness.store.entries import EntryStore, file_name
from harness.store.files import write_atomically
from harness.store.locks import locked
from harness.store.records import FORMAT, Case, Entry, Origin
from harness.text import plural, printable

T = TypeVar("T")

#: In a run's folder: locks, and what workers share but no report needs.
WORK = "work"
KERNELS, EXECUTIONS, CHECKOUTS = "kernels", "executions", "checkouts"
#: What a resumed run finds out anew: origins, and failures, whose cause may have been mended.
SESSION = "sitting"


class Runner:
    """One for each worker. It is not for use from several threads."""

    def __init__(
        self, run: Run, settings: Settings, progress: Callable[[str], None] = lambda _: None
    ) -> None:
        self._run, self._settings, self._progress = run, settings, progress
        self._leases = Leases(ipu_budget(settings), progress)
        self._origins: dict[Target, Origin] = {}
        self._unusable: dict[Target, CaptureFailed] = {}
        #: By target's name: its optional packages that fail to load, each with how.
        self.blocked: dict[str, dict[str, str]] = {}
        self._children: WeakSet[Child] = WeakSet()
        self.forks = ForkServers(settings.root, run.folder / WORK / SESSION, progress)

    def origin(self, target: Target) -> Origin:
        """The compiler and machine of a target. Its Python is asked once a run."""
        if target.replayed:
            return Origin(target.compiler, target.version, target.architecture, "offline")
        if target.source:  # The project's source has no part in it.
            plain = msgspec.structs.replace(target, name=target.name.partition("@")[0], source="")
            origin = self.origin(plain)
            self.blocked[target.name] = self.blocked[plain.name]
            return origin
        if target in self._unusable:  # An import that hangs must not cost its limit in each test.
            raise CaptureFailed(*self._unusable[target].args)
        if target not in self._origins:
            try:
                found = self._once(target, ["origin"], lambda: self._probe(target))
            except CaptureFailed as failure:
                self._unusable[target] = CaptureFailed(*failure.args)
                raise
            self.blocked[target.name] = found.pop("blocked", {})
            self._origins[target] = msgspec.convert(found, Origin)
        return self._origins[target]

    def capture(self, target: Target, case: Case) -> Entry:
        """The case's IR, kept in `run.captures(target.name)`. No IPU is leased for it."""
        with _os_errors_as_machine_faults():
            if target.replayed:
                return self._replay(target, case)
            # First, or a compiler that cannot load would look like an error in the model's imports.
            origin = self.origin(target)
            made = self._once(target, ["ir", case], lambda: self._compile(target, case, origin))
        return msgspec.convert(made, Entry)

    def execute(self, target: Target, case: Case, recipe: Recipe, *, ipus: int = 1) -> Execution:
        """With no steps this is a full compile, which shows even offline that the model fits."""
        if target.replayed or (recipe.steps and not target.device_kind.runs):
            raise CaptureFailed(
                FailureKind.UNSUPPORTED, f"{target.name} has no device to run {case.id} on"
            )
        origin = self.origin(target)
        key = ["execution", case, recipe.digest, recipe.save_state]
        made = self._once(
            target, key, lambda: self._execute(target, case, recipe, ipus), EXECUTIONS
        )
        casts = lossy_casts(recipe.weights or {}, made["initial_weights"])
        return Execution(
            case, origin, recipe.digest, casts=casts, target=target, recipe=recipe, **made
        )

    def cache(self, target: Target) -> Path | None:
        """Where this run's executions keep compiled code, if the target's can share it."""
        kernels = self._run.folder.absolute() / WORK / KERNELS / file_name(target.name)
        return kernels if target.backend.shares_cache else None

    def tile_memory(self, target: Target, case: Case) -> dict[str, Any]:
        """What a full compile needs of each IPU's memory. It is made offline, and holds no IPU."""

        def measure() -> Any:
            offline = msgspec.structs.replace(target.alone(), device="offline")
            with self.open(offline, case) as child:
                return child.request("tile_memory")

        if "offline" not in target.backend.devices or target.replayed:
            raise CaptureFailed(FailureKind.UNSUPPORTED, f"{target.name} compiles for no IPU")
        return self._once(target, ["memory", case], measure, EXECUTIONS)

    def call(
        self,
        target: Target,
        function: str,
        parameters: Mapping[str, Any] | None = None,
        *,
        ipus: int = 0,
        env: Mapping[str, str] | None = None,
    ) -> Any:
        """What any function returns in the target's Python. It is called anew each time."""
        if not re.fullmatch(r"[\w.]+:[\w.]+", function):
            raise HarnessError(f"name a function as 'package.module:function', not {function!r}")
        self.origin(target)
        alone, log = target.alone(), self._log(target, function)
        leased = ipus if target.device_kind.leased else 0

        def attempt() -> Any:
            # The function may attach by itself, so the lease lasts until its process is gone.
            with self._leases.share(leased), self._start(alone, function, log, env=env) as child:
                return child.request("call", function=function, parameters=parameters)

        return self.retrying(attempt)

    def open(
        self,
        target: Target,
        case: Case | None = None,
        *,
        ipus: int = 1,
        seed: int = 0,
        env: Mapping[str, str] | None = None,
        forked: bool = False,
    ) -> Child:
        """A child that stays alive, under the target's launcher, with the case's model built.

        If `forked` it may start sooner, but shares its memory layout with other children.
        """
        label = case.id if case else "python"
        with _os_errors_as_machine_faults(), ExitStack() as on_failure:
            log, fork_for = self._log(target, label), case if forked else None
            child = self._start(target, label, log, ipus=ipus, env=env, fork_for=fork_for)
            on_failure.enter_context(child)
            if case:
                child.build(case, seed)
            on_failure.pop_all()
        return child

    @contextmanager
    def prepared(self, target: Target, case: Case, recipe: Recipe, *, ipus: int) -> Iterator[Child]:
        """One instance, with the model built from the recipe's seed, weights and state."""
        with self.open(target.alone(), case, ipus=ipus, seed=recipe.seed, forked=True) as child:
            if recipe.weights is not None:
                child.request("load_weights", weights=recipe.weights)
            if recipe.state is not None:
                child.request("load_state", state=recipe.state)
            yield child

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Wait for every other worker's and run's children to be idle, and keep them so."""
        outermost = not self._leases.has_devices
        with self._leases.exclusive():
            try:
                yield
            finally:
                for child in list(self._children) if outermost else ():
                    child.release()

    def retrying(self, attempt: Callable[[], T]) -> T:
        """Try again, after a pause that doubles, while the device is busy or may recover."""
        retries = max(0, self._settings.retries)
        tried = 0
        while True:
            try:
                with _os_errors_as_machine_faults():
                    return attempt()
            except DeviceUnavailable as failure:
                headline, _, rest = failure.message.partition("\n")
                pause = self._settings.retry_delay * 2**tried
                tried += 1
                if tried > retries:
                    verdict = f"Gave up after {plural(tried, 'attempt')}: the machine is at fault."
                    message = f"{headline} {verdict}\n{rest}"
                    raise CaptureFailed(
                        failure.kind, message, failure.summary, failure.log
                    ) from None
                self._progress(f"{headline} Retry {tried} of {retries} in {pause:g} s.")
                time.sleep(pause)

    def _once(
        self, target: Target, key: list[Any], make: Callable[[], Any], group: str = SESSION
    ) -> Any:
        """What `make` gives, made by one worker for all who ask with this target and key.

        A failure is shared too, unless it was the machine's, which may pass.
        """
        name, work = _digest([target, *key]), self._run.folder / WORK
        value, failure = work / group / name, work / SESSION / f"{name}.failed"
        with _os_errors_as_machine_faults():
            if not (value.exists() or failure.exists()):
                # The machine's lock comes first, or timed work could wait on a worker it blocks.
                with self._leases.share(), locked(value.with_suffix(".lock")):
                    if not (value.exists() or failure.exists()):
                        self._make(make, value, failure)
            if failure.exists():
                raise CaptureFailed(*unpack(failure.read_bytes()))
            return unpack(value.read_bytes())

    def _make(self, make: Callable[[], Any], value: Path, failure: Path) -> None:
        try:
            write_atomically(value, pack(self.retrying(make)))
        except CaptureFailed as error:
            if error.kind is FailureKind.MACHINE:
                raise
            write_atomically(failure, pack(error.args))

    def _probe(self, target: Target) -> dict[str, Any]:
        """An origin's fields, and as "blocked" any optional packages that had to be left out."""
        try:
            return self._ask_origin(target)
        except CaptureFailed as failure:
            # In a new process, since a broken import can crash, or leave half a package behind.
            blocked = dict.fromkeys(target.backend.optional_packages, failure.message)
            if blocked:
                with suppress(CaptureFailed):
                    env = {BLOCKED_VARIABLE: " ".join(blocked)}
                    return {**self._ask_origin(target, env), "blocked": blocked}
            raise

    def _ask_origin(self, target: Target, env: Mapping[str, str] | None = None) -> dict[str, Any]:
        with self._start(target.alone(), "python", self._log(target, "origin"), env=env) as child:
            found = child.request("origin", device=child.device)
        found = {"architecture": target.architecture, **found}
        if not found["architecture"]:
            message = f"target {target.name!r}: its python found no {target.device} device"
            raise CaptureFailed(FailureKind.MACHINE, message)
        return {**found, "compiler": target.compiler, "device": target.device}

    def _replay(self, target: Target, case: Case) -> Entry:
        name = self.origin(target).baseline_set
        recordings = Baselines(target.project(self._settings).baselines_folder).open_set(name)
        entry = recordings.get(case.id)
        if entry is None:
            raise CaptureFailed(
                FailureKind.UNSUPPORTED,
                f"{name} has no recording of {case.id}; `harness record` makes one on a live SDK",
            )
        captures = self._run.captures(target.name)
        copy = captures.get(case.id)
        if copy and copy.sha256 == entry.sha256:
            return copy
        replayed = msgspec.structs.replace(entry, replayed=True)
        return captures.put(replayed, recordings.blob(entry))

    def _compile(self, target: Target, case: Case, origin: Origin) -> Any:
        captures = self._run.captures(target.name)
        finished = captures.get(case.id)
        if finished and _digest([finished.case, finished.origin]) == _digest([case, origin]):
            return msgspec.to_builtins(finished)
        if finished:  # Of a model since edited. Should this compile fail, it must not be accepted.
            captures.remove(captures.path_of(finished))
        with self._start(target.alone(), case.id, captures.log(case.id), fork_for=case) as child:
            child.build(case)
            made = child.request("structure")
        data = {"compile_seconds": round(made["seconds"], 3)}
        entry = Entry(format=FORMAT, part="ir", case=case, origin=origin, data=data)
        return msgspec.to_builtins(_keep_ir(captures, entry, made["ir"], target))

    def _execute(self, target: Target, case: Case, recipe: Recipe, ipus: int) -> dict[str, Any]:
        with self.prepared(target, case, recipe, ipus=ipus) as child:
            made = {
                "initial_weights": child.request("weights"),
                "buffers": child.request("buffers"),
            }
            with child.on_device():
                child.request("compile", cache=self.cache(target))
                inputs = None if recipe.inputs is None else list(recipe.inputs)
                made["outputs"] = child.request("run", steps=recipe.steps, inputs=inputs)
                made["recompiles"] = child.request("recompiles")
                made["weights"] = child.request("weights")
                made["state"] = child.request("save_state") if recipe.save_state else None
        return made

    def _start(
        self,
        target: Target,
        label: str,
        log: Path,
        *,
        ipus: int = 0,
        env: Mapping[str, str] | None = None,
        fork_for: Case | None = None,
    ) -> Child:
        if target.replayed:
            raise CaptureFailed(
                FailureKind.UNSUPPORTED, f"{target.name} is a recording, and runs nothing"
            )
        if fork_for:
            self.forks.expect(target, fork_for)
        child = Child(
            target,
            label,
            log,
            settings=target.project(self._settings),
            leases=self._leases,
            progress=self._progress,
            ipus=ipus,
            env=env,
            blocked=self.blocked.get(target.name),
            forks=self.forks if fork_for else None,
        )
        self._children.add(child)
        return child

    def _log(self, target: Target, label: str) -> Path:
        name = file_name(f"{label.replace(':', '.')}-{os.urandom(3).hex()}")
        return self._run.folder.absolute() / "logs" / file_name(target.name) / f"{name}.txt"


def _keep_ir(captures: EntryStore, entry: Entry, text: bytes, target: Target) -> Entry:
    """Store IR as a capture only if it can be read: a model function may return any text."""
    entry = captures.put(entry, text)
    try:
        captures.program(entry)
    except HarnessError as error:
        captures.remove(captures.path_of(entry))
        kept = captures.log(entry.case.id).with_name("unreadable.txt")
        write_atomically(kept, text)
        summary = printable(f"gave IR that cannot be read: {error.__cause__ or error}")
        message = f"{entry.case.id} on {target.name} {summary}\nIts text is in {kept}"
        raise CaptureFailed(FailureKind.COMPILE, message, summary) from None
    return entry


def _digest(key: Any) -> str:
    """The same before and after a trip through JSON, which turns tuples into lists."""
    text = json.dumps(msgspec.to_builtins(key, str_keys=True), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@contextmanager
def _os_errors_as_machine_faults() -> Iterator[None]:
    """A full disk, or no more processes or files, is no fault of the model's."""
    try:
        yield
    except (OSError, HarnessError) as error:
        if not (isinstance(error, OSError) or isinstance(error.__cause__, OSError)):
            raise
        raise CaptureFailed(FailureKind.MACHINE, f"the machine is at fault: {error}") from None
