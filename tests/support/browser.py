"""Real Chromium, which reaches for nothing but the pages that a test opens."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.machine import need

_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_PATIENCE_MS = 60_000


@contextmanager
def chromium():
    """Playwright runs an event loop of its own meanwhile, so no async test may overlap this."""
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=need("chromium"), args=_QUIET)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def tab(browser, url, **options):
    """A page with a profile of its own. A script error or a request elsewhere fails the test."""
    context = browser.new_context(base_url=url, **options)
    context.set_default_timeout(_PATIENCE_MS)
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda sent: sent.url.startswith(url) or faults.append(sent.url))
    page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
    try:
        yield page
    finally:
        context.close()
    assert not faults
