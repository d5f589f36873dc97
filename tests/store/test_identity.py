import pytest

from harness.errors import HarnessError
from harness.store import identify

MODEL = '''
import torch
from cases import sizes
from ..layers import Block, unused

def training(width, depth=2, shape=(1, 2), act=torch.relu):
    """A model."""
    return Block(width)[0, 1:2, ...], f"{depth:>{width}} {sizes.WIDE!r}", (lambda *a, k=1: a)

def other():
    return unused()
'''
LAYERS = "SCALE = 2\n\nclass Block:\n    scale = SCALE\n\ndef unused():\n    return 1\n"
FUNCTION = "cases.net.model:training"


@pytest.fixture
def root(tmp_path):
    (tmp_path / "cases/net").mkdir(parents=True)
    (tmp_path / "cases/net/model.py").write_text(MODEL)
    (tmp_path / "cases/layers.py").write_text(LAYERS)
    (tmp_path / "cases/sizes.py").write_text("WIDE = 8\n")
    return tmp_path


def digest_after(root, file, old, new):
    path = root / "cases" / file
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new) + "\n")
    return identify(root, FUNCTION, {"width": 1}).source_digest


def test_defaults_are_filled_in_but_stay_out_of_the_id(root):
    case = identify(root, FUNCTION, {"width": 8})
    assert case == identify(root, FUNCTION, {"depth": 2, "width": 8})
    assert case.id == "net.training-width=8"
    assert case.parameters == {"width": 8, "depth": 2, "shape": (1, 2)}


def test_different_parameters_never_share_an_id_even_where_case_is_ignored(root):
    values = [1, 1.0, True, "1", "true", "True", None, "none", [1], [1, 2], "1_2", {"a": 1}]
    values += [
        "a",
        "A",
        "a b",
        "a_b",
        "../x",
        "",
        "x" * 500,
        "x" * 501,
        "层",
        -1,
        [-1, 2],
        [[1], 2],
    ]
    ids = [identify(root, FUNCTION, {"width": value}).id for value in values]
    assert len({case_id.lower() for case_id in ids}) == len(values)
    assert all("/" not in case_id and len(case_id) <= 150 for case_id in ids)


def test_the_digest_is_the_same_on_every_python(root):
    assert identify(root, FUNCTION, {"width": 1}).source_digest == "3f731c62bbea356c"


@pytest.mark.parametrize(
    "file, old, new, matters",
    [
        ("net/model.py", "A model.", "Better words.", False),
        ("net/model.py", "Block(width)", "Block(  # why\n        width,\n    )", False),
        ("net/model.py", "return unused()", "return 2", False),
        ("layers.py", "return 1", "return 3", False),
        ("net/model.py", "depth=2", "depth=3", True),
        ("layers.py", "SCALE = 2", "SCALE = 2.0", True),
        ("layers.py", "scale = ", "factor = ", True),
        ("layers.py", "def unused", "Block.scale = 3\ndef unused", True),
        ("sizes.py", "8", "9", True),
        ("net/model.py", "import torch", "import poptorch as torch", True),
    ],
)
def test_the_digest_follows_what_the_function_reaches(root, file, old, new, matters):
    before = identify(root, FUNCTION, {"width": 1}).source_digest
    assert (digest_after(root, file, old, new) != before) == matters


@pytest.mark.parametrize(
    "function, parameters, message",
    [
        ("cases.net.model.training", {}, "should read 'package.module:function'"),
        (len, {}, "name the model as text"),
        ("cases.nit.model:training", {}, "there is no cases/nit/model.py"),
        ("cases.net.model:trainig", {}, "Did you mean 'training'"),
        (FUNCTION, {"width": 1, "dept": 3}, "Did you mean 'depth'"),
        (FUNCTION, {}, "needs the parameter 'width'"),
        (FUNCTION, {"width": object()}, "must be text, a finite number"),
    ],
)
def test_mistakes_are_named(root, function, parameters, message):
    with pytest.raises(HarnessError, match=message):
        identify(root, function, parameters)
