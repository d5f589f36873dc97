"""How large a report is, how long it takes to build, and how soon Chromium shows it.

    python benchmarks/report.py [RUN]

RUN is a default run's folder; without it, `harness run --target recorded` makes one. The large run
is made through the store: 499 recordings, each renamed so that no two share their data, and
24-layer BERT from SDK 2.6 against 3.4. Opening needs playwright, and Chromium on PATH.
"""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from time import perf_counter

from msgspec.structs import replace
from playwright.sync_api import Browser, sync_playwright

from harness.report import write_reports
from harness.report.document import link
from harness.store import Baselines, Manifest, Run, TestResult
from harness.store.records import TargetRecord

ROOT = Path(__file__).resolve().parent.parent
BERT24 = "bert.pretraining-layers_per_ipu=3_7_7_7"
CASES = 500
OPENINGS = 3


def default_run(folder: Path) -> Run:
    command = [sys.executable, "-m", "harness", "run", "--target", "recorded", "--out", str(folder)]
    subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
    return Run(folder)


def large_run(folder: Path) -> Run:
    baselines = Baselines(ROOT / "baselines")
    old, new = (baselines.open_set(f"poplar-{sdk}-ipu2") for sdk in ("2.6", "3.4"))
    entries = {entry.case.id: entry for entry in new.entries("ir")}
    target = TargetRecord("recorded-3.4", entries[BERT24].origin, True, old.folder.name)
    moment = "2026-01-01T00:00:00+00:00"
    run = Run.create(
        folder, Manifest(id="large", started=moment, finished=moment, targets=[target])
    )
    captures = run.captures(target.name)

    captures.copy(replace(entries[BERT24], replayed=True), new)
    run.baselines(target.against).copy(old.get(BERT24), old)
    small = [entry for name, entry in entries.items() if not name.startswith(BERT24)]
    for number, entry in enumerate(islice(cycle(small), CASES - 1)):
        text = new.blob(entry).replace(b'"name":"', b'"name":"%d/' % number)
        case = replace(entry.case, id=f"{entry.case.id}-copy={number}")
        captures.put(replace(entry, case=case, replayed=True), text)
    for entry in captures.entries("ir"):
        name = entry.case.id
        run.put_result(
            TestResult(test=name + "::t", target=target.name, outcome="passed", cases=[name])
        )
    return run


def parsing_seconds(run: Run) -> float:
    """What `json.loads` alone takes over the run's captures: the yardstick for building."""
    stores = [run.captures(target.name) for target in run.manifest.targets]
    total = 0.0
    for text in (store.blob(entry) for store in stores for entry in store.entries("ir")):
        started = perf_counter()
        with suppress(ValueError):  # PopART does not escape names
            json.loads(text)
        total += perf_counter() - started
    return total


def opening_seconds(browser: Browser, url: str, selector: str) -> float:
    """From the start of navigation to the first frame after `selector` shows, with no cache."""
    times = []
    for _ in range(OPENINGS):
        page = browser.new_page()
        page.goto(url)
        page.wait_for_selector(selector)
        painted = "new Promise(go => requestAnimationFrame(() => setTimeout(go)))"
        times.append(page.evaluate(f"{painted}.then(() => performance.now())") / 1000)
        page.close()
    return median(times)


def measure(name: str, run: Run, browser: Browser, drawn: str) -> None:
    started = perf_counter()
    write_reports(run)
    building = perf_counter() - started
    page = (run.folder / "index.html").resolve()
    overview = opening_seconds(browser, page.as_uri(), ".view.shown")
    finding = opening_seconds(browser, page.as_uri() + drawn, ".finding svg")
    print(
        f"{name}: {page.stat().st_size / 1e6:.1f} MB; built in {building:.1f} s "
        f"({building / parsing_seconds(run):.0f} x json.loads of its captures); "
        f"opens in {overview:.2f} s, and on the BERT-24 diff in {finding:.2f} s"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder = Path(scratch)
        if len(sys.argv) > 1:
            default = Run(shutil.copytree(sys.argv[1], folder / "default"))
        else:
            default = default_run(folder / "default")
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        (folder / "empty.html").write_text("<p>empty")
        empty = opening_seconds(browser, (folder / "empty.html").as_uri(), "p")
        print(f"an empty page opens in {empty:.2f} s, which the times below include")
        drawn = link(case=BERT24, on="recorded-3.4", **{"from": "recorded-2.6"})
        measure("default run", default, browser, drawn)
        measure(f"{CASES} cases", large_run(folder / "large"), browser, drawn)


if __name__ == "__main__":
    main()
