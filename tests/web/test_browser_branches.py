"""Branches, releases and the controls, in real Chromium against the real daemon."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, tab
from tests.support.machine import wait_for
from tests.support.project import Project
from tests.support.receiver import HANG, Receiver

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def sign_in(page, daemon):
    page.goto("/")
    page.get_by_role("button", name="Sign in").click()
    page.get_by_label("Token").fill(daemon.token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def test_branches_and_releases(browser, tmp_path):
    project = Project(tmp_path, project='branches = ["main", "develop"]\ntags = ["v*"]')
    project.settings("small")
    with project.daemon() as daemon, tab(browser, daemon.url) as page:
        daemon.wait(variant="small")
        sign_in(page, daemon)
        main, develop = (page.locator(f"[data-ref={name}]") for name in ("main", "develop"))
        project.git("tag", "v1.0.0")
        project.commit({"tiny.c": "broken"}, "Break main")
        expect(main.locator(".pill.failed")).to_have_count(2)
        project.git("branch", "develop", "v1.0.0")
        expect(develop.locator(".pill.succeeded")).to_have_count(2)
        expect(page.locator("[data-ref]").first).to_contain_text("Broken by")
        expect(main.get_by_role("link", name="Break main")).to_be_visible()
        expect(main.locator(".cause").first).to_contain_text("does not compile")

        (build := develop.get_by_role("button", name="Build now")).press("Enter")
        wait_for(lambda: len(daemon.runs(ref="refs/heads/develop", state="succeeded")) == 4)
        expect(build).to_be_focused()
        project.git("branch", "-D", "develop")
        expect(develop).to_have_count(0)
        assert "failing since" in project.cli("status").stdout

        page.get_by_role("link", name="Releases").first.click()
        page.get_by_text("org.example:tiny:1.0.0", exact=True).click()
        expect(page.get_by_text('implementation("org.example:tiny:1.0.0")')).to_be_visible()
        with page.expect_download() as download:
            page.get_by_role("link", name="Download").first.click()
        assert download.value.suggested_filename == "tiny-1.0.0.aar"

        page.get_by_role("link", name="Runs").click()
        for words, text in (("1.0.0", "v1.0.0"), ("Main ", "does not compile")):
            page.get_by_role("textbox").fill(words)
            page.keyboard.press("Enter")
            expect(page.locator("#history li").first).to_contain_text(text)


def test_a_second_click_on_cancel_starts_nothing_and_hides_no_failure(browser, tmp_path):
    project = Project(tmp_path, files={"tiny.c": "broken"})
    with project.daemon() as daemon, tab(browser, daemon.url) as page:
        daemon.wait("failed")
        sign_in(page, daemon)
        project.hook("trap '' TERM; gate stop")
        project.config.write_text(project.config.read_text().replace("0.5", "600"))
        wait_for(lambda: "reloaded" in daemon.log)
        page.goto("/runs/1")
        page.get_by_role("button", name="Rebuild", exact=True).click()
        page.wait_for_url("/runs/2")
        wait_for(lambda: len(project.builds) == 2)
        (cancel := page.get_by_role("button", name="Cancel")).click()
        place = cancel.bounding_box()
        for state in ("cancelling", "cancelled"):
            expect(page.locator(".heading .pill")).to_have_text(state)
            assert cancel.bounding_box() == place
            expect(cancel).to_be_focused()
            page.mouse.click(place["x"] + 9, place["y"] + 9)
            page.keyboard.press("Enter")
            project.release("stop")
        page.goto("/")
        expect(page.locator("[data-ref=main] .pill")).to_have_text("failed")
        assert len(daemon.runs()) == 2


def test_a_button_that_slides_under_the_pointer_waits_a_moment(browser, tmp_path):
    project = Project(tmp_path, project='branches = ["main", "*"]')
    project.git("branch", "b")
    with project.daemon() as daemon, tab(browser, daemon.url) as page:
        daemon.wait(ref="refs/heads/b")
        page.goto("/")
        page.locator("[data-ref=b]").get_by_role("button").hover()
        project.git("branch", "a")
        page.wait_for_function("() => document.querySelector('[data-ref=a] button')?.disabled")
        expect(page.locator("[data-ref=a]").get_by_role("button")).to_be_enabled()


def test_a_republish_shows_that_it_runs_and_how_it_ended(browser, tmp_path):
    with Receiver(secret=None, respond=lambda _: 403) as server:
        project = Project(tmp_path, project=f'[[project.publish]]\nurl = "{server.url}"')
        with project.daemon() as daemon, tab(browser, daemon.url) as page:
            daemon.wait("failed")
            sign_in(page, daemon)
            page.goto("/runs/1")
            server.script(HANG)
            page.get_by_role("button", name="Publish again").click()
            step = page.locator("#timeline li", has_text="republish")
            expect(step).to_contain_text("running")
            expect(page.locator(".heading")).to_contain_text("publishing again")
            server.release()
            expect(step).to_contain_text("failed")
            assert b"403" in daemon.read("/api/runs/1/logs/republish")
            project.configure('[[project.publish]]\nurl = "folder"')
            wait_for(lambda: "reloaded" in daemon.log)
            page.get_by_role("button", name="Publish again").click()
            expect(step).to_contain_text("succeeded")
            expect(page.locator(".heading .pill")).to_have_text("succeeded")
