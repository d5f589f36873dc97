"""What the browser tests share."""


def saved(tmp_path, page):
    path = tmp_path / "page.html"
    path.write_text(page, "utf-8")
    return path


def texts(page, selector):
    return page.locator(selector).filter(visible=True).all_text_contents()


def finding_of(diff, kind):
    return next(finding for finding in diff.findings if finding.kind == kind)
