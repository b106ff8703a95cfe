"""Notices of deliveries, signing in and out, and the repository's listing, in real Chromium."""

import re
import signal

import pytest
from playwright.sync_api import Error, expect

from tests.support.browser import chromium, tab
from tests.support.machine import free_port, wait_for
from tests.support.project import Project
from tests.support.receiver import Answer, Receiver
from tests.support.servers import fetch, reverse_proxy
from tests.web.test_deliveries import notifier

pytestmark = pytest.mark.heavy
PHONE = {"viewport": {"width": 360, "height": 640}, "is_mobile": True, "has_touch": True}
SUBJECT = "A confidential subject"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def enter_token(page, token):
    page.get_by_label("Token").fill(token)
    page.locator("#sign-in").get_by_role("button", name="Sign in").click()


def cookies_of(page):
    return {"Cookie": "; ".join(f"{c['name']}={c['value']}" for c in page.context.cookies())}


def width_of(page):
    return page.evaluate("document.documentElement.scrollWidth")


def test_a_dead_webhook_from_its_notice_to_its_removal(browser, tmp_path):
    down = Answer(503, "<b>maintenance</b>", {"Retry-After": "600"})
    with Receiver(respond=lambda _: down) as receiver:
        project = Project(tmp_path, project=notifier(receiver.url, 'name = "deploy"'))
        with project.daemon() as daemon, tab(browser, daemon.url, **PHONE) as page:
            daemon.wait()
            page.goto("/")
            notice = page.locator(".notice", has_text="Notifications are waiting: tiny")
            expect(notice).to_contain_text("3 events waiting for deploy: HTTP 503 <b>maintenance")
            expect(notice).to_contain_text(re.compile(r"The next try is in (9|10) min"))
            assert width_of(page) == 360
            notice.get_by_role("button", name="Send now").click()
            enter_token(page, daemon.token)
            expect(page.get_by_role("alert")).to_contain_text("Not delivered: tiny, deploy: HTTP")
            receiver.respond = None
            expect(notice.locator("[aria-busy]")).to_have_count(0)  # a busy button ignores clicks
            notice.get_by_role("button", name="Send now").click()
            expect(notice).to_have_count(0)
            wait_for(lambda: receiver.events("run.succeeded"))

            receiver.respond = lambda _: down
            daemon.wait(commit=project.commit())
            page.goto("/runs/2")
            notice.get_by_role("button", name="Discard").click()
            expect(page.locator("#deliveries .pill")).to_have_text(["discarded"] * 3)
            expect(notice).to_have_count(0)

            page.goto("/")
            receiver.script(422)
            project.commit()
            notices = page.locator(".notice", has_text="deploy")
            expect(notices).to_have_count(2)
            project.configure()
            daemon.process.send_signal(signal.SIGHUP)
            expect(notices).to_have_count(0)


def test_a_notice_goes_by_itself_once_the_receiver_is_back(browser, tmp_path):
    port = free_port()
    project = Project(tmp_path, project=notifier(f"http://127.0.0.1:{port}/hook"))
    with project.daemon() as daemon, tab(browser, daemon.url) as page:
        page.goto("/")
        notice = page.locator(".notice", has_text="cannot connect: connection refused")
        expect(notice).to_be_visible()
        with Receiver(port=port):
            expect(notice).to_have_count(0)


@pytest.mark.parametrize("closes_the_tabs", [False, True])
def test_signing_out_while_the_daemon_is_away(browser, tmp_path, closes_the_tabs):
    port = free_port()
    project = Project(tmp_path, port=port, server='read_token = "one-that-only-reads"')
    project.commit(subject=SUBJECT)
    with tab(browser, f"http://127.0.0.1:{port}") as page:
        with project.daemon() as daemon:
            daemon.wait()
            page.goto("/runs")
            enter_token(page, daemon.token)
            page.get_by_role("link", name=SUBJECT).click()
            expect(page.locator("#log")).to_contain_text("./build.sh")
            other = page.context.new_page()
            other.goto("/")
            copied = cookies_of(page)
            assert fetch(f"{daemon.url}/api/runs", headers=copied)[0] == 200
        page.get_by_role("button", name="Sign out").click()
        for each in (page, other):
            expect(each.get_by_text("has not confirmed this yet")).to_be_visible()
            assert not re.search(f"{SUBJECT}|tiny|build.sh", each.content())
        assert page.evaluate("localStorage.length") == 0
        if closes_the_tabs:
            other.close()
            with pytest.raises(Error, match="ERR_CONNECTION_REFUSED"):
                page.go_back()  # the browser has kept no copy to show
            page.close()
        with project.daemon() as daemon:
            if closes_the_tabs:
                page = page.context.new_page()
                assert page.goto("/runs/1").status == 401
            expect(page.get_by_label("Token")).to_be_visible()
            assert fetch(f"{daemon.url}/api/runs", headers=copied)[0] == 401
            enter_token(page, daemon.token)
            expect(page.get_by_role("heading", name=SUBJECT)).to_be_visible()


def test_behind_a_proxy_with_a_path_and_at_the_daemons_own_address(browser, tmp_path):
    outer, inner, token = free_port(), free_port(), "ein-schlüssel-für-alle"
    server = f'public_url = "http://127.0.0.1:{outer}/ci/aar"\ntoken = "{token}"'
    project = Project(tmp_path, port=inner, server=server)
    project.commit(subject=SUBJECT)
    with reverse_proxy(outer, "/ci/aar", inner) as proxy, tab(browser, proxy) as page:
        alert = page.get_by_role("alert")
        with project.daemon():
            page.goto("/ci/aar/runs")
            enter_token(page, f"“{token}”")
            expect(alert).to_contain_text("Paste it without the quotation marks.")
            enter_token(page, f"{token}\u200b")
            expect(alert).to_contain_text("invisible character")
        enter_token(page, token)
        expect(alert).to_contain_text("A proxy answered HTTP 502 in place of the daemon")
        with project.daemon() as daemon:
            enter_token(page, token)
            expect(page.get_by_role("link", name=SUBJECT)).to_be_visible()
            with tab(browser, daemon.url) as direct:
                direct.goto("/")
                enter_token(direct, token)
                direct.get_by_role("button", name="Pause").click()
                expect(direct.get_by_role("button", name="Resume")).to_be_visible()
                direct.get_by_role("link", name="Runs", exact=True).click()
                direct.get_by_role("link", name=SUBJECT).click()
                expect(direct.locator("#log")).to_contain_text("./build.sh")
                copied = cookies_of(direct)
                direct.get_by_role("button", name="Sign out").click()
                expect(direct.get_by_label("Token")).to_be_visible()
                assert fetch(f"{daemon.url}/api/runs", headers=copied)[0] == 401
                direct.go_back()
                expect(direct.get_by_label("Token")).to_be_visible()


def test_the_repository_on_a_phone(browser, tmp_path):
    project = Project(tmp_path, server='read_token = "one-that-only-reads"')
    with project.daemon() as daemon, tab(browser, daemon.url, **PHONE) as page:
        daemon.wait()
        page.goto("/maven/")
        enter_token(page, "one-that-only-reads")
        for folder in ("org/", "example/", "tiny/", "1.0.0-SNAPSHOT/"):
            page.get_by_role("link", name=folder).tap()
        aar = page.get_by_role("link", name=re.compile(r"\.aar$"))
        expect(aar).to_have_css("font-size", "14px")
        assert width_of(page) == 360
        expect(page.locator("li", has=aar).get_by_role("link", name="sha256")).to_be_visible()
        with page.expect_download():
            aar.tap()
        page.get_by_role("link", name="example", exact=True).tap()
        page.wait_for_url("/maven/org/example/")
