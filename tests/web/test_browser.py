"""The page in real Chromium, against the real daemon. No step reloads a page by hand."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, tab
from tests.support.project import Project

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def browser():
    with chromium() as started:
        yield started


def test_a_commit_a_retry_a_failure_and_a_cancel(browser, tmp_path):
    project = Project(tmp_path)
    clipboard = {"permissions": ["clipboard-read", "clipboard-write"]}
    with project.daemon() as daemon, tab(browser, daemon.url, **clipboard) as page:
        daemon.wait()
        page.goto("/")
        card, state = page.locator(".project"), page.locator(".heading .pill")
        card.get_by_role("button", name="Copy").click()
        expect(page.get_by_role("alert")).to_have_text("Copied.")
        copied = page.evaluate("navigator.clipboard.readText()")
        assert f'uri("{daemon.url}/maven")' in copied and "org.example:tiny:1.0.0-SNAP" in copied

        project.hook(
            "if first try; then echo '[3/9] Building'; gate retry; exit 75; fi\n"
            rf"printf '\033[32mgreen\033[0m {MARKUP}\n'; gate finish; echo the last line"
        )
        project.commit(subject=MARKUP)
        expect(card.locator("[data-abi]")).to_contain_text("3/9")
        expect(card.get_by_role("button", name="Copy")).to_be_focused()
        card.get_by_role("link", name=MARKUP).click()
        log = page.locator("#log")
        expect(log).to_contain_text("[3/9] Building")

        project.release("retry")
        expect(log).to_contain_text(f"green {MARKUP}")
        expect(log.get_by_text("green", exact=True)).to_have_css("color", "rgb(86, 211, 100)")
        expect(page.locator("#timeline rect.failed")).to_have_count(1)
        project.release("finish")
        expect(log).to_contain_text("the last line")
        expect(state).to_have_text("succeeded")
        expect(page.locator("main img")).to_have_count(0)
        expect(page.locator("#sizes")).to_contain_text("libtiny.so")
        page.get_by_role("link", name="attempt 1").click()
        expect(log).to_contain_text("[3/9] Building")
        with page.expect_download() as download:
            page.get_by_role("link", name=re.compile(r"\.aar$")).click()
        assert download.value.path().stat().st_size == daemon.wait()["artifact"]["size"]

        page.get_by_role("link", name="Overview").click()
        project.hook("")
        project.commit({"tiny.c": "int gone(void); int f(void) { return gone(); }\n"}, "Break it")
        page.locator("#recent").get_by_role("link", name="Break it").click()
        expect(state).to_have_text("failed")
        expect(page.locator("#findings")).to_contain_text(re.compile("SYM-UNDEF.*Fix:", re.S))
        expect(page.get_by_role("link", name="refused.aar")).to_be_visible()

        project.hook("gate never")
        page.get_by_role("button", name="Rebuild clean").press("Enter")
        expect(page.get_by_label("Token")).to_be_focused()
        page.keyboard.type(f"{daemon.token}\n")
        page.wait_for_url("/runs/4")
        page.get_by_role("button", name="Cancel").press("Enter")
        expect(state).to_have_text("cancelled")

        page.get_by_role("link", name="Trends").click()
        expect(page.locator(".card", has_text="Library size").locator("circle")).to_have_count(2)
        page.wait_for_load_state()  # its scripts, which are what notices
        daemon.stop()
        expect(page.get_by_role("status")).to_contain_text("does not answer")


@pytest.mark.heavy
def test_signing_in_and_out_on_a_phone(browser, tmp_path):
    abis = ("arm64-v8a", "x86_64")
    project = Project(tmp_path, abis, server='public_url = "https://ci.example.org"')
    project.commit(subject="Unbroken" * 20)
    phone = {"viewport": {"width": 360, "height": 640}, "color_scheme": "dark", "is_mobile": True}
    with project.daemon() as daemon, tab(browser, daemon.url, **phone) as page:
        daemon.wait()
        assert page.goto("/runs/1").status == 401
        page.get_by_label("Token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("That is not this daemon's token.")
        page.get_by_label("Token").fill(daemon.token)
        page.keyboard.press("Enter")
        expect(page.locator("#log")).to_contain_text("./build.sh")
        for path in ("/runs/1", "/runs", "/trends", "/runs/99", "/"):
            page.goto(path)
            assert page.evaluate("document.documentElement.scrollWidth") == 360, path
        expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 25)")
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Token")).to_be_visible()
        assert page.request.get("/api/runs").status == 401


@pytest.mark.heavy
def test_a_log_of_100_mb_opens_at_its_first_error_and_only_a_window_is_fetched(browser, tmp_path):
    project = Project(tmp_path)
    project.hook(
        f"filler() {{ yes '{'compiling ' * 10}' | head -n 500000; }}\n"
        "filler; seq -f 'line %g' 9000; echo 'a.c:1:1: error: the first'; filler\n"
        "echo 'b.c:1:1: error: the last'; exit 1"
    )
    with project.daemon() as daemon, tab(browser, daemon.url) as page:
        daemon.wait("failed")
        fetched = []
        page.on("response", lambda reply: fetched.append(reply.headers.get("content-length", 0)))
        page.goto("/runs/1")
        log, error = page.locator("#log"), page.locator("#first-error")
        expect(error).to_have_text("a.c:1:1: error: the first")
        log.scroll_into_view_if_needed()
        expect(error).to_be_in_viewport()
        expect(page.locator("#log-state")).to_have_text("101.1 MB")

        page.wait_for_function(
            "box => (box.scrollTop = 0, box.textContent.includes('line 1line 2'))",
            arg=log.element_handle(),
        )
        numbers = re.findall(r"line (\d+)", log.text_content())
        assert numbers == [str(number) for number in range(1, 9001)]

        page.get_by_role("button", name="End", exact=True).click()
        expect(log.get_by_text("b.c:1:1: error: the last", exact=True)).to_be_in_viewport()
        page.get_by_role("button", name="Top").click()
        expect(log.get_by_text("$ ./build.sh")).to_be_in_viewport()
        page.get_by_role("button", name="First error").click()
        expect(error).to_be_in_viewport()
        assert sum(map(int, fetched)) < 3_000_000
    project.state.joinpath("runs/1/x86_64.1.log").unlink()
