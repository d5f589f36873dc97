"""What the drawings, the pipeline picture and the search say of real SDK upgrades."""

import re

import pytest

from harness.diff import compare
from harness.ir.liveness import peak
from harness.report.document import link
from harness.report.pages import diff_page
from harness.text import size
from tests.edits.test_edits import captures
from tests.query.programs import captured
from tests.recordings import recording
from tests.report.browsing import finding_of, saved, texts

pytestmark = pytest.mark.browser

VIT, BERT = "vit-train", "bert-checkpoint"
PAIRS = {
    "vit-3.1": (("2.6", VIT), ("3.1", VIT)),
    "vit-3.4": (("3.1", VIT), ("3.4", VIT)),
    "vit-back": (("3.4", VIT), ("3.1", VIT)),
    "bert-3.1": (("2.6", BERT), ("3.1", BERT)),
    "bert-spread": (("3.4", BERT), ("3.4", "bert-checkpoint-4_ipus")),
}


@pytest.fixture(scope="module")
def diffs():
    return {name: compare(*(recording(*side) for side in pair)) for name, pair in PAIRS.items()}


@pytest.fixture(scope="module")
def report(diffs, tmp_path_factory):
    return saved(tmp_path_factory.mktemp("diffs"), diff_page(diffs, before="old", after="new"))


@pytest.fixture
def show(visit, report, diffs):
    """Open a case, at its first finding of a kind."""

    def open_case(case, kind=None):
        return visit(report, link(case=case, finding=kind and finding_of(diffs[case], kind).id))

    return open_case


@pytest.mark.parametrize("case", ["vit-3.1", "vit-3.4"])
def test_an_outlining_finding_marks_the_called_graphs_and_nothing_else(show, diffs, case):
    page, diff = show(case, "outlining"), diffs[case]
    (place,) = finding_of(diff, "outlining").places
    for nth, program, indices in ((1, diff.before, place.before), (2, diff.after, place.after)):
        graphs = [" > ".join(program.ops[at].calls) or "the main graph" for at in indices]
        marked = texts(page, f".linked figure:nth-child({nth}) text.differs")
        assert sorted(marked) == sorted(f"in {graph}" for graph in graphs)
        listed = texts(page, f".linked .graphs td:nth-child({nth})")
        assert {text.partition(" runs")[0] for text in listed} == set(graphs)


def test_an_input_that_stays_is_unmarked_and_a_rewired_op_shows_its_operand(show):
    page = show("vit-3.4", "rewired")
    assert texts(page, ".linked .source .title") == ["input", "input"]
    page.locator(".linked .node.changed").first.click()
    (row,) = texts(page, "#inspector tr.differs")
    assert row.startswith("≠ 1") and "Restore" in row and "Detach" in row


@pytest.mark.parametrize(
    ("case", "kind", "readers"), [("vit-3.1", "now stashed", 8), ("bert-3.1", "rewired", 6)]
)
def test_every_reader_of_a_constant_that_is_now_shared_is_marked(show, case, kind, readers):
    page = show(case, kind)
    marked = page.locator(".linked figure:last-child .node.changed")
    assert marked.count() == readers
    for node in marked.all():
        node.press("Enter")
        assert any("Detach:0" in row for row in texts(page, "#inspector tr.differs"))


def test_a_drawing_says_what_it_leaves_out_and_lists_it(show, diffs):
    page = show("bert-3.1", "outlining")
    (place,) = finding_of(diffs["bert-3.1"], "outlining").places
    left = len(place.after) - page.locator(".linked figure:last-child .changed").count()
    assert "neighbours" in page.inner_text(".linked .drawing > p")
    page.click(f".linked button:text-is('{left} ops of this place')")
    assert sum(int(text.split()[0]) for text in texts(page, "#inspector summary")) == left


def test_no_two_places_or_tensors_read_alike(show, visit, report, diffs):
    page = show("vit-3.1", "views")
    labels = [text.partition(" · ")[2] for text in page.locator(".linked option").all_inner_texts()]
    assert len(set(labels)) == finding_of(diffs["vit-3.1"], "views").count

    def sources(op):
        return sorted({tensor.name for tensor in op.inputs if not tensor.producer})

    op = max(diffs["bert-3.1"].after.ops, key=lambda op: len("".join(sources(op))))
    page = visit(report, link(case="bert-3.1", op=str(op.index)))
    nodes = page.locator(".preview .source").all()
    drawn = {"".join(node.locator(".title").all_text_contents()) for node in nodes}
    assert drawn >= set(sources(op)) and max(map(len, drawn)) > 30


def test_the_rest_of_a_tensors_readers_can_be_opened(visit, report, diffs):
    made = (tensor for tensor in diffs["bert-3.1"].after.tensors if tensor.producer)
    tensor = max(made, key=lambda tensor: len(set(tensor.consumers)))
    page = visit(report, link(case="bert-3.1", op=str(tensor.producer.index)))
    page.locator("#inspector .rest summary").last.click()
    last = tensor.consumers[-1]
    page.locator(f"#inspector .rest button:text-is('{last.type} #{last.index}')").last.click()
    assert page.inner_text("#inspector h2") == last.type


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("matmul ipu=1", lambda op: op.type == "MatMul" and op.ipu == 1),
        ("type=Add stage=1", lambda op: op.base_type == "Add" and op.stage == 1),
        ("#72", lambda op: op.index == 72),
        ("%72", lambda op: op.index == 72),
        ("name=patches/Conv", lambda op: "patches/Conv" in op.name),
        ("stashSize=3", lambda op: op.attributes.get("stashSize") == 3),
    ],
)
def test_a_search_finds_exactly_the_ops_asked_for(show, diffs, query, wanted):
    page = show("vit-3.4")
    page.fill(".program [type=search]", query)
    expected = [str(op.index) for op in diffs["vit-3.4"].after.ops if wanted(op)]
    assert expected and texts(page, ".oprow > :first-child") == expected


@pytest.mark.parametrize("case", ["vit-back", "bert-spread"])
def test_no_arrow_of_the_pipeline_crosses_a_box_and_its_text_is_legible(show, case):
    page = show(case)
    page.wait_for_selector(".arrow", state="attached")
    crossings = page.evaluate("""() => {
      const boxes = [...document.querySelectorAll('.cell')].map((c) => c.getBoundingClientRect());
      return [...document.querySelectorAll('.arrow path:not(.tip)')].flatMap((path) =>
        Array.from({length: 200}, (_, at) => path.getPointAtLength(path.getTotalLength() * at / 200)
          .matrixTransform(path.getScreenCTM()))
        .filter(({x, y}) =>
          boxes.some((b) => x > b.left + 1 && x < b.right - 1 && y > b.top && y < b.bottom)),
      ).length;
    }""")
    assert crossings == 0
    assert page.locator(".arrow").count() == page.locator(".copy").count() > 0
    assert page.locator(".cell > b").first.bounding_box()["height"] > 14
    assert all("gone" in text for text in texts(page, ".copy.removed"))


def test_stashes_and_copies_open_into_their_tensors_and_ops(show, diffs):
    page, program = show("vit-3.1"), diffs["vit-3.1"].after
    for button, family in ((".stashes", "stash"), (".copy", "copy")):
        ops = [op for op in program.ops if op.family == family and op.stage == 0]
        page.locator(f".pipeline {button}").first.click()
        names = page.locator("#inspector .items").first.locator("li b").all_text_contents()
        assert sorted(names) == sorted(tensor.name for op in ops for tensor in op.inputs)
        page.locator("#inspector li button").first.click()
        assert page.inner_text("#inspector h2") == ops[0].type


def test_findings_without_ops_settings_values_kernels_and_memory_are_shown(visit, tmp_path):
    pairs = {
        "peak": map(captured, ("wide_layers-in_turn", "wide_layers-all_at_once")),
        "fusion": map(captured, ("norm_softmax-fused", "norm_softmax-unfused")),
        "value": captures("popart")["attention_scale"],
        "setting": captures("popart")["stable_norm"],
    }
    diffs = {name: compare(*pair) for name, pair in pairs.items()}
    path = saved(tmp_path, diff_page(diffs, before="old", after="new"))

    page = visit(path, "#case=peak")
    top = peak(diffs["peak"].after)
    assert size(top.bytes) in page.inner_text(".memory summary")
    assert texts(page, ".peak td.figure") == [size(tensor.bytes) for tensor in top.tensors[:8]]
    now, was = (page.locator(line).bounding_box()["height"] for line in (".live", ".was-live"))
    assert was / now == pytest.approx(peak(diffs["peak"].before).bytes / top.bytes, abs=0.03)
    assert page.locator(".finding .drawing").count() == 0

    page = visit(path, "#case=fusion")
    assert page.inner_text(".kernels summary") == "Kernels: 1 → 8"
    page.locator(".finding .node.changed").first.click()
    assert "fused.reduction" in page.inner_text("#inspector")

    page = visit(path, "#case=value")
    page.locator(".finding .node.changed").first.click()
    assert re.search(r"= 0\.5.*= 0\.25", page.text_content("#inspector tr.differs"))

    page = visit(path, "#case=setting")
    assert texts(page, ".settings tr.differs > *") == ["≠ enableStableNorm", "false", "true"]
