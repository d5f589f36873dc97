"""Addresses, keys, filters and exports, on a run of the three recorded SDKs."""

import csv
import json
from urllib.parse import parse_qsl

import pytest
from msgspec.structs import replace

from harness.diff import compare
from harness.report import write_reports
from harness.report.document import link
from harness.report.pages import diff_page
from tests.recordings import recording, recording_text
from tests.report.browsing import finding_of, saved, texts
from tests.report.nights import Night, recorded

pytestmark = pytest.mark.browser

OLD, MIDDLE, NEW = "recorded-2.6", "recorded-3.1", "recorded-3.4"
RESNET, VIT = "resnet-batch_norm", "vit-train"
PAIR = {"on": MIDDLE, "from": OLD}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    targets = [recorded(sdk) for sdk in ("2.6", "3.1", "3.4")]
    run = Night(tmp_path_factory.mktemp("sdks"), *targets)
    for target in targets:
        for name in (RESNET, VIT, "mlp-sgd"):
            run.replay(target, name)
    write_reports(run.run)
    return run.run.folder / "index.html"


def address(page):
    return dict(parse_qsl(page.evaluate("location.hash")[1:]))


def vit_finding(kind):
    return finding_of(compare(recording("2.6", VIT), recording("3.1", VIT)), kind)


def test_the_address_follows_the_finding_place_and_op_through_reload_and_back(visit, report):
    rank = vit_finding("rank")
    page = visit(report, link(case=VIT, on=MIDDLE))
    page.click(f".finding:has-text('{rank.id}') > summary .says")
    page.wait_for_selector(".finding.current svg")
    page.keyboard.press("n")
    page.locator(".finding.current .node.changed").last.click()
    (op,) = rank.places[1].after
    expected = {"case": VIT, **PAIR, "finding": rank.id, "place": "2", "op": str(op)}
    assert address(page) == expected

    def leave_and_come_back():
        page.keyboard.press("o")
        page.wait_for_selector("#overview.shown")
        page.go_back()

    for come_back in (page.reload, leave_and_come_back):
        come_back()
        page.wait_for_selector("#case.shown .finding.current .node.chosen")
        assert page.input_value(".finding.current select").startswith("2 of")
        assert f"#{op}" in page.inner_text("#inspector")
        assert address(page) == expected
    page.keyboard.press("Escape")
    assert "op" not in address(page)


def test_n_stays_with_its_finding_after_an_op_is_clicked(visit, report):
    views, rank = vit_finding("views"), vit_finding("rank")
    page = visit(report, link(case=VIT, finding=views.id, **PAIR))
    page.click(f".finding:has-text('{rank.id}') > summary .says")
    page.locator(".finding.current .node.changed").first.click()
    page.keyboard.type("nn")
    page.click("h1 >> visible=true")
    page.keyboard.press("n")
    assert (address(page)["finding"], address(page)["place"]) == (rank.id, "4")


def test_a_removed_op_is_listed_as_changed_and_has_a_link(visit, report):
    diff = compare(recording("2.6", VIT), recording("3.1", VIT))
    removed = set(range(len(diff.before.ops))) - {old for old, _ in diff.pairs}
    page = visit(report, link(case=VIT, **PAIR))
    page.check("text=Changed only")
    assert page.inner_text("[role=status]").endswith(f"and {len(removed)} removed")
    page.fill(".program [type=search]", "type=Identity")
    page.locator(".oprow.removed").first.click()
    assert int(address(page)["was"]) in removed
    page.reload()
    assert page.text_content(".preview .centre .title") == "IdentityInplace"
    assert f"Only in {OLD}" in page.inner_text("#inspector")


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ({"case": "gone"}, "no case called gone"),
        ({"finding": "toString"}, "no finding toString"),
        ({"compare": OLD, "with": "gone"}, f"no comparison of {OLD} with gone"),
        ({"case": VIT, "on": "gone", "op": "3"}, "nothing from gone"),
        ({"case": VIT, "on": MIDDLE, "from": NEW}, f"no comparison with {NEW}"),
        ({"case": VIT, "finding": "850eac30"}, "no finding 850eac30"),
        ({"case": RESNET, "finding": "850eac30", "place": "7"}, "no place 7"),
        ({"case": VIT, "op": "length"}, "no op #length"),
        ({"case": VIT, "op": "99999"}, "no op #99999"),
        ({"case": VIT, "show": "speed"}, "no section called speed"),
    ],
)
def test_a_link_to_what_is_not_there_says_so(visit, report, parts, words):
    page = visit(report, link(**parts))
    assert words in page.inner_text(".view.shown .missing")
    assert page.is_hidden("#inspector")
    assert page.locator(".finding[open]").count() <= ("finding" not in parts or "place" in parts)


def test_the_pair_menu_works_by_keyboard_and_the_pair_is_kept(visit, report):
    page = visit(report, "#compare=1")
    assert address(page) == {"compare": OLD, "with": MIDDLE}
    page.focus(".shown select.pairs")
    for before in (MIDDLE, OLD):
        page.keyboard.press("ArrowDown")
        page.wait_for_selector(f".shown[data-before='{before}'][data-after='{NEW}']")
    for key in ("Escape", "/", "v", "i", "t", "Enter", "Enter"):
        page.keyboard.press(key)
    page.wait_for_selector("#case.shown")
    assert address(page).items() >= {"case": VIT, "on": NEW, "from": OLD}.items()

    page.reload()
    page.wait_for_selector("#case.shown")
    page.keyboard.press("c")
    page.wait_for_selector(".comparison.shown")
    assert address(page) == {"compare": OLD, "with": NEW}


def test_findings_are_found_by_their_words_and_ids(visit, report):
    page = visit(report, "#compare=1")
    own = finding_of(
        compare(recording("2.6", RESNET), recording("3.1", RESNET)), "attribute changed"
    )
    for query in ("unbiased_variance", own.id, "850eac30"):
        page.fill(".shown [type=search]", query)
        assert texts(page, ".signoffs [data-name] a") == [RESNET]
        assert texts(page, ".shared .id") == [own.id]
    page.press(".shown [type=search]", "Escape")
    assert page.input_value(".shown [type=search]") == "850eac30"

    page = visit(report, link(case=VIT, **PAIR))
    page.keyboard.press("/")
    page.keyboard.type("outlining")
    assert texts(page, ".finding .id") == [vit_finding("outlining").id]


def test_the_csv_follows_the_filter_and_is_named_for_what_it_holds(visit, report):
    page = visit(report, "#compare=1")
    page.fill(".shown [type=search]", "vit")
    with page.expect_download() as download:
        page.click(".shown .csv")
    assert download.value.suggested_filename == f"sign-off_tonight_{OLD}_to_{MIDDLE}_vit.csv"
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        assert [row["case"] for row in csv.DictReader(file)] == [VIT]


def test_the_csv_has_a_long_reason_whole(visit, tmp_path):
    diff = compare(recording("2.6", RESNET), recording("3.1", RESNET))
    long = replace(diff.findings[0], summary=diff.findings[0].summary * 9)
    diffs = {"a": replace(diff, findings=(long,)), "b": diff}
    page = visit(saved(tmp_path, diff_page(diffs, before="old", after="new")))
    with page.expect_download() as download:
        page.click(".csv")
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        assert next(csv.DictReader(file))["why"].endswith(long.summary)


def test_the_theme_follows_the_system_until_it_is_switched_and_is_then_kept(visit, report):
    page = visit(report, scheme="dark")
    scheme = "getComputedStyle(document.documentElement).colorScheme"
    assert page.evaluate(scheme) == "dark"
    page.keyboard.press("t")
    page.reload()
    assert page.evaluate(scheme) == "light"
    page.evaluate("localStorage.clear()")


def test_a_list_that_a_finding_cuts_short_opens(visit, tmp_path):
    graphs = json.loads(recording_text("3.4", "mlp-sgd"))
    product = next(op for op in graphs["maingraph"] if op["type"] == "MatMul")
    product["attributes"].update(dict.fromkeys("vwxyz", "1"))
    diff = compare(recording("3.4", "mlp-sgd"), graphs)
    page = visit(saved(tmp_path, diff_page({"": diff}, before="a", after="b")))
    assert "z = 1" not in page.inner_text(".finding .says")
    page.click(".says .abridged")
    assert "and 2 more (y = 1 added, z = 1 added)" in page.inner_text(".finding[open] .says")
    page.keyboard.press("Enter")
    assert "z = 1" not in page.inner_text(".finding[open] .says")
