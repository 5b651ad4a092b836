import shutil

import pytest
from playwright.sync_api import sync_playwright

import mm_toolsandbox_traces as mmts

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@pytest.fixture(scope="session")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "These tests need chromium on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def page(browser):
    """Fails the test on a console error, an exception, a dialog, or a request for anything but a file."""
    context, faults = browser.new_context(offline=True, viewport={"width": 1280, "height": 800}), []
    page = context.new_page()
    page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
    yield page
    context.close()
    assert faults == []


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """The address of the sample's report."""
    return mmts.report(mmts.SAMPLE, out=tmp_path_factory.mktemp("site") / "a report [é]").parent.as_uri()


@pytest.fixture(scope="session")
def airline(real, tmp_path_factory):
    """The address of the report on the real airline runs."""
    return mmts.report(real / "airline-traces", out=tmp_path_factory.mktemp("airline") / "report").parent.as_uri()
