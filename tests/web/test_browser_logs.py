"""Failures and logs on a run's page, in real Chromium."""

import os

import pytest
from playwright.sync_api import expect

from tests.pipeline.test_failures import BAD_C, BAD_JAVA, undefined
from tests.support.browser import chromium, tab
from tests.support.project import Project

pytestmark = pytest.mark.heavy
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True}


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def test_an_error_deep_in_a_long_log_and_finding_ones_way_from_it(browser, tmp_path):
    source = "#warning error: not one\nint f() { return one; }\nint g() { return two; }\n"
    project = Project(tmp_path, files={"bad.c": source})
    project.hook(
        "filler() { yes \"$(printf 'compiling %.0s' 1 2 3 4 5 6 7 8 9)\" | head -n $1; }\n"
        "echo 'The <b>Needle</b>'; filler 310000; echo 'FAILED: bad.o'\n"
        "echo cc $(seq -f '-Iinclude/%g' 20000) -Ineedle\n"
        "gcc -fdiagnostics-color -c bad.c || filler 260000; echo last needle; exit 1"
    )
    with project.daemon() as daemon, tab(browser, daemon.url) as page:
        assert daemon.wait("failed")["abis"]["x86_64"]["attempts"] == 1
        page.goto("/runs/1")
        expect(page.locator("#error .cause")).to_contain_text("bad.c:2:18: error: ")
        log, first = page.locator("#log"), page.locator("#first-error")
        current, found = log.locator(".current"), page.locator("#log-found")
        expect(first).to_contain_text("bad.c:2:18: error: ")
        log.scroll_into_view_if_needed()
        expect(first).to_be_in_viewport()
        expect(log.get_by_role("button", name="Show all 308.9 kB")).to_be_in_viewport()
        expect(log.locator(".bad")).to_have_count(3)  # with Ninja's line, and without the warning

        page.get_by_role("button", name="Next error").click()
        expect(found).to_have_text("error 2 of 2")
        expect(current).to_contain_text("bad.c:3:18: error: ")

        page.get_by_role("searchbox").fill("NEEDLE")
        for key, number, text in (
            ("Enter", 3, "last needle"),
            ("Enter", 1, "The <b>Needle</b>"),
            ("Enter", 2, "-Ineedle"),
            ("Shift+Enter", 1, "The <b>Needle</b>"),
        ):
            page.keyboard.press(key)
            expect(found).to_have_text(f"match {number} of 3")
            expect(current).to_contain_text(text)
            expect(current).to_be_in_viewport()
        assert page.evaluate("String([...CSS.highlights.get('match')][0])") == "Needle"
        page.get_by_role("searchbox").fill("3:18: error")  # across gcc's colours
        page.keyboard.press("Enter")
        expect(found).to_have_text("match 1 of 1")
        page.get_by_role("searchbox").fill("haystack")
        page.keyboard.press("Enter")
        expect(found).to_have_text("no match")

        with page.expect_download() as download:
            page.get_by_role("link", name="Download").click()
        assert download.value.suggested_filename == "tiny-default-run1-x86_64-attempt1.log"
        assert os.path.getsize(download.value.path()) > 52_000_000
    project.state.joinpath("runs/1/x86_64.1.log").unlink()


def test_the_pane_follows_a_retry_unless_someone_is_reading(browser, tmp_path):
    project = Project(tmp_path)
    project.hook(
        'for n in 1 2; do if first $n; then seq -f "try $n line %g" 300; gate $n\n'
        "echo 'curl: (6) Could not resolve host: example.org'; exit 6; fi; done; echo third"
    )
    with project.daemon() as daemon, tab(browser, daemon.url) as page:
        daemon.wait("running")
        page.goto("/runs/1")
        log, why = page.locator("#log"), page.locator("#log-why")
        expect(log).to_contain_text("try 1 line 300")
        project.release("1")
        expect(log).to_contain_text("try 2 line 300")
        expect(why).to_contain_text("Attempt 1: The build failed (exit 6) because the network")

        log.hover()
        page.mouse.wheel(0, -3000)
        page.wait_for_function("box => box.scrollTop < 2500", arg=log.element_handle())
        line = log.get_by_text("try 2 line 130", exact=True)
        line.scroll_into_view_if_needed()
        place = log.evaluate("box => box.scrollTop")
        project.release("2")
        expect(page.locator(".heading .pill")).to_have_text("succeeded")
        expect(why).to_contain_text("This attempt was retried.")
        expect(page.locator("#logs [aria-current]")).to_contain_text("attempt 2")
        expect(page.get_by_role("button", name="First error")).to_be_enabled()
        expect(line).to_be_in_viewport()
        assert log.evaluate("box => box.scrollTop") == place
        page.get_by_role("link", name="Go to the newest").click()
        expect(log).to_contain_text("third")


def test_c_and_java_errors_and_all_symbols_of_a_finding_on_a_phone(browser, tmp_path):
    project = Project(tmp_path, files=BAD_C | BAD_JAVA, project='java = "java"')
    project.hook("gate native")
    with project.daemon() as daemon, tab(browser, daemon.url, **PHONE) as page:
        daemon.wait("running")
        page.goto("/runs/1")
        banner = page.locator("#error")
        expect(banner).to_contain_text("javac failed with 8 errors")  # while the ABI still builds
        project.release("native")
        expect(banner.locator("pre")).to_have_count(2)
        assert "\n  Gone7 field7;\n  ^\n" in banner.locator("pre").last.inner_text()
        for name, error in (("x86_64", "tiny.c:1:27: error"), ("java", "A.java:3: error")):
            banner.get_by_role("link", name=name).click()
            expect(page.locator("#first-error")).to_contain_text(error)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert "Gone7 field7" in project.cli("logs", "java").stdout

        project.commit(undefined(250) | {"java/t/A.java": "package t;\nclass A {}\n"})
        daemon.wait("failed", id=2)
        page.goto("/runs/2")
        page.get_by_text("All 250 symbols").click()
        symbols = page.locator("#findings pre").inner_text().split()
        assert sorted(symbols) == sorted(f"gone{number}" for number in range(250))
        assert len(daemon.request("/api/runs/2/findings")[0]["symbols"]) == 250
        expect(page.locator("#findings")).to_contain_text("The API levels that the classes use")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
