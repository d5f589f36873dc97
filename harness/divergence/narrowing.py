"""Narrowing a symptom down to a stage, a module and a line.

Each round watches a few places in a compile of its own, and finds the first edge whose gap rounding
does not explain. If values leave a place there, the next round watches within it; if they enter
one, the fault is in the code of the place around it. A round in which the symptom vanishes tells
nothing, and is repeated with half as many places, down to the one that makes it vanish.
"""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import accumulate
from typing import Callable, Iterator, Mapping, Sequence

import msgspec

from harness.child.watching import MODEL, Stage, WatchedPart
from harness.divergence import gaps, lines
from harness.divergence.counterparts import counterparts
from harness.divergence.gaps import Gap
from harness.divergence.record import Diagnosis, Direction, Divergence, WatchedLayer
from harness.divergence.runs import Runs, measure
from harness.divergence.sides import Line, OutOfTime, Rerun, Trace, Values
from harness.divergence.symptoms import Symptom, carried_error
from harness.divergence.timeline import Edge, Timeline
from harness.errors import HarnessError
from harness.numerics.pairing import translate
from harness.text import listed, plural

#: Places in a round. Before the last stage nothing is fused, so a probe disturbs little.
_FEW, _MANY = 24, 256
#: The elements of their outputs, which bounds the memory that a round needs.
_MOST_ELEMENTS = 2**25
#: An excess that leads up to a fault is its beginning. Rounding alone stays under a half.
_BEGUN = 0.65


class Narrowing:
    """With no symptom, one round shows how the error grows, and any fault that the results hide."""

    def __init__(
        self, runs: Runs, symptom: Symptom | None, progress: Callable[[str], None]
    ) -> None:
        self._runs, self._symptom, self._progress = runs, symptom, progress
        self._step = symptom.step if symptom else 0
        self._stage = runs.actual_stage
        self._tried = {MODEL}
        self._vanishing: list[str] = []
        self._lines_vanish = ""
        self._line: Line | None = None
        self._notes: list[str] = []
        self._found_stage: Stage | None = None
        places = runs.actual.places(self._step)
        sources = translate(runs.expected.initial_weights, runs.mapping.rules).sources
        runs.counterparts = counterparts(runs.expected.places(self._step), places, sources)
        self._timeline = Timeline(
            places, None if runs.can_run_eagerly else carried_error(runs, self._step)
        )
        self._timeline.add(runs.result_gaps(self._step))
        self._expected: Values = dict(runs.results[self._step][0].values)
        self._actual: Values = dict(runs.results[self._step][1].values)

    def run(self) -> Divergence:
        """What is known when the search ends, or when a run fails or the time is up."""
        try:
            if not self._at_start():
                self._find_stage()
                self._find_place()
                self._find_line()
        except HarnessError as error:
            self._notes.append(f"The search stopped early, so it may lie deeper: {_cause(error)}")
        return self._result()

    def _find_stage(self) -> None:
        runs, symptom = self._runs, self._symptom
        if symptom is None or not runs.can_run_eagerly:
            return
        if runs.expected is runs.actual and self._stage is None:
            for stage in runs.actual.stages[0 if symptom.nonfinite else 1 : -1]:
                self._progress(f"compiling as far as {stage}")
                try:
                    if symptom.is_in(runs.run_actual(Rerun(self._step + 1, stage=stage))[-1]):
                        self._stage = stage
                        break
                except OutOfTime:
                    raise
                except HarnessError as error:
                    self._notes.append(f"It may enter as early as {stage}: {_cause(error)}")
            self._found_stage = self._stage or runs.actual.stages[-1]
        else:
            self._found_stage = self._stage

    def _find_place(self) -> None:
        most = count = _FEW if self._stage is None else _MANY
        disturbed = False
        while needed := self._unwatched():
            # Until the symptom has vanished once, fill the round with the places further in.
            names = self._affordable(needed if disturbed else list(self._inwards(needed)))[:count]
            self._progress(f"watching {listed(names, 2)}")
            if self._watch(names):
                if self._first_off() is None:
                    return
            elif len(names) == 1:
                self._vanishing += names
                self._tried.update(names)
                count = most
            else:
                count = len(names) // 2 if disturbed or len(names) <= len(needed) else most
                disturbed = True

    def _watch(self, names: Sequence[str]) -> bool:
        """Rerun with these places watched, and keep their gaps. False if the symptom vanishes."""
        runs, rerun = self._runs, Rerun(self._step + 1, names, self._stage)
        actual, expected = runs.run_actual(rerun)[-1], runs.run_expected(rerun)
        if self._symptom and not self._symptom.is_in(actual, expected):
            return False
        noise = runs.noise(rerun, expected, actual)
        found = measure(expected, actual, noise)
        self._timeline.add({**found, **runs.result_gaps(self._step)})
        self._expected.update(expected.values)
        self._actual.update(actual.values)
        self._tried.update(names, (key.place for key in found))
        return True

    def _find_line(self) -> None:
        edge, runs, symptom = self._first_off(), self._runs, self._symptom
        if edge is None or not runs.can_run_eagerly:
            return
        name = self._blamed(edge)
        if name not in runs.counterparts or name in self._vanishing:
            return
        rerun = Rerun(self._step + 1, [name], self._stage, lines=name)
        expected = runs.run_expected(rerun).lines
        sources = list({line.source: line for line in expected}.values())
        if self._stage is None and len(sources) <= 1:
            self._line = next(iter(sources), None)
            return
        self._progress(f"watching the lines of {name or 'the model'}")
        actual = runs.run_actual(rerun)[-1]
        if symptom is None or symptom.is_in(actual):
            self._line = self._line_in(expected, actual, edge)
            return
        # The fault needs several lines to be fused. Find the first that cannot be watched.
        low, high = 0, len(sources)
        self._lines_vanish = f"the lines of {name or 'the model'}"
        while high - low > 1:
            middle = (low + high) // 2
            self._progress(f"watching {plural(middle, 'line')} of {name or 'the model'}")
            only = [line.source for line in sources[:middle]]
            kept = symptom.is_in(runs.run_actual(replace(rerun, only_lines=only))[-1])
            low, high = (middle, high) if kept else (low, middle)
        if sources:
            self._line = sources[low]
            self._lines_vanish = self._line.source

    def _line_in(self, expected: Sequence[Line], actual: Trace, edge: Edge) -> Line | None:
        if self._symptom and self._symptom.shared_nonfinite:
            return lines.first_nonfinite(actual.lines, edge.direction)
        gap = self._timeline.gaps()[edge]
        # Midway between rounding and the fault, on a log scale.
        limit = math.inf if gap.unmatched else math.sqrt(min(gap.error, 1) * (gap.limit or 1e-6))
        return lines.culprit_line(expected, actual.lines, edge.direction, min(limit, 1e30))

    def _first_off(self) -> Edge | None:
        """The earliest edge, of those read so far, at which the symptom begins."""
        found, symptom = self._timeline.gaps(), self._symptom
        if symptom and symptom.shared_nonfinite:
            edges = [edge for edge in found if edge.leaving or self._holds_nonfinite(edge)]
            arrays = [[self._actual[key] for key in self._timeline.keys[x]] for x in edges]
            first = lines.first_lasting(arrays)
            return None if first is None else edges[first]
        if symptom and symptom.nonfinite:
            return next((edge for edge, gap in found.items() if gap.unmatched), None)
        # An input that its place ignores is no cause, unless nothing else is.
        heeded = {
            edge: gap
            for edge, gap in found.items()
            if found.get(edge._replace(leaving=True), gap).excess > _BEGUN or gap.excess <= _BEGUN
        }
        return _beginning(heeded) or _beginning(found)

    def _holds_nonfinite(self, edge: Edge) -> bool:
        return any(gaps.nonfinite(self._actual[key]) for key in self._timeline.keys[edge])

    def _at_start(self) -> bool:
        return self._first_off() == Edge(MODEL, Direction.FORWARD, False)

    def _around(self, edge: Edge) -> str:
        """The place within which the values crossing that edge were made."""
        if edge.leaving:
            return edge.place
        timeline, at = self._timeline, self._timeline.position[edge]
        read = max(
            (timeline.position[x] for x in timeline.gaps() if timeline.position[x] < at), default=0
        )
        # A wrapper that the other model lacks may have been handed what was already wrong.
        return next(
            name
            for name in timeline.lineage(timeline.places[edge.place].parent or MODEL)
            if name in self._runs.counterparts
            or timeline.position[edge._replace(place=name)] < read
        )

    def _unwatched(self) -> list[str]:
        """The places that may yet hold the fault, as near the outside as any are, in order."""
        timeline = self._timeline
        edge = self._first_off() or Edge(MODEL, Direction.FORWARD, True)
        found, pending = [], list(timeline.children[self._around(edge)])
        while pending:
            name = pending.pop()
            leaving = Edge(name, edge.direction, True)
            if timeline.position[leaving] < timeline.position[edge]:
                if name not in self._tried:
                    found.append(leaving)
                elif not timeline.keys.get(leaving):  # Nothing could be read or compared there.
                    pending += timeline.children[name]
        return [each.place for each in sorted(found, key=timeline.position.__getitem__)]

    def _inwards(self, names: Sequence[str]) -> Iterator[str]:
        """These places, then those within them, level by level."""
        while names:
            yield from (name for name in names if name not in self._tried)
            names = [child for name in names for child in self._timeline.children[name]]

    def _affordable(self, names: Sequence[str]) -> list[str]:
        sizes = (sum(map(math.prod, self._timeline.places[name].shapes)) for name in names)
        fitting = [name for name, total in zip(names, accumulate(sizes)) if total <= _MOST_ELEMENTS]
        return fitting or [names[0]]

    def _blamed(self, edge: Edge) -> str:
        """The name of the place at fault, given the first edge that is off."""
        name, timeline = self._around(edge), self._timeline
        for other in timeline.places if edge.direction == Direction.FORWARD else ():
            alone = other not in self._runs.counterparts and name in timeline.lineage(other)
            if alone and self._turns_right_to_wrong(other, edge):
                return other
        # A fault that needs a module fused with its neighbours lies in the module around them,
        # but to name the whole model would say nothing.
        vanishing = [each for each in self._vanishing if each in timeline.children[name]]
        return vanishing[0] if name == MODEL and vanishing else name

    def _turns_right_to_wrong(self, name: str, edge: Edge) -> bool:
        """For a place with no counterpart: it takes what was expected, and gives what is off."""
        takes, gives = (
            [x for key, x in self._actual.items() if (key.place, key.part) == (name, part)]
            for part in (WatchedPart.INPUTS, WatchedPart.OUTPUTS)
        )
        gap = self._timeline.gaps()[edge]
        wrong = [self._actual[key] for key, x in self._timeline.keys[edge].items() if x is gap]
        right = list(self._expected.values())
        return any(lines.has_match(x, gives, 0) for x in wrong) and all(
            lines.has_match(x, right, gap.limit) for x in takes
        )

    def _result(self) -> Divergence:
        symptom, timeline, edge = self._symptom, self._timeline, self._first_off()
        name, culprit = self._culprit(edge) if edge else self._updated()
        cause = Diagnosis.NONFINITE if symptom and symptom.nonfinite else Diagnosis.FAULT
        if culprit is None:
            unsure = self._notes or self._vanishing or cause == Diagnosis.NONFINITE
            cause = Diagnosis.UNKNOWN if unsure else Diagnosis.ROUNDING
            if unwatched := len(timeline.places.keys() - self._tried):
                self._notes.append(
                    f"{unwatched:,} of {len(timeline.places):,} places were not watched."
                )
        elif self._line:
            culprit = msgspec.structs.replace(culprit, source=self._line.source)
        counterpart = self._runs.counterparts.get(name, name)
        return Divergence(
            cause=cause,
            culprit=culprit
            and msgspec.structs.replace(culprit, nonfinite=cause == Diagnosis.NONFINITE),
            code=self._line.code if self._line else "",
            counterpart="" if counterpart == name else counterpart,
            step=self._step,
            stage=self._found_stage,
            layers=timeline.layers(),
            vanishes=[*self._vanishing, *filter(None, [self._lines_vanish])],
            not_searched=[*self._notes, *self._runs.notes],
        )

    def _culprit(self, edge: Edge) -> tuple[str, WatchedLayer]:
        timeline, found, name = self._timeline, self._timeline.gaps(), self._blamed(edge)
        if self._at_start():
            self._notes.append("No module was searched, as the model's inputs already differ.")
            return name, timeline.layer(name, Direction.START, found[edge], None)
        takes = found.get(Edge(name, edge.direction, False))
        if name != self._around(edge):  # It was not read, so take the last that was, before it.
            start = timeline.position[Edge(name, edge.direction, False)]
            takes = next((found[x] for x in reversed(found) if timeline.position[x] < start), None)
        for key, gap in timeline.keys[edge].items():
            users = {timeline.places[x].module: None for x in timeline.users.get(key.slot, ())}
            if gap is found[edge] and key.place == MODEL and len(users) > 1:
                self._notes.append(f"{listed(list(users))} all add to the gradient of {key.slot}.")
        return name, timeline.layer(name, edge.direction, found[edge], takes)

    def _updated(self) -> tuple[str, WatchedLayer | None]:
        """The owner of the weight that the step left wrong, though all before that was right."""
        symptom = self._symptom
        if symptom is None or symptom.key.part != WatchedPart.WEIGHTS:
            return MODEL, None
        timeline, found = self._timeline, self._runs.result_gaps(self._step)
        off = [k for k, gap in found.items() if k.part == WatchedPart.WEIGHTS and gap.excess > 1]
        key = symptom.key if symptom.nonfinite else next(iter(off), symptom.key)
        name = timeline.first_user(key.slot)
        gradient = found.get(key._replace(part=WatchedPart.GRADIENTS))
        return name, timeline.layer(name, Direction.UPDATE, found[key], gradient)


def _beginning(found: Mapping[Edge, Gap]) -> Edge | None:
    """The first edge past rounding, or the first of those just short of it that lead up to it."""
    begun = None
    for edge, gap in found.items():
        if gap.excess <= _BEGUN:
            begun = None
        elif begun is None or begun.direction != edge.direction:
            begun = edge
        if gap.excess > 1:
            return begun
    return None


def _cause(error: HarnessError) -> str:
    return str(error).partition("\n")[0]
