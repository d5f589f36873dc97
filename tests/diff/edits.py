"""Known edits to real programs, and whether a diff reports exactly those."""

import random
from collections import Counter
from dataclasses import dataclass, field

from msgspec.structs import force_setattr, replace

from harness.diff import compare
from harness.ir import Tensor
from harness.ir.linking import link

EDITS = ("insert", "remove", "retype", "rewire", "swap", "attribute", "move")
PROGRAMS = (
    *("bert-checkpoint", "vit-train", "resnet-batch_norm", "mlp-lamb", "attention-split_qkv"),
    *("encoder-pipelined", "encoder-explicit", "encoder-phased", "tied_gather-lamb-4_splits-fused"),
    *("torch-bert-checkpoint", "torch-bert-no_checkpoint"),
)
CARRIERS = ("view", "copy", "stash", "restore")
# Generated ids, names, and what is placement under another name.
NOT_EDITED = {
    *("aliases", "modifies", "callee", "matmulSerialSlice", "randomReferenceId", "bufferid"),
    *("hostStreamTensorId", "exchangeDescriptors", "recomputetype", "__sourceIpus", "__destIpu"),
}


@dataclass
class Edit:
    name: str
    #: The kinds of finding that would be a right name for it.
    kinds: set
    #: The op that a finding must point to, before or after.
    before: object = None
    after: object = None
    added: list = field(default_factory=list)
    removed: list = field(default_factory=list)


def disguise(ops, dialect, rng):
    """The ops with no names, in a random order that dataflow allows, and each one's new self."""
    tensors, regions, copies = {}, {}, {}

    def fresh(tensor):
        if tensor not in tensors:
            name = f"t{rng.getrandbits(48):x}"
            tensors[tensor] = Tensor(name, tensor.shape, tensor.dtype, tensor.role, tensor.saved)
        return tensors[tensor]

    for op in ops:
        inputs, outputs = tuple(map(fresh, op.inputs)), tuple(map(fresh, op.outputs))
        copies[op] = replace(op, name="", scope="", inputs=inputs, outputs=outputs)
    by_index = {op.index: copy for op, copy in copies.items()}
    for op, copy in copies.items():
        if op.region:
            old = op.region
            fresh_region = replace(old, owner=by_index[old.owner.index], guessed=False)
            force_setattr(copy, "region", regions.setdefault(old, fresh_region))
    shuffled = rng.sample(list(copies.values()), len(ops))
    return link(dialect, shuffled), copies


def origin(tensor):
    while tensor.producer and tensor.producer.family in CARRIERS and tensor.producer.inputs:
        lane = tensor.producer.outputs.index(tensor) if tensor.producer.family == "copy" else 0
        tensor = tensor.producer.inputs[lane]
    return tensor


class Editor:
    """Edits are kept apart, since edits that touch are rightly one finding."""

    def __init__(self, program, rng):
        self.program, self.rng = program, rng
        self.ops = {op: [op] for op in program.ops}
        self.touched = set()
        self.edits = []

    def make(self, name):
        for _ in range(300):
            op = self.rng.choice(self.program.ops)
            if op.family != "control" and op.inputs and self._is_clear(op):
                edit = getattr(self, f"_{name}")(op)
                if edit:
                    self.edits.append(edit)
                    self.touched |= self._values(op)
                    return

    def result(self):
        ops = [op for ops in self.ops.values() for op in ops]
        return disguise(ops, self.program.dialect, self.rng)

    def _values(self, op):
        return {origin(tensor) for tensor in op.inputs + op.outputs}

    def _is_clear(self, op):
        readers = [reader for tensor in op.outputs for reader in tensor.consumers]
        return all(self.touched.isdisjoint(self._values(near)) for near in (op, *readers))

    def _change(self, op, **fields):
        self.ops[op][-1] = replace(self.ops[op][-1], **fields)
        return self.ops[op][-1]

    def _read(self, op, position, tensor):
        inputs = self.ops[op][-1].inputs
        return self._change(op, inputs=(*inputs[:position], tensor, *inputs[position + 1 :]))

    def _redirect(self, old, new):
        for reader in set(old.consumers):
            self._change(reader, inputs=tuple(new if t is old else t for t in reader.inputs))
            self.touched |= self._values(reader)

    def _compute_op(self, unlike=None):
        """Taken from the program itself, where it is hardest to tell from its kin."""
        for _ in range(300):
            op = self.rng.choice(self.program.ops)
            if op.family not in (*CARRIERS, "control", "exchange") and op.base_type != unlike:
                return op

    def _insert(self, op):
        model, position = self._compute_op(), self.rng.randrange(len(op.inputs))
        if model is None:
            return None
        read = op.inputs[position]
        made = Tensor("", read.shape, read.dtype)
        attributes = {k: v for k, v in model.attributes.items() if k not in NOT_EDITED}
        new = replace(op, type=model.type, attributes=attributes, index=-1, recomputed=False)
        new = replace(new, inputs=(read,), outputs=(made,), input_indices=(0,), output_indices=(0,))
        self._read(op, position, made)
        self.ops[op].insert(0, new)
        return Edit("insert", {"inserted"}, after=new, added=[new.type])

    def _remove(self, op):
        if len(op.outputs) != 1 or not op.outputs[0].consumers or op.outputs[0].saved:
            return None
        (made,), read = op.outputs, op.inputs[0]
        if (read.shape, read.dtype) != (made.shape, made.dtype) or made.role:
            return None
        self._redirect(made, read)
        self.ops[op] = []
        kinds = {"view": {"views"}, "copy": {"no longer copied"}}.get(op.family, {"removed"})
        kinds = kinds | {"rewired"} if op.traits.permutes else kinds
        kinds = kinds | {"no longer recomputed"} if op.recomputed else kinds
        return Edit("remove", kinds, before=op, removed=[op.type])

    def _retype(self, op):
        model = self._compute_op(unlike=op.base_type)
        if model is None or op.family in ("copy", "stash", "restore"):
            return None
        new = self._change(op, type=model.type)
        return Edit("retype", {"replaced"}, op, new, [new.type], [op.type])

    def _rewire(self, op):
        position = self.rng.randrange(len(op.inputs))
        read = op.inputs[position]
        others = [
            tensor
            for earlier in self.program.ops[: op.index]
            for tensor in earlier.inputs
            if (tensor.shape, tensor.dtype) == (read.shape, read.dtype)
            and earlier.region is op.region
            and origin(tensor) is not origin(read)
            and origin(tensor) not in self.touched
        ]
        if not others:
            return None
        other = self.rng.choice(others)
        self.touched.add(origin(other))
        return Edit("rewire", {"rewired"}, op, self._read(op, position, other))

    def _swap(self, op):
        if len(op.inputs) < 2 or origin(op.inputs[0]) is origin(op.inputs[1]):
            return None
        first, second, *rest = op.inputs
        if (first.shape, first.dtype) != (second.shape, second.dtype):
            return None
        # Two weights that nothing else reads can be swapped by renaming them.
        if all(t.producer is None and len(t.consumers) == 1 for t in map(origin, (first, second))):
            return None
        return Edit("swap", {"rewired"}, op, self._change(op, inputs=(second, first, *rest)))

    def _attribute(self, op):
        names = sorted(set(op.attributes) - NOT_EDITED)
        if not names:
            return None
        name = self.rng.choice(names)
        value = op.attributes[name]
        value = value + 1 if type(value) is int else f"not {value}"
        new = self._change(op, attributes={**op.attributes, name: value})
        return Edit("attribute", {"attribute changed"}, op, new)

    def _move(self, op):
        if self.program.compiler == "torch":
            return Edit("move", {"moved"}, op, self._change(op, backward=not op.backward))
        where = self.rng.choice(["ipu", "stage"])
        return Edit(
            "move", {"moved"}, op, self._change(op, **{where: (getattr(op, where) or 0) + 1})
        )


def trial(program, seed, names):
    """Make these edits, disguise the result, and compare: the edits, the diff and its mistakes."""
    editor = Editor(program, random.Random(seed))
    for name in names:
        editor.make(name)
    after, copies = editor.result()
    diff = compare(program, after)
    return editor.edits, diff, mistakes(diff, editor.edits, copies)


def twins(op):
    """Like ops that read the same, and that nothing reads, cannot be told apart."""

    def image(one):
        read = any(tensor.consumers for tensor in one.outputs)
        return (
            one.index if read else (one.type, one.inputs, dict(one.attributes), one.ipu, one.stage)
        )

    return {other.index for other in op.inputs[0].consumers if image(other) == image(op)}


def mistakes(diff, edits, copies):
    wrong = []
    if edits and diff.equal:
        return ["false equal"]
    counts = diff.op_counts()
    for key in ("added", "removed"):
        if counts[key] != Counter(name for edit in edits for name in getattr(edit, key)):
            wrong.append(f"{key}: {counts[key]}")
    places = [(finding.kind, place) for finding in diff.findings for place in finding.places]
    for edit in edits:
        found = [
            (kind, place)
            for kind, place in places
            if kind in edit.kinds
            and (edit.before is None or twins(edit.before) & set(place.before))
            and (edit.after is None or twins(copies[edit.after]) & set(place.after))
        ]
        if found:
            places.remove(found[0])
        else:
            wrong.append(f"missed: {edit.name} {edit.before or edit.after.type}")
    return wrong + [f"extra: {kind} at {place}" for kind, place in places]
