"""The manual's links lead somewhere, its examples run, and its reference is whole."""

import re
from pathlib import Path

import click
import pytest

import harness
import harness.numerics
from harness.cli import COMMANDS, main
from harness.dialects import loading
from harness.settings import Settings

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
REFERENCE = (ROOT / "docs/reference.md").read_text("utf-8")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert not [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme]


@pytest.mark.parametrize("page", ["README.md", "docs/torch.md"])
def test_examples_that_load_a_baseline(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)
    (code,) = [block for block in blocks if 'load("baselines/' in block]
    exec(code, {"harness": harness})


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_just_the_options_listed(name):
    (row,) = [line for line in REFERENCE.splitlines() if line.startswith(f"| [`{name}`]")][:1]
    options = [p for p in main.get_command(None, name).params if isinstance(p, click.Option)]
    assert re.findall(r"`(--[\w-]+)`", row) == [option.opts[0] for option in options]


def test_every_public_name_and_setting_is_listed():
    settings = set(Settings.__struct_encode_fields__) - {"root"}
    for name in (*harness.__all__, *harness.numerics.__all__, *settings):
        assert re.search(f"`{name}[`(]", REFERENCE), name
    assert all(getattr(harness, name) for name in harness.__all__)


def test_the_guide_for_contributors_works(monkeypatch):
    guide = (ROOT / "docs/contributing.md").read_text("utf-8")
    dialect, *uses = re.findall(r"```python\n(.*?)```", guide, re.S)
    names = {}
    exec(dialect, names)
    monkeypatch.setattr(loading, "DIALECTS", {"lines": names["Lines"](), **loading.DIALECTS})
    assert len(uses) == 2
    for code in uses:
        exec(code, names)
