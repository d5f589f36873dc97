"""The edits that benchmarks/edits.py scores, each with the words that would name it.

An edit is named when some finding's summary or place matches its regular expression. A control
has none, and is only compiled a second time.
"""

# ruff: noqa: C408

INFER, MIXED = dict(infer=True), dict(autocast=True)
CONVOLUTIONAL = dict(model="convolutional", infer=True)
CLASSIFIER = dict(model="classifier")
LLAMA, BERT = dict(model="LlamaForCausalLM"), dict(model="BertForMaskedLM")
_RMS = r"blocks\.N\.norm.*LayerNorm became RMSNorm"

#: name: (knobs of both sides, knobs of the edited side, words)
TORCH = {
    "frozen": (
        {},
        dict(frozen=["blocks.1.mlp.up"]),
        r"blocks\.1\.mlp\.up\S* (is|are) no longer trained",
    ),
    "buffer_trained": ({}, dict(learnt_positions=True), "positions is now trained"),
    "untied": ({}, dict(untied=True), r"no longer tied.*head\.weight is new"),
    "rms_class": ({}, dict(norm="RMSNorm"), _RMS),
    "gelu_tanh": ({}, dict(gelu="tanh"), "GELU is now the tanh form"),
    "unfused": ({}, dict(unfused=True), "attention is no longer fused"),
    "eps": ({}, dict(eps=1e-3), r"blocks\.N\.norm.*eps 1e-06 -> 0\.001"),
    "not_checkpointed": (
        dict(checkpointed=[0, 1]),
        dict(checkpointed=None),
        r"blocks\.N (is|are) no longer checkpointed",
    ),
    "float32": (MIXED, dict(float32=True), r"blocks\.N\.mlp now computes? in float32"),
    "unfolded": (
        dict(CONVOLUTIONAL, folded=True),
        dict(folded=None),
        "batch norm is no longer folded",
    ),
    "rms_by_hand": (dict(norm="centred"), dict(norm="uncentred"), _RMS),
    "rms_function": (dict(norm="layer_norm"), dict(norm="rms_norm"), _RMS),
    "rms_written_out": ({}, dict(norm="uncentred"), _RMS),
    "eps_by_hand": (
        dict(norm="uncentred"),
        dict(eps=1e-3),
        r"blocks\.N\.norm.*eps 1e-06 -> 0\.001",
    ),
    "frozen_block": ({}, dict(frozen=["blocks.0"]), r"blocks\.0\S* (is|are) no longer trained"),
    "checkpointed_one": ({}, dict(checkpointed=[1]), r"blocks\.1 is now checkpointed"),
    "silu": ({}, dict(act="SiLU"), "GELU became SiLU"),
    "no_residual": ({}, dict(no_residual=True), r"add.*removed.*blocks\.1|blocks\.1.*residual"),
    "no_bias": ({}, dict(no_bias=True), r"up\.bias"),
    "scale": ({}, dict(scale=0.5), r"scale 0\.25 -> 0\.5"),
    "sees_ahead": ({}, dict(sees_ahead=True), "is_causal"),
    "dropout": ({}, dict(dropout=0.1), "(?i)dropout"),
    "wider": ({}, dict(hidden=32), "24 -> 32"),
    "smoothing": ({}, dict(smoothing=0.1), "label_smoothing"),
    "period": ({}, dict(period=100), "positions: "),
    "learning_rate": ({}, dict(lr=0.5), r"lr 0\.1 -> 0\.5"),
    "autocast": ({}, MIXED, "autocast"),
    "plus_zero": ({}, dict(plus_zero=True), r"x \+ 0"),
    "groups": (CLASSIFIER, dict(groups=4), "norm: GroupNorm's groups 2 -> 4"),
    "frozen_head": (CLASSIFIER, dict(frozen=True), "head is no longer trained"),
    "control": ({}, dict(compiled_again=True), None),
    "control_convolutional": (CONVOLUTIONAL, dict(compiled_again=True), None),
    "llama_eps": (LLAMA, dict(config=dict(rms_norm_eps=1e-3)), r"norm.*eps 1e-06 -> 0\.001"),
    "llama_untied": (LLAMA, dict(untied=True), r"no longer tied.*lm_head\.weight is new"),
    "llama_frozen": (
        LLAMA,
        dict(frozen=["model.layers.1"]),
        r"layers\.1\S* (is|are) no longer trained",
    ),
    "llama_unfused": (LLAMA, dict(unfused=True), "attention is no longer fused"),
    "llama_not_checkpointed": (
        dict(LLAMA, checkpointed=True),
        dict(checkpointed=False),
        r"layers\.N (is|are) no longer checkpointed",
    ),
    "llama_float32": (
        {**LLAMA, **MIXED},
        dict(float32="model.layers.1.mlp.down_proj"),
        r"layers\.1\.mlp\.down_proj now computes in float32",
    ),
    "bert_tanh": (
        {**BERT, **INFER},
        dict(config=dict(hidden_act="gelu_new")),
        "GELU is now the tanh form",
    ),
    "bert_rms": ({**BERT, **INFER}, dict(rms=True), r"layer\.N\.output.*LayerNorm became RMSNorm"),
}
#: Pairs of the edits above, made at once.
TORCH_PAIRS = [
    ("frozen", "eps"),
    ("untied", "gelu_tanh"),
    ("rms_class", "unfused"),
    ("checkpointed_one", "scale"),
    ("frozen", "no_residual"),
    ("float32", "eps"),
]
#: Those whose captures are committed, for the tests.
IN_TESTS = {
    *("frozen", "frozen_block", "buffer_trained", "untied", "rms_class", "rms_by_hand"),
    *("rms_function", "gelu_tanh", "unfused", "eps", "not_checkpointed", "float32", "unfolded"),
    *("no_residual", "no_bias", "smoothing", "plus_zero", "times_one", "groups", "frozen_head"),
    *("frozen+eps", "untied+gelu_tanh"),
    *("rms_class+unfused", "frozen+no_residual", "checkpointed_one+scale", "float32+eps"),
}
#: Written with the others, and kept back until the rules that name causes had been written.
TORCH_KEPT_BACK = {
    "frozen_norms": (
        {},
        dict(frozen=["blocks.0.norm", "blocks.1.norm"]),
        r"blocks\.N\.norm\S* (is|are) no longer trained",
    ),
    "now_tied": (dict(INFER, untied=True), dict(untied=None), "now tied"),
    "now_fused": (dict(INFER, unfused=True), dict(unfused=None), "attention is now fused"),
    "clamp": ({}, dict(clamp=True), "clamp"),
    "detached": ({}, dict(detached=True), "no longer trained"),
    "batch_norm_eps": (CONVOLUTIONAL, dict(eps=1e-3), r"eps 1e-05 -> 0\.001"),
    "average_pool": (CONVOLUTIONAL, dict(average=True), "MaxPool2d became AvgPool2d"),
    "times_one": (INFER, dict(times_one=True), r"x \* 1"),
    "llama_gelu": (LLAMA, dict(config=dict(hidden_act="gelu")), "SiLU.* became GELU"),
    # Inductor fuses this one again, and leaves copies of its operands.
    "bert_unfused": ({**BERT, **INFER}, dict(unfused=True), "is now copied"),
    "bert_eps": ({**BERT, **INFER}, dict(config=dict(layer_norm_eps=1e-5)), "eps 1e-12 -> 1e-05"),
}
TORCH_PAIRS_KEPT_BACK = [("silu", "frozen_block"), ("rms_class", "smoothing")]

# The SDK's edits have their words in tests/edits/test_edits.py.
#: Those that leave results as they were. With no IPU to run them on, that is our judgement.
ONLY_COST = {
    *("amp_matmul_options", "amp_per_op", "memory_proportion", "engine_options", "fp_checks"),
    *("state_off_chip", "pattern_inplace", "recomputation", "pattern", "checkpointed_ffn"),
}
BARE = {
    "frozen_layer": "up is no longer trained",
    "untied": "no longer tied: head is new",
    "rms_norm": "LayerNorm became RMSNorm",
    "float32_ffn": "ffn now computes in float32",
    "state_off_chip": "optimiser state is now off chip",
    "lr_const_to_variable": "learning rate is now variable",
    "wd_const_to_variable": "weight decay is now variable",
    "replicas_1_to_2": "1 replica became 2",
    "replicas_2_to_4": "2 replicas became 4",
}
#: name: (the two captures where they are not NAME.before and NAME.after, words)
REGRESSIONS = {
    "addmm": ("pattern_matcher|in place of library.aten.addmm",),
    "branch": ("new graph break in positions",),
    "bypass": ("custom_p|cache is now bypassed",),
    "counter": ("now recompiles",),
    "dyn": ("is now fixed",),
    "key_layout": ("input/k in another order",),
    "layout_copy": ("is now copied",),
    "layout_lost": ("was channels_last",),
    "loop_fusion": ("max_fusion_size",),
    "mask_order": ("attention is no longer fused",),
    "order": ("peak memory rises",),
    "ragged": ("automatic_dynamic_shapes",),
    "scalar_kernel": ("simdlen|no longer vectorised",),
    "llama_print": ("llama", "llama-print", "new graph break in m.model.norm"),
    "llama_stock_relu": ("llama-stock", "llama-stock_relu", "aten.silu replaced by aten.relu"),
    "llama_theta": ("llama", "llama-theta", "inv_freq"),
}
