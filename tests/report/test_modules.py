"""The page's scripts are modules: each defines or imports every name that it uses."""

from pathlib import Path

import pytest

import harness.report
from harness.report.bundle import bundle

ASSETS = Path(harness.report.__file__).parent / "assets"
MODULES = sorted(ASSETS.rglob("*.js"))
#: Listed, since a browser also has globals such as `name` and `top` that would hide a mistake.
BROWSER_GLOBALS = {
    *("Array", "Boolean", "Infinity", "Intl", "JSON", "Map", "Math", "Number", "Object"),
    *("Promise", "RegExp", "Set", "String", "Uint8Array", "WeakMap"),
    *("Blob", "DecompressionStream", "Node", "ResizeObserver", "Response", "URL"),
    *("URLSearchParams", "addEventListener", "atob", "document", "getSelection", "history"),
    *("innerHeight", "localStorage", "location", "matchMedia", "navigator", "scrollTo"),
    *("scrollY", "setTimeout"),
}
SCOPES = {
    *("program", "statement_block", "for_statement", "for_in_statement", "catch_clause"),
    *("arrow_function", "function_declaration", "function_expression", "method_definition"),
}
#: The fields of a syntax node that declare names.
DECLARING_FIELDS = {
    "variable_declarator": ["name"],
    "import_specifier": ["name"],
    "for_in_statement": ["left"],
    "catch_clause": ["parameter"],
    "arrow_function": ["parameter", "parameters"],
    "function_declaration": ["parameters"],
    "function_expression": ["name", "parameters"],
    "method_definition": ["parameters"],
}


def names_in(pattern):
    """The names that a parameter list or a destructuring pattern declares."""
    if pattern.type in ("identifier", "shorthand_property_identifier_pattern"):
        return {pattern.text.decode()}
    without_default = pattern.child_by_field_name("left") or pattern.child_by_field_name("value")
    parts = [without_default] if without_default else pattern.named_children
    return set().union(*map(names_in, parts))


def declared_and_used(node):
    """What a syntax node declares for the scope around it, and what it needs from that scope."""
    declared, used = set(), set()
    if node.type in ("identifier", "shorthand_property_identifier"):
        used.add(node.text.decode())
    for child in node.named_children:
        inner_declared, inner_used = declared_and_used(child)
        declared |= inner_declared
        used |= inner_used
    for field in DECLARING_FIELDS.get(node.type, ()):
        declared = declared.union(*map(names_in, node.children_by_field_name(field)))
    if node.type in SCOPES:
        declared, used = set(), used - declared
    if node.type in ("function_declaration", "class_declaration"):
        declared |= names_in(node.child_by_field_name("name"))
    return declared, used


def undefined_names(source):
    tree_sitter = pytest.importorskip("tree_sitter")
    grammar = pytest.importorskip("tree_sitter_javascript")
    tree = tree_sitter.Parser(tree_sitter.Language(grammar.language())).parse(source.encode())
    assert not tree.root_node.has_error
    return declared_and_used(tree.root_node)[1] - BROWSER_GLOBALS


@pytest.mark.parametrize("module", MODULES, ids=lambda path: path.name)
def test_a_module_defines_or_imports_every_name_that_it_uses(module):
    assert undefined_names(module.read_text("utf-8")) == set()


def test_a_name_is_undefined_outside_the_scope_that_declares_it():
    source = """
        import { h } from './dom.js';
        function first({ size, key: [inner] = fallback }, ...rest) { return h(size, inner, rest); }
        for (const item of first()) item.top = { brief };
        export const second = () => `${size(item)}` + name;
    """
    assert undefined_names(source) == {"fallback", "brief", "size", "item", "name"}


def test_every_module_is_in_the_page_once():
    script = bundle(ASSETS / "main.js")
    assert script.count("\nconst module") + 1 == len(MODULES)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("import { a } from './main.js';\n", "import cycle: main.js -> other.js -> main.js"),
        ("const b = 1;\n", "main.js imports b, which other.js lacks"),
    ],
)
def test_a_cycle_or_a_missing_export_is_refused(tmp_path, other, message):
    (tmp_path / "main.js").write_text("import { b } from './other.js';\nexport const a = b;\n")
    (tmp_path / "other.js").write_text(other)
    with pytest.raises(ValueError, match=message):
        bundle(tmp_path / "main.js")
