"""The `baseline` fixture: a capture's IR against the accepted one."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, Iterator

from msgspec.structs import replace

from harness.child.description import TorchModel
from harness.dialects.popart.sources import is_compiled_model
from harness.dialects.sources import ir_text
from harness.errors import CorruptFile, HarnessError
from harness.ir.stats import statistics
from harness.plugin.captures import Capture, health_checks
from harness.plugin.context import IN_PROCESS, Context
from harness.runner.subruns import Purpose
from harness.store import FORMAT, Check, Entry, Origin
from harness.store.details import FindingRecord, IrDetails
from harness.store.diffs import stored_diff
from harness.store.identity import named_case
from harness.store.proposals import gains
from harness.store.records import CheckKind, Status
from harness.text import plural

if TYPE_CHECKING:
    from harness.diff import Diff
    from harness.diff.policy import Judgement


class BaselineFixture:
    def __init__(self, context: Context) -> None:
        self._context = context

    def check(
        self, capture: Any, *, case: str = "", architecture: str = "ipu2", inputs: Any = None
    ) -> None:
        """Compare a capture's IR with its baseline. A version with no baselines only warns.

        Args:
            capture: What `capture` gave, or what the test compiled by itself: a PopTorch model,
                a PopART session, or a function or module that uses `torch.compile`.
            case: The name of the baseline, for what the test compiled.
            architecture: What a PopTorch model or a PopART session was compiled for.
            inputs: Under `torch.compile`, the arguments of one call: a tuple, or a dict.

        Raises:
            AssertionError: A finding is not allowed, or the baseline is absent or corrupt.
            HarnessError: `capture` is none of those things, or lacks its `case`.

        Example:
            >>> baseline.check(capture("cases.net:model"))
        """
        __tracebackhide__ = True
        context, health = self._context, []
        if inputs is not None and (isinstance(capture, Capture) or is_compiled_model(capture)):
            raise HarnessError("inputs= is only for what the test gave to torch.compile by itself")
        if not isinstance(capture, Capture):
            capture = self._adopt(capture, case, architecture, inputs)
            health = list(health_checks(context, capture))
        elif capture.case.id in context.unchanged or context.state.purpose != Purpose.JUDGE:
            return
        context.record(*health, *ir_checks(context, capture))

    def _adopt(self, compiled: Any, name: str, architecture: str, inputs: Any) -> Capture:
        context = self._context
        if context.target is not IN_PROCESS or not name:
            raise HarnessError(
                "baseline.check takes what `capture` returned. For a model that the test compiled "
                "by itself, pass case='a-name', and do not ask for `capture` or `target`"
            )
        text, origin = _read(compiled, architecture, inputs)
        context.state.declare(IN_PROCESS.name, origin, replayed=False, complete=False)
        entry = Entry(format=FORMAT, part="ir", case=named_case(name), origin=origin)
        context.asked_for[name] = None
        context.captured[name] = entry = context.captures.put(entry, text)
        return Capture(context, entry.case, entry)


def _read(compiled: Any, architecture: str, inputs: Any) -> tuple[bytes, Origin]:
    if is_compiled_model(compiled):
        from harness.child.poplar_origin import describe_in_process

        found = describe_in_process()
        origin = Origin("poplar", architecture=architecture, device="unknown", **found)
        return ir_text(compiled).utf8, origin
    if "torch" in sys.modules and (callable(compiled) or isinstance(compiled, TorchModel)):
        from harness.child.torch_compiled import capture_in_process

        text, found = capture_in_process(compiled, inputs)
        return text.encode(), Origin(**found)
    raise HarnessError(
        "baseline.check takes a compiled PopTorch model, a PopART session, or a function or "
        "module that uses torch.compile"
    )


def ir_checks(context: Context, capture: Capture) -> Iterator[Check]:
    """The comparison with the baseline, which carries the program's totals for the history."""
    totals = statistics(capture._program).totals
    metrics = {name: float(total) for name, total in totals.items()}
    for check in _against_baseline(context, capture):
        yield replace(check, metrics=metrics) if check.kind == CheckKind.IR else check


def _against_baseline(context: Context, capture: Capture) -> Iterator[Check]:
    origin, case, own_set = capture.origin, capture.case.id, capture.origin.baseline_set
    against, commit = context.against(origin), context.state.baseline_commit

    def check(status: Status, summary: str, explanation: str = "") -> Check:
        return Check(CheckKind.IR, status, summary, case, explanation, IrDetails(against))

    if capture.replayed and against == own_set:
        yield check(Status.SKIPPED, "replayed: a recording is not compared with itself")
        return
    known = bool(commit) or against in context.state.baselines.sets()
    if not known:
        against = context.state.baselines.nearest(origin) or against
    try:
        stored = context.baseline(case, set_name=against)
        diff = stored and stored_diff(context.state.run, stored, (context.captures, capture.entry))
    except CorruptFile as error:
        yield check(Status.FAILED, "its baseline is corrupt", f"{error}\nRestore it from git.")
        return
    accept = context.accept_command(case, "ir")
    if stored and diff:
        yield _judged(context, capture, stored[1], diff, against, only_nearest=not known)
        if against == own_set:
            yield from _origin_checks(stored[1].origin, capture)
    elif commit:  # The case is listed as new, or a check has said why it did not compile there.
        if case not in context.given:
            commit.note_new(case)
    elif not known:
        yield check(Status.NO_BASELINE, _no_baselines(origin), f"Make this one with: {accept}")
    elif against == own_set:
        yield check(Status.FAILED, f"no IR baseline in {against}", f"Make it with: {accept}")
    else:
        yield check(Status.NO_BASELINE, f"{against} has no baseline of this case to try against")


def _judged(
    context: Context,
    capture: Capture,
    baseline: Entry,
    diff: Diff,
    against: str,
    *,
    only_nearest: bool,
) -> Check:
    """With `only_nearest`, the baseline is another version's, shown for want of one's own."""
    from harness.diff.listing import notes
    from harness.diff.policy import Policy, waiver_text
    from harness.report.diff_text import terminal

    origin, case = capture.origin, capture.case.id
    accept = context.accept_command(case, "ir")
    policy = Policy.from_table(context.state.settings.diff)
    judged = policy.judge(diff, case=case, compiler=origin.compiler, version=origin.version)
    details = _details(against, diff, judged)
    remarks = {("", finding): remark for finding, remark in judged.remarks.items()}
    shown = notes({"": diff}) if diff.equal else [terminal(diff, remarks=remarks)]
    found = plural(len(diff.findings), "finding") if diff.findings else "no finding"
    if only_nearest:
        status = Status.NO_BASELINE
        summary = f"{_no_baselines(origin)}; compared with the nearest, {against}"
        shown = ["Its IR is equal." * diff.equal, *shown, f"Accept with: {accept}"]
    elif judged.failing:
        status, summary = Status.FAILED, f"{found} against {against}"
        waiver = waiver_text(judged.failing)
        shown += [waiver and f"\n{waiver}\n", accept and f"If this is right: {accept}"]
    else:
        allowed = ", none of which fails" * bool(diff.findings)
        status, summary = Status.PASSED, f"{found} against {against}{allowed}"
        edited = not capture.replayed and baseline.case.source_digest != capture.case.source_digest
        details = replace(details, only_source_changed=edited and diff.equal)
        if accept and against == origin.baseline_set and gains(diff):
            shown.append(f"To add that to the baseline: {accept}")
    return Check(CheckKind.IR, status, summary, case, "\n".join(filter(None, shown)), details)


def _no_baselines(origin: Origin) -> str:
    return f"{origin.compiler} {origin.version} has no baselines yet"


def _details(against: str, diff: Diff, judged: Judgement) -> IrDetails:
    waived = {finding.id: waiver.reason for finding, waiver in judged.waived}
    tolerated = {finding.id for finding in judged.tolerated}
    copied = ("id", "kind", "severity", "summary", "count", "risk", "reason", "group")
    findings = [
        FindingRecord(
            **{name: getattr(finding, name) for name in copied},
            waived=waived.get(finding.id, ""),
            released_ids=[each.id for each in finding.released],
            tolerated=finding.id in tolerated,
        )
        for finding in diff.findings
    ]
    return IrDetails(
        against,
        findings,
        sorted({waiver.label for waiver in judged.used}),
        notes=list(diff.notes),
        not_compared=diff.not_compared,
        warnings=list(judged.warnings),
    )


def _origin_checks(before: Origin, capture: Capture) -> Iterator[Check]:
    old, new = before.details, capture.origin.details
    changes = [
        f"{name} was {old.get(name, 'unset')}, is {new.get(name, 'unset')}"
        for name in sorted({*old, *new})
        # A variable that is absent is unset. Anything else that is absent could not be read.
        if old.get(name) != new.get(name) and (name.startswith("env ") or name in {*old} & {*new})
    ]
    if changes:
        summary = f"since the baseline: {'; '.join(changes)}"
        yield Check(CheckKind.ORIGIN, Status.WARNING, summary, capture.case.id)
