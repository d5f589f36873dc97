"""Verdicts and causes, on real captures."""

import pytest
from msgspec.structs import replace

from harness.diff import compare
from harness.diff.findings import Cost, Kind, Measure
from harness.ir.dialect import Risk
from harness.report.case_data import CaseData, Source
from harness.report.document import PackedData
from harness.report.pages import diff_page
from harness.report.signoff import sign_off
from harness.store import Check, TestResult
from harness.store.records import Status
from tests.query.programs import capture_path, captured
from tests.recordings import BASELINES, SDKS, recording
from tests.report.nights import TORCH, ir_check, recorded

SIDES = {sdk: Source(sdk, baseline_set=f"poplar-{sdk}-ipu2") for sdk in SDKS}
RESNET, RENAMED = "resnet-batch_norm", "resnet-group_norm-2_replicas"


def sdk_diff(name, before="2.6", after="3.1"):
    return compare(recording(before, name), recording(after, name))


def case_of(diff, *checks, name="net", waive=False, message=""):
    case = CaseData(name, PackedData())
    case.add_program("2.6", diff.before)
    case.add_program("3.1", diff.after)
    case.add_diff("2.6", "3.1", diff, waivers={f.id: "agreed" for f in diff.findings if waive})
    failed = message or "\n".join(check.summary for check in checks if check.status == "failed")
    outcome = "failed" if failed else "passed"
    checks = [replace(c, case=c.case or name, status=Status(c.status)) for c in checks]
    case.tests["3.1"] = [
        TestResult(test="t", target="3.1", outcome=outcome, message=failed, checks=checks)
    ]
    return case


def row_of(case, **options):
    (row,) = sign_off(SIDES["2.6"], SIDES["3.1"], [case], **options).rows
    return row


def test_a_risk_to_results_holds_and_harmless_changes_go():
    rows = [row_of(case_of(sdk_diff(name))) for name in (RESNET, RENAMED, "image_input-8bit-fp16")]
    assert [row.verdict for row in rows] == ["hold", "go", "unchanged"]
    assert all(row.unchecked == ["numerics", "speed"] for row in rows)
    assert "unbiased_variance" in rows[0].leads[0]
    assert row_of(case_of(sdk_diff(RESNET), waive=True)).verdict == "go"


@pytest.mark.parametrize(
    "status, between, case, verdict",
    [
        ("passed", ("2.6", "3.1"), "net", "go"),
        ("failed", ("2.6", "3.1"), "net", "hold"),
        ("passed", ("3.1", "3.1"), "net", "hold"),
        ("passed", (), "net", "hold"),
        ("passed", ("2.6", "3.1"), "other", "hold"),
    ],
)
def test_only_numerics_between_the_two_sides_clear_a_risk(status, between, case, verdict):
    details = {"between": [SIDES[sdk].baseline_set for sdk in between]}
    check = Check("numerics", status, "outputs", case, details=details)
    assert row_of(case_of(sdk_diff(RESNET), check)).verdict == verdict


def test_a_cost_past_its_threshold_holds_and_says_how_much():
    in_turn, at_once = captured("wide_layers-in_turn"), captured("wide_layers-all_at_once")
    case = case_of(compare(in_turn, at_once))
    row = row_of(case)
    assert row.verdict == "hold" and row.leads[-1].endswith("%), where 1% is allowed")
    assert [total.measure for total in row.totals if total.holds] == ["peak_live_bytes_estimate"]
    assert row_of(case, thresholds={"peak-bytes": "1 GiB"}).verdict == "go"


@pytest.mark.parametrize(
    "changes, verdict", [([6], "go"), ([6, 6], "hold"), ([60, -55], "go"), ([-60], "go")]
)
def test_costs_are_judged_by_their_sum(changes, verdict):
    diff = sdk_diff(RESNET)
    costs = [Cost(Measure.FLOPS, change, abs(change) / 1000) for change in changes]
    findings = [
        replace(diff.major[0], id=str(n), kind=Kind.INSERTED, risk=Risk.COST, costs=(cost,))
        for n, cost in enumerate(costs)
    ]
    assert row_of(case_of(replace(diff, findings=tuple(findings)))).verdict == verdict


def test_a_cost_that_figures_do_not_tell_needs_a_look_or_a_timing_and_is_held_if_it_fails():
    diff = sdk_diff(RESNET)
    diff = replace(diff, findings=(replace(diff.major[0], risk=Risk.COST),))
    assert row_of(case_of(diff)).verdict == "look"
    assert row_of(case_of(diff, ir_check(recorded("3.1", "2.6"), diff))).verdict == "hold"
    for rival, verdict in (("2.6", "go"), ("3.4", "look")):
        timing = Check("timing", "passed", "unchanged", details={"rival": rival})
        assert row_of(case_of(diff, timing)).verdict == verdict


@pytest.mark.parametrize(
    "metric, verdict",
    [
        ("samples_per_second", "go"),
        ("cycles", "go"),
        ("cold_compile_seconds", "look"),
        ("cached_load_seconds", "look"),
        ("loader_samples_per_second", "look"),
        ("ipu_model_step_seconds", "look"),
    ],
)
def test_only_a_timing_of_the_compiled_program_clears_a_cost(metric, verdict):
    diff = sdk_diff(RESNET)
    diff = replace(diff, findings=(replace(diff.major[0], risk=Risk.COST),))
    timing = Check("timing", "passed", "unchanged", details={"rival": "2.6", "metric": metric})
    assert row_of(case_of(diff, timing)).verdict == verdict


def test_a_recompile_that_a_setting_explains_holds():
    diff = compare(captured("norm_softmax-unfused"), captured("norm_softmax-fused"))
    loose = {"peak-bytes": "1G"}
    assert row_of(case_of(diff), thresholds=loose).verdict == "look"
    more = replace(
        diff.after, events=(replace(captured("llama-left_to_eager").events[0], count=3),)
    )
    row = row_of(case_of(replace(diff, after=more)), thresholds=loose)
    assert (row.verdict, row.why) == ("hold", "3 more breaks or recompiles")


def test_a_failed_test_holds_unless_it_only_repeats_harmless_findings():
    diff = sdk_diff(RENAMED)
    same = ir_check(recorded("3.1", "2.6"), diff)
    row = row_of(case_of(diff, same))
    assert (row.verdict, row.why) == ("accept", "fails until it is accepted")
    row = row_of(case_of(diff, same, Check("health", "warning", "an idle copy")))
    assert (row.verdict, row.leads) == ("accept", ["an idle copy"])
    assert row_of(case_of(diff, ir_check(recorded("3.1"), diff))).verdict == "hold"
    row = row_of(case_of(diff, same, message="E   assert 6 == 8"))
    assert (row.verdict, row.leads) == ("hold", ["assert 6 == 8"])
    row = row_of(case_of(diff, Check("timing", "failed", "slower")))
    assert (row.verdict, row.leads) == ("hold", ["slower"])


def test_a_case_on_one_side_only_is_never_unchanged():
    case = CaseData("mlp", PackedData())
    case.add_program("2.6", recording("2.6", "mlp-sgd"))
    row = row_of(case)
    assert (row.verdict, row.why) == ("look", "not checked: no IR from 3.1")
    assert row.unchecked[0] == "structure"


def test_two_compilers_get_no_sign_off():
    sides = Source("2.6", recorded("2.6").origin), Source("3.1", TORCH.origin)
    assert not sign_off(*sides, [case_of(sdk_diff(RESNET))]).rows
    diff = replace(sdk_diff(RESNET), after=captured("softmax-scalar"), findings=())
    assert 'class="signoffs"' not in diff_page({"": diff}, before="a", after="b")


def test_a_cause_is_listed_once_and_dated_case_by_case():
    diff = sdk_diff(RESNET)
    cases = []
    for name, early in (("a", diff), ("b", replace(diff, findings=()))):
        findings = tuple(replace(f, id=name + f.id) for f in diff.findings)
        cases.append(case_of(replace(diff, findings=findings), name=name))
        cases[-1].add_diff("2.6", "3.0", early)
    causes = sign_off(SIDES["2.6"], SIDES["3.1"], cases, between=[Source("3.0")]).causes
    assert len(causes) == len(diff.findings)
    dated = {version: [each.case for each in own] for version, own in causes[0].by_version.items()}
    assert dated == {"3.0": ["a"], "3.1": ["b"]}


@pytest.mark.parametrize(
    "options, headline", [((), "Hold"), (("--threshold=peak-bytes=1G",), "Go")]
)
def test_the_page_of_a_diff_follows_its_thresholds(cli, tmp_path, options, headline):
    files = map(capture_path, ("wide_layers-in_turn", "wide_layers-all_at_once"))
    cli("diff", *files, "--html", tmp_path / "page.html", *options)
    page = (tmp_path / "page.html").read_text("utf-8")
    assert f"<h1>{headline}" in page and ">waived" not in page


def test_a_shared_constant_is_one_cause_in_every_model_and_its_bytes_hold_nothing():
    stores = [BASELINES.open_set(SIDES[sdk].baseline_set) for sdk in ("2.6", "3.1")]
    names = ["bert.pretraining", "vit.inference", "vit.training"]
    cases = [
        case_of(compare(*(store.program(store.get(name)) for store in stores)), name=name)
        for name in names
    ]
    signed = sign_off(SIDES["2.6"], SIDES["3.1"], cases)
    (shared,) = (cause for cause in signed.causes if cause.lead.finding.costs)
    assert {each.case: each.rating.verdict for each in shared.occurrences} == dict.fromkeys(
        names, "go"
    )
    assert not any(total.holds for row in signed.rows for total in row.totals)
