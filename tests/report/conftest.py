import shutil
import subprocess

import pytest


@pytest.fixture
def graphviz():
    if not shutil.which("dot"):
        pytest.skip("needs Graphviz's dot on PATH")

    def draw(source, form):
        done = subprocess.run(["dot", f"-T{form}"], input=source.encode(), capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
        return done.stdout

    return draw


@pytest.fixture(scope="module")
def chromium():
    api = pytest.importorskip("playwright.sync_api", reason="browser tests need playwright")
    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip("browser tests need Chromium on PATH")
    quiet = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=quiet)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def tab(chromium):
    """One for all the tests: starting a renderer costs more than most of them."""
    return chromium.new_page(permissions=["clipboard-read", "clipboard-write"])


@pytest.fixture
def visit(tab):
    """Open a file. The test fails on any console message, script error, dialog or request."""
    trouble, own = [], ["data:", "blob:"]

    def note(what):
        trouble.append(str(what))

    def note_request(request):
        if not request.url.startswith(tuple(own)):
            note(request)

    def open_file(path, fragment="", *, width=1440, scheme="light"):
        own.append(path.as_uri())
        tab.goto("about:blank")
        tab.set_viewport_size({"width": width, "height": 900})
        tab.emulate_media(color_scheme=scheme)
        tab.goto(path.as_uri() + fragment)
        tab.wait_for_selector(".view.shown")
        return tab

    listeners = {"console": note, "pageerror": note, "dialog": note, "request": note_request}
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield open_file
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert trouble == []
