import shutil

import pytest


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


@pytest.fixture
def visit(chromium):
    """Open a file. The test fails on any console message, script error, dialog or request."""
    trouble, contexts = [], []

    def open_file(path, fragment="", **options):
        contexts.append(chromium.new_context(viewport={"width": 1440, "height": 900}, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(20_000)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what, event=event: trouble.append((event, str(what))))
        own = (path.as_uri(), "data:", "blob:")
        page.on("request", lambda r: r.url.startswith(own) or trouble.append(("request", r.url)))
        page.goto(path.as_uri() + fragment)
        if options.get("java_script_enabled", True):
            page.wait_for_selector(".view.shown")
        return page

    yield open_file
    for context in contexts:
        context.close()
    assert trouble == []
