"""The pages in headless Chromium. `visit` fails a test on any console error or network request."""

import csv
import shlex
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest

from harness.dialects import load
from harness.diff import compare
from harness.report import write_reports
from harness.report.document import link
from harness.report.pages import diff_page, program_page
from harness.store import Check
from harness.store.files import write_record
from harness.store.history import SNAPSHOT_NAME, Series, Snapshot
from harness.text import printable
from tests.recordings import recording, recording_text
from tests.report.browsing import saved, texts
from tests.report.nights import NASTY, TORCH, Night, ir_check, named, node_id, recorded

pytestmark = pytest.mark.browser

OLD, NEW = recorded("2.6"), recorded("3.1", against="2.6")
RESNET, VIT = "resnet-batch_norm", "vit-train"


@pytest.fixture(scope="module")
def upgrade(tmp_path_factory):
    """Real recordings of SDK 3.1, tried against those of 2.6."""
    night = Night(tmp_path_factory.mktemp("upgrade"), OLD, NEW)
    for name in (RESNET, VIT, "image_input-8bit-fp16"):
        night.replay(OLD, name)
        night.replay(NEW, name)
    write_reports(night.run)
    return night.run.folder / "index.html"


@pytest.fixture(scope="module")
def troubled(tmp_path_factory):
    """Results of every kind, invented for a CPU target, with hostile text in every field."""
    previous = {node_id(TORCH, "mended"): "failed"}
    night = Night(tmp_path_factory.mktemp("troubled"), TORCH, previous=previous, warnings=[NASTY])
    before, after = named(NASTY), named(NASTY, "mlp-sgd-gelu")
    night.capture(TORCH, NASTY, after, baseline=before)
    ir = ir_check(TORCH, compare(load(before), load(after)))
    night.result(TORCH, NASTY, "failed", ir)
    tensors = [
        {"name": "fine", "error": 1e-6, "tolerance": 1e-3, "passed": True, "note": ""},
        {"name": "exact", "error": 0, "tolerance": 0, "passed": True, "note": ""},
        {"name": NASTY, "error": 0.02, "tolerance": 1e-3, "passed": False, "note": NASTY},
        {"name": "lost", "error": "nan", "tolerance": 1e-3, "passed": False, "note": ""},
    ]
    details = {"tensors": tensors, "variant": "cpu-outputs"}
    numerics = Check("numerics", "failed", "2 of 4 differ", details=details)
    night.result(TORCH, NASTY, "failed", numerics, aspect="numerics")
    timing = {
        "change": -0.04,
        "interval": [-0.09, 0.01],
        "detectable": 0.07,
        "unit": "samples/s",
        "samples": [95, 97, 99],
        "baseline_samples": [100, 101, 102, 99],
    }
    speed = Check("timing", "inconclusive", "too noisy", details=timing)
    night.result(TORCH, NASTY, "passed", speed, aspect="speed")
    night.capture(TORCH, "invariant", after, baseline=before)
    night.result(
        TORCH, "invariant", "failed", ir, message="E   assert 6 == 8\nE   no Stash on IPU 1"
    )
    variants = Check("numerics", "failed", "two variants disagree")
    rival = Check("timing", "failed", "slower than its rival", details={"rival": "older"})
    night.result(TORCH, "invariant", "failed", variants, rival, aspect="speed")
    night.result(TORCH, "busy", "broken", message="the device is busy")
    night.result(TORCH, "mended")
    night.result(TORCH, "__proto__", "skipped", message="needs 4 IPUs")
    night.result(TORCH, "", "failed", message="ImportError")
    night.run.captures("torch").log(NASTY).write_text("noise\n" * 5000 + "\x1b[31mlast words")
    points = [(f"run{n}", f"2026-02-{n + 10}", "2.13", 100.0 - 20 * (n > 5)) for n in range(10)]
    series = Series("torch", NASTY, "samples_per_second", points, [6], commits=[(6, "abc", "def")])
    write_record(night.run.folder / SNAPSHOT_NAME, Snapshot(1, [series]))
    write_reports(night.run)
    return night.run.folder / "index.html"


def test_the_first_screen_has_the_verdict_its_causes_and_the_matrix(visit, troubled):
    page = visit(troubled)
    assert page.inner_text("#overview h1").startswith("5 tests failed")
    headings = [text.rsplit(" ", 1)[0] for text in texts(page, "#overview h2")]
    assert headings[:4] == ["The run", "New failures", "Broken machines", "Fixed"]
    assert page.locator(".matrix tbody tr").last.bounding_box()["y"] < 900
    assert texts(page, "tr[data-name=busy] .mark") == ["▲", "·", "·"]


def test_an_upgrade_opens_on_its_verdict_then_its_causes_then_its_cases(visit, upgrade):
    page = visit(upgrade)
    assert page.inner_text(".shown h1").startswith("Hold")
    assert [text.split()[0] for text in texts(page, "h2")] == ["Causes", "Cases"]
    assert texts(page, ".shared .severity")[0] == "results"
    assert not texts(page, ".signoffs .holds")
    page.click(".shown .shared a:has-text('unbiased_variance')")
    page.wait_for_selector(".finding.linked svg")
    page.go_back()
    page.wait_for_selector(".comparison.shown")


@pytest.mark.parametrize(
    "typed, others, view",
    [
        ("run --target=recorded", (), ".comparison"),
        ("run --target=a", (TORCH,), "#overview"),
        ("run", (), "#overview"),
    ],
)
def test_a_passing_run_says_so_and_opens_on_a_hold_only_if_comparing_is_all_it_does(
    visit, tmp_path, typed, others, view
):
    night = Night(tmp_path, OLD, recorded("3.1"), *others, arguments=typed.split())
    for target in (OLD, recorded("3.1")):
        night.replay(target, RESNET)
    (signed,) = write_reports(night.run)
    assert signed.headline == "Hold 1 of 1 case"
    shown = visit(tmp_path / "index.html").inner_text(f"{view}.shown")
    assert "This run passed, with exit code 0" in shown and "sets no exit code" in shown


def test_filters_narrow_the_matrix(visit, troubled):
    page = visit(troubled)
    page.select_option("select.states", "broken")
    assert texts(page, ".matrix tbody th") == ["busy"]
    page.select_option("select.states", "")
    page.keyboard.press("Escape")
    page.keyboard.press("/")
    page.keyboard.type("MEND")
    assert texts(page, ".matrix tbody th") == ["mended"]
    page.keyboard.type("x")
    assert page.is_visible("#overview .no-match")


def test_a_finding_leads_to_its_drawing_and_an_op_to_its_attributes(visit, upgrade):
    page = visit(upgrade, "#overview=1")
    page.click("#overview .cause a:has-text('unbiased_variance')")
    before, after = (page.locator(".finding.linked figure").nth(side) for side in (0, 1))
    after.locator(".node.changed").click()

    assert "unbiased_variance" in page.inner_text("#inspector tbody tr:not(.group)")
    positions = [
        figure.locator(".node, .ghost").evaluate_all("s => s.map(n => n.getAttribute('transform'))")
        for figure in (before, after)
    ]
    assert positions[0] == positions[1] and len(positions[0]) > 2
    page.keyboard.press("Escape")
    assert page.is_hidden("#inspector")


def test_the_keyboard_alone_reaches_a_place_and_its_link_reopens_it(visit, upgrade):
    page = visit(upgrade)
    for _ in range(20):
        page.keyboard.press("j")
        if "unbiased_variance" in page.evaluate("document.activeElement.textContent"):
            break
    page.keyboard.press("Enter")
    page.wait_for_selector(".finding.linked svg")
    for key in "nnnp":
        page.keyboard.press(key)
    assert page.input_value(".finding.linked select").startswith("3 of 6")

    again = visit(upgrade, "#" + page.url.partition("#")[2])
    assert again.input_value(".finding.linked select").startswith("3 of 6")
    again.keyboard.press("c")
    again.wait_for_selector(".comparison.shown")
    again.keyboard.press("o")
    again.wait_for_selector("#overview.shown")


def test_places_draw_without_overlap_and_mark_what_changed(visit, upgrade):
    page = visit(upgrade, link(case=VIT, on=NEW.name))
    findings = compare(recording("2.6", VIT), recording("3.1", VIT)).findings
    for summary in page.locator(".finding:not([open]) > summary").element_handles():
        summary.click()
    page.locator(".finding .drawing").nth(len(findings) - 1).wait_for()
    drawn = page.evaluate("""() => [...document.querySelectorAll('.finding')].flatMap((finding) =>
        [...finding.querySelectorAll('option')].slice(0, 8).map(() => {
          finding.querySelector('[data-key=n]').click();
          const boxes = [...finding.querySelector('svg').querySelectorAll(':not(.views) > rect')]
            .map((rect) => rect.getBoundingClientRect());
          const overlap = boxes.some((a, i) => boxes.slice(i + 1).some((b) =>
            a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom));
          return [overlap, boxes.length, finding.querySelectorAll('.node:not(.context)').length];
        }))""")

    assert len(drawn) == sum(min(finding.count, 8) for finding in findings)
    assert all(not overlap and nodes < 100 and marked for overlap, nodes, marked in drawn)


def test_folded_views_open_into_the_ops_that_they_stand_for(visit, tmp_path):
    program = recording("3.4", VIT)
    op = next(
        op for op in program.ops if op.family == "matmul" and op.inputs[0].producer.family == "view"
    )
    page = visit(saved(tmp_path, program_page(program, title=VIT)), f"#op={op.index}")
    assert texts(page, ".node.centre .title") == ["MatMul"]
    folded = []
    for pill in page.locator(".views").all():
        pill.press("Enter")
        folded += texts(page, "#inspector li button")
    view = op.inputs[0].producer
    assert f"{view.type} #{view.index}" in folded


def test_the_pipeline_shows_the_new_stashes_and_copies(visit, upgrade):
    page = visit(upgrade, link(case=VIT, on=NEW.name))
    assert sum("2 stashes +1" in cell for cell in texts(page, ".pipeline .cell")) == 2
    assert texts(page, ".pipeline .copy .differs") == ["+2 B"] * 3


def test_a_program_opens_folded_and_can_be_searched(visit, tmp_path):
    program = recording("3.4", VIT)
    page = visit(saved(tmp_path, program_page(program, title=VIT)))
    assert page.locator(".oprow").count() < 20
    assert texts(page, ".module b")[:5] == ["patches", "0", "1", "2", "3"]
    page.click(".module summary:has-text('classifier')")
    page.locator(".oprow").first.wait_for()

    page.fill("input[type=search]", "stashsize= ipu=1")
    stashing = [op for op in program.ops if "stashSize" in op.attributes and op.ipu == 1]
    assert texts(page, ".oprow b") == [op.type for op in stashing]
    page.click(".oprow")
    assert page.inner_text("#inspector h2") == "Stash"
    page.fill("input[type=search]", "f16")
    assert page.locator(".oprow").count() == 100


def test_the_sign_off_table_can_be_saved_with_exact_figures(visit, upgrade):
    page = visit(upgrade, link(compare=OLD.name, **{"with": NEW.name}))
    with page.expect_download() as download:
        page.click(".comparison.shown .csv")
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        rows = {row["case"]: row for row in csv.DictReader(file)}

    assert (rows[VIT]["verdict"], rows[VIT]["after"]) == ("hold", "recorded-3.1 (replayed)")
    assert int(rows[VIT]["Stashed after"]) - int(rows[VIT]["Stashed before"]) == 16


def test_a_case_shows_measurements_history_log_and_commands(visit, troubled):
    page = visit(troubled, link(case=NASTY))
    assert texts(page, ".tensor code")[0] == "lost"
    assert (page.locator(".now circle").count(), page.locator(".then circle").count()) == (3, 4)
    assert "Step on 2026-02-16: 100 → 80" in page.inner_text("figure.history")
    assert page.inner_text("section.log pre").endswith("noise\nlast words")
    assert "2.13.0" in page.inner_text("section.origin")

    page.click(".command:has-text('Accept the numerics') button")
    words = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    assert words[words.index("--case") + 1] == NASTY
    page.click("figure.history button")
    words = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    assert words[1:3] + words[-3:] == [
        "bisect",
        "abc..def",
        NASTY,
        "--metric",
        "samples_per_second",
    ]


def test_only_what_has_a_baseline_is_offered_for_accepting(visit, troubled):
    page = visit(troubled, link(case="invariant"))
    assert texts(page, "section.commands .command span") == ["Rerun", "Accept the IR"]
    assert "--time-against older" in page.inner_text("section.commands pre")


def test_a_failed_invariant_comes_first_and_the_findings_that_explain_it_next(visit, troubled):
    page = visit(troubled, link(case="invariant"))
    assert texts(page, "#case section > h2")[:2] == ["Tests", "Findings"]
    assert "no Stash on IPU 1" in page.inner_text(".test pre")


def test_a_cause_leads_to_the_section_that_tells_of_it(visit, troubled):
    page = visit(troubled)
    page.click(".cause a:has-text('2 of 4 differ')")
    assert page.locator("section.numerics .tensor code").first.bounding_box()["y"] < 900


def test_nothing_is_wider_than_a_phone(visit, troubled, upgrade):
    views = [(troubled, "#"), (troubled, link(case=NASTY)), (upgrade, "#compare=1")]
    for path, fragment in views:
        page = visit(path, fragment, width=390)
        assert page.evaluate("document.documentElement.scrollWidth") == 390, fragment


def test_a_drawing_is_saved_as_dot_with_its_names_as_they_are(visit, troubled, graphviz):
    page = visit(troubled, link(case=NASTY))
    with page.expect_download() as download:
        page.click(".finding .dot")
    picture = ET.fromstring(graphviz(Path(download.value.path()).read_text("utf-8"), "svg"))

    drawn = [text.text for text in picture.iter("{http://www.w3.org/2000/svg}text")]
    assert printable(NASTY) in drawn
    assert set(texts(page, ".finding .node .title")) <= set(drawn)


def test_a_folder_diff_keeps_lone_cases_and_waivers(visit, tmp_path):
    diff = compare(recording("2.6", RESNET), recording("3.1", RESNET))
    waived = {("resnet", finding.id): "agreed" for finding in diff.major}
    text = diff_page({"resnet": diff}, before="a", after="b", only_before=["gone"], waived=waived)
    page = visit(saved(tmp_path, text))
    assert texts(page, ".why") == ["not checked: no IR from b", "waived, no risk"]
    page.click("tr[data-name=resnet] a")
    assert "Waived: agreed" in page.inner_text(".finding[open]")
    page.go_back()
    page.click("tr[data-name=gone] a")
    assert "Only a has this case" in page.inner_text("#case .notice.problem")


def test_a_replay_says_so_and_offers_nothing_to_accept(visit, upgrade):
    page = visit(upgrade, link(case=RESNET))
    assert "Replayed from a recording" in page.inner_text("#case .notice")
    assert texts(page, ".command span") == ["Rerun"]


def test_every_link_opens_and_names_stay_text(visit, troubled):
    page = visit(troubled)
    for href in sorted(set(page.eval_on_selector_all("main a", "all => all.map(a => a.hash)"))):
        page.evaluate("hash => { location.hash = hash }", href)
        page.wait_for_selector("#case.shown h1")
        assert page.locator("img, .problem, .missing").count() == 0
        page.go_back()
        page.wait_for_selector("#overview.shown")
    assert printable(NASTY) in texts(page, ".matrix tbody th")


@pytest.mark.parametrize("kind", ["markup", "quote", "backslash", "newline"])
def test_real_awkward_names_are_shown_as_they_are(visit, tmp_path, kind):
    program = recording("3.4", f"named-{kind}")
    page = visit(saved(tmp_path, program_page(program, title=NASTY)))
    page.fill("input[type=search]", "=")
    names = page.locator(".oprow > :last-child").all_text_contents()
    assert names == [printable(op.name) for op in program.ops]
    page.click(".oprow")
    assert printable(program.ops[0].name) in page.text_content("#inspector")


def test_a_spreadsheet_is_never_handed_a_formula(visit, tmp_path):
    diff = compare(recording("2.6", "mlp-sgd"), recording("3.1", "mlp-sgd"))
    page = visit(
        saved(tmp_path, diff_page({"=1+1": diff, '@a,"b"': diff}, before="-x", after="+y"))
    )
    with page.expect_download() as download:
        page.click(".csv")
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        rows = [row[:3] for row in csv.reader(file)]
    assert rows[1:] == [["'=1+1", "'-x", "'+y"], ['\'@a,"b"', "'-x", "'+y"]]


def test_two_loose_files_open_on_their_drawings(visit, tmp_path):
    diff = compare(*(load(recording_text("3.4", name)) for name in ("mlp-sgd", "mlp-sgd-gelu")))
    page = visit(saved(tmp_path, diff_page({"": diff}, before="x/toString", after="x/toString")))
    drawn = [" ".join(texts(page, f".finding figure:nth-child({n}) .title")) for n in (1, 2)]
    assert "Relu" in drawn[0] and "Gelu" not in drawn[0] and "Gelu" in drawn[1]
    assert texts(page, ".tabs a") == ["toString", "toString (after)"]
    page.click(".tabs a")
    page.wait_for_selector(".tabs a:first-child[aria-current]")


@pytest.mark.parametrize("fragment", [f"#case={VIT}&place=x&op=length&on=?", "#%"])
def test_a_garbled_link_still_shows_something(visit, upgrade, fragment):
    page = visit(upgrade, fragment)
    assert page.inner_text(".view.shown").strip()
    assert page.locator(".problem").count() == 0


def test_without_scripts_the_verdict_findings_and_sign_off_are_there(chromium, upgrade):
    page = chromium.new_page(java_script_enabled=False)
    page.goto(upgrade.as_uri())
    text = page.inner_text("main")
    for expected in ("2 tests failed", "unbiased_variance", "replayed", "Hold 2 of 3"):
        assert expected in text
