"""Each of these would pass, and check nothing, if it were allowed."""

import pytest

import harness
from harness.query import QueryError, each, op, optional, repeated, value
from tests.query.programs import real, small, torch_bert, written
from tests.recordings import CASES

MISTAKES = {
    "ir.select('Matmul')": "Did you mean 'MatMul'",
    "ir.select('MatMul', 'Gatherr')": "Did you mean 'Gather'",
    "ir.select('TiedGather')": "'PopartTiedGather'",
    "ir.select('Checkpoint')": r"Use checkpoints\(\)",
    "ir.select('Call')": r"Use calls\(\)",
    "ir.select('aten.mm')": "A poplar program never holds",
    "torch.select('Gather')": "A torch program never holds",
    "torch.select('aten.mm.Tensor')": "no op type",
    "torch.select(ipu=0)": "no IPU 0",
    "torch.find('serialised_lamb')": "no form for torch",
    "ir.select(['MatMul'])": "An op type is text",
    "ir.select(stages=1)": "Did you mean 'stage'",
    "ir.select(stage=7)": "no stage 7. Choose from 0, 1, 2, 3, 4",
    "ir.select(stage='1')": "no stage '1'",
    "ir.select(ipu=[])": "is empty",
    "ir.select(scope='head')": "Did you mean 'heads'",
    "ir.select(scope=0)": "as text",
    "ir.select(reads='layers.0.qkv.weigth')": "'layers.0.qkv.weight'",
    "ir.select(graph='main')": "no graph 'main'",
    "ir.select(during='backwards')": "Did you mean 'backward'",
    "ir.select(family='matmuls')": "Did you mean 'matmul'",
    "ir.select(outlined='no')": "no outlined value",
    "ir.select(dtype='fp16')": "no dtype 'fp16'",
    "ir.select(shape='[1 128]')": "A shape looks like",
    "ir.select(input_shapes=(1, 128))": "A shape looks like",
    "ir.select(attributes={})": "is empty",
    "ir.select(attributes={'partialType': 1})": "Did you mean 'partialsType'",
    "ir.select(attributes={'fully_connected_pass': '-1'})": "values like 0, never '-1'",
    "ir.select(attributes={'recompute': 'YES'})": "during='recomputed'",
    "ir.select(where=True)": "takes a function",
    "ir.select('MatMul').values('stages')": "Did you mean 'stage'",
    "ir.select('MatMul').all()": "needs a type or a condition",
    "ir.select('MatMul') != 0": r"Compare its len\(\)",
    "'Gather' not in ir.select()": "never 'Gather'",
    "ir.select('MatMul').producers(input=2)": "has an input 2",
    "ir.select('MatMul').producers(through='view')": "Did you mean 'views'",
    "ir.select('MatMul') - torch.select()": "different programs",
    "ir.select('MatMul').reaches('Softmax')": "Expected a selection",
    "ir.stashes(ipu=2)": "no IPU 2",
    "ir.stashes(tensor='inputs')": "Did you mean 'input'",
    "ir.stashes().values('size')": "no field 'size'",
    "ir.copies(source=5)": "no IPU 5",
    "ir.consecutive('MatMul')": "at least two",
    "ir.find('atention')": "Did you mean 'attention'",
    "ir.find(op)": "takes a pattern",
    "ir.find('attention')[0]['softmx']": "Did you mean 'softmax'",
    "ir.find('attention').ops('query')": "captures a tensor",
    "ir.find(op('Gelu') | op('Rellu'))": "Did you mean 'Relu'",
    "ir.find(op('Gelu', optional(op('Addd', ...))))": "Did you mean 'Add'",
    "ir.find(op('Add', value('x'), value('x')))": "Make one",
    "ir.find(op('Add', value(after=value()), ...))": "further left",
    "ir.find(optional(op('Add', ...)))": "must end in an op",
    "op('Gelu', 'Add')": r"write op\('Add'\)",
    "op('Gelu') or op('Relu')": "neither true nor false",
    "op('Sum', each(op('Add')), ...)": "only operand",
    "optional(op('Add'))": "with a first operand",
    "repeated(op('Add', ...), at_least=3, at_most=2)": "No chain",
}

VACUOUS = [
    "none.all(ipu=0)",
    "all(op.ipu == 0 for op in none)",
    "list(zip(none, [1, 2]))",
    "none.values('ipu')",
    "none.counts('ipu')",
    "none.by('ipu')",
    "none[0]",
    "none.one()",
    "none.producers()",
    "none.consumers()",
    "none.before(some)",
    "some.before(none)",
    "none.reaches(some)",
    "some.reaches(none)",
    "some.reaches(some, only_via=none)",
    "ir.find('serialised_lamb').ops()",
    "list(ir.stashes(stage=2))",
]


def run(expression):
    ir = real("bert-checkpoint")
    words = {word.__name__: word for word in (each, op, optional, repeated, value)}
    selections = {"none": ir.select("Conv"), "some": ir.select("MatMul")}
    return eval(expression, {"ir": ir, "torch": torch_bert(), **words, **selections})


@pytest.mark.parametrize("expression", MISTAKES)
def test_a_mistake_is_an_error_that_names_the_cure(expression):
    with pytest.raises(QueryError, match=MISTAKES[expression]):
        run(expression)


@pytest.mark.parametrize("expression", VACUOUS)
def test_an_empty_answer_cannot_be_quantified_over(expression):
    with pytest.raises(AssertionError, match=r"found 0 (ops|matches|stashes)"):
        run(expression)


def test_an_empty_answer_can_be_counted():
    assert run("(len(none), bool(none), none.items, len(none | some))") == (0, False, (), 63)


def test_custom_ops_need_declaring_only_to_be_absent():
    assert len(small("y = MyOpInplace x").select("MyOp")) == 1
    with pytest.raises(QueryError, match="custom-ops"):
        small("y = Relu x").select("MyOp")
    assert not harness.load(written("y = Relu x"), custom_ops=["MyOp"]).select("MyOp")


def test_the_vocabulary_knows_every_recorded_word():
    other = small("y = Relu x")
    programs = [real(name) for name in CASES if "bert24" not in name]
    for op_type in {op_type for ir in programs for op_type in ir.types()} - {"Relu"}:
        assert not other.select(op_type)
    names = {name for ir in programs for op in ir.ops for name in op.attributes}
    for name in names - {"recomputetype"}:
        assert not other.select(attributes={name: 0})
