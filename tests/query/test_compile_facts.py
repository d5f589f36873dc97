"""Settings, values, trained weights and events: what a capture holds besides its ops."""

import pytest

from harness.ir.summary import summary
from harness.query import QueryError
from harness.query.numbers import attribute_fits
from tests.query.programs import LLAMA, capture_path, captured, edited_capture, torch_bert


def test_settings():
    llama = captured(LLAMA)
    assert (llama.setting("optimizer"), llama.setting("optimizer.lr")) == ("AdamW", 1e-3)
    assert llama.setting("compile.mode") == "default"
    assert llama.setting("inductor.max_fusion_size", default=64) == 64
    assert captured("norm_softmax-unfused").setting("inductor.max_fusion_size", default=64) == 1


def test_trained_weights():
    llama = captured(LLAMA)
    assert len(llama.trained()) == 2 * (4 + 3 + 2) + 2
    assert llama.trained(tensor="lm_head.weight").values("name") == ["model.embed_tokens.weight"]
    assert not llama.trained(tensor="*.inv_freq")
    assert not captured("norm_softmax-fused").trained()


def test_events():
    events = captured("llama-left_to_eager").events
    assert [event.scope for event in events.of("eager") if event.whole] == [
        "m/model/layers/0",
        "m/model/layers/1",
    ]
    assert len(events) == len(events.of("graph_break", "eager", "recompile", "cache_bypass"))
    assert captured("norm_softmax-fused").events == ()


def test_values_of_buffers_and_plain_numbers():
    llama = captured(LLAMA)
    frequencies = [10_000 ** (-index / 8) for index in range(8)]
    assert llama.select(value=frequencies).all(scope="model/rotary_emb")
    assert not llama.select(value=[500_000 ** (-index / 8) for index in range(8)])
    assert llama.select("aten.add", value=1e-6).all(scope="*norm")
    assert not llama.select(value=1.2e-6)
    assert llama.select("aten.add", scope="model/norm", during="forward").values("value") == [
        [1e-6]
    ]
    assert llama.select("aten.where", value=float("-inf")).all(scope="*self_attn")
    assert len(llama.select("aten.mm", source="linear", during="forward")) == 2 * 7 + 1


@pytest.mark.parametrize(
    "actual, wanted, fits",
    [
        (1e-12, 1e-12, True),
        (9.999999960041972e-13, 1e-12, True),
        (1e-12, 1e-7, False),
        (0.0, 1e-12, False),
        (32**-0.5, 0.176777, True),
        ((1e-5, 2.0), [1e-5, 2], True),
    ],
)
def test_an_exact_float_fits_itself_and_its_six_decimals(actual, wanted, fits):
    assert attribute_fits(actual, wanted, exact=True) is fits


def test_an_epsilon_is_not_its_neighbour():
    assert captured(LLAMA).select(attributes={"other": 1e-6})
    assert not captured(LLAMA).select(attributes={"other": 1.2e-6})


def without_recompiles():
    return edited_capture(
        "norm_softmax-fused", lambda c: c.update(missing={"recompiles": "it raised"})
    )


@pytest.mark.parametrize(
    "ask, message",
    [
        (lambda: captured(LLAMA).setting("inductor.frezing", default=0), "'inductor.freezing'"),
        (lambda: captured(LLAMA).setting("inductor.freezing"), "left at its default"),
        (lambda: captured(LLAMA).select(value="1e-6"), "takes a number"),
        (lambda: captured(LLAMA).select(value=[0] * 65), "at most 64"),
        (lambda: captured(LLAMA).select(source="sillu"), "Did you mean 'silu'"),
        (lambda: captured(LLAMA).trained(tensor="lm_hed.weight"), "Did you mean"),
        (lambda: captured(LLAMA).events.of("recompiles"), "Did you mean 'recompile'"),
        (lambda: without_recompiles().events.of("recompile"), "no recompile events: it raised"),
        (lambda: torch_bert().setting("autocast"), "holds no settings"),
        (lambda: torch_bert().select(value=0), "holds no values"),
        (lambda: torch_bert().select(family="copy"), "Only a capture with layouts"),
        (lambda: torch_bert().trained(), "does not tell"),
        (lambda: not torch_bert().events, "holds no events"),
        (lambda: list(torch_bert().events), "holds no events"),
    ],
)
def test_nothing_passes_by_accident(ask, message):
    with pytest.raises(QueryError, match=message):
        ask()


def first(records, key):
    return next(record for record in records if key in record)


def sources(capture):
    return [source for graph in capture["graphs"] for source in graph["sources"]]


def a_kernel(capture):
    ops = [op for graph in capture["levels"]["kernels"]["graphs"] for op in graph["ops"]]
    return first([op.get("attributes", {}) for op in ops], "vectorised")


@pytest.mark.parametrize(
    "edit, line",
    [
        (lambda c: c["settings"].update({"inductor.freezing": True}), "inductor.freezing = True"),
        (lambda c: first(sources(c), "value")["value"]["elements"].__setitem__(7, 1), "inv_freq"),
        (lambda c: first(c["events"], "ops")["ops"].update({"aten.relu": 1}), "1 aten.relu"),
        (lambda c: a_kernel(c).update(vectorised=False), "not vectorised"),
    ],
)
def test_each_shows_as_a_changed_line_of_the_summary(edit, line):
    name = "llama-left_to_eager"
    before, after = (summary(p).splitlines() for p in (captured(name), edited_capture(name, edit)))
    new = [each for each in after if each not in before]
    assert len(new) <= 2 and any(line in each for each in new)


def test_moving_the_source_leaves_the_summary_alone():
    def move(capture):
        for event in capture["events"]:
            event["line"] += 1

    name = "llama-left_to_eager"
    assert summary(edited_capture(name, move)) == summary(captured(name))


def test_show_prints_values_strides_and_dynamic_sizes(cli):
    def shown(name):
        return cli("show", capture_path(name)).output

    assert "inv_freq=[1 0.3162278 0.1 " in shown(LLAMA)
    assert "f32[2 8 14 14]{1568 1 112 8} = aten.relu" in shown("convolutions-contiguous")
    assert "input/x<_ x.size(1) _>" in shown("dynamic_length")
