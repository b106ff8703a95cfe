import time
from dataclasses import replace

import pytest

from agent.config.notify import Notifier
from agent.notify.exchange import Verdict
from agent.notify.forge import api_url
from agent.notify.sender import SERVICES
from tests.notify.samples import BASE_URL, COMMIT, TOKEN, event, notice
from tests.notify.services import FORGES, GitHub
from tests.support.machine import until
from tests.support.receiver import DROP, HANG, Answer, Receiver

NAME = "aar-agent/demo/default"


def only(*kinds):
    return pytest.mark.parametrize("forge", kinds, indirect=True)


@pytest.fixture(params=FORGES)
def forge(request, monkeypatch):
    kind = request.param
    monkeypatch.setitem(SERVICES, kind, replace(SERVICES[kind], gap=0))
    forge = FORGES.get(kind, GitHub)()
    with Receiver(secret=None, respond=forge) as forge.server:
        forge.notifier = Notifier(kind=kind, url=f"{forge.server.origin}/team/demo", token=TOKEN)
        yield forge


async def tell(office, *events):
    for each in events:
        await office.emit(each)
        states = await office.settled()
    return states


@pytest.mark.parametrize(
    ("kind", "url", "api"),
    [
        ("github", "https://github.com/o/r.git", "https://api.github.com/repos/o/r"),
        ("github", "https://api.github.com/repos/o/r", "https://api.github.com/repos/o/r"),
        ("github", "https://acme.ghe.com/o/r", "https://api.acme.ghe.com/repos/o/r"),
        ("github-dispatch", "https://git.test/o/r/", "https://git.test/api/v3/repos/o/r"),
        ("gitlab", "https://git.test/a/b/r.git", "https://git.test/api/v4/projects/a%2Fb%2Fr"),
        ("gitlab", "https://git.test/x/api/v4/projects/5", "https://git.test/x/api/v4/projects/5"),
        ("gitea", "http://git.test:3000/x/o/r", "http://git.test:3000/x/api/v1/repos/o/r"),
    ],
)
def test_the_api_follows_from_the_address(kind, url, api):
    assert api_url(Notifier(kind=kind, url=url, token=TOKEN)) == api


async def test_a_run_takes_its_status_from_pending_to_success(office, forge):
    office.start(forge.notifier)
    await tell(office, event("run.queued"), event("run.started"))
    assert forge.statuses[NAME]["state"] in ("pending", "running")
    assert await tell(office, event()) == ["delivered"] * 3
    status = forge.statuses[NAME]
    assert (status["state"], status["target_url"]) == ("success", f"{BASE_URL}/runs/7")
    assert status["description"] == (
        "1.5 MB (+12.3 kB) in 1 min 23 s: com.example:demo:1.0.0-SNAPSHOT"
    )


@pytest.mark.parametrize("ending", ["run.failed", "run.cancelled", "run.superseded"])
async def test_no_ending_leaves_a_status_pending(office, forge, ending):
    office.start(forge.notifier)
    last = event(ending, abis={}, error="😀 long\n" * 500, ref="refs/heads/" + "x" * 300)
    assert await tell(office, event("run.started"), last) == ["delivered"] * 2
    assert forge.statuses[NAME]["state"] in ("failure", "failed", "error", "canceled")


async def test_a_late_retry_never_replaces_a_newer_status(office, forge, quick_retries):
    forge.server.script(HANG)
    office.start(forge.notifier)
    await office.emit(event("run.started"))
    await until(lambda: forge.server.requests)
    await office.emit(event())
    forge.server.release()
    assert await office.settled() == ["superseded", "delivered"]
    assert [request.json["state"] for request in forge.server.accepted] == ["success"]


async def test_a_replay_never_replaces_a_newer_status(office, forge):
    forge.server.script(401)
    office.start(forge.notifier)
    assert await tell(office, event("run.failed")) == ["failed"]
    await tell(office, event(id=8))
    assert await office.outbox.replay() == 0
    assert forge.statuses[NAME]["state"] == "success"


@only("gitea")
async def test_runs_that_share_a_commit_hide_no_verdict(office, forge):
    office.start(forge.notifier)
    await tell(office, event("run.started"), event("run.queued", id=8), event("run.superseded"))
    assert forge.statuses[NAME]["state"] == "pending"
    await tell(office, event(id=8), event("run.started", id=9), event("run.cancelled", id=9))
    assert forge.statuses[NAME]["state"] == "success"
    assert forge.statuses[NAME]["target_url"].endswith("/8")


@only("gitea")
async def test_variants_and_tags_have_their_own_statuses(office, forge):
    office.start(forge.notifier.model_copy(update={"context": "android"}))
    await office.emit(event(), event(variant="small"), event(ref="refs/tags/v1"))
    await office.settled()
    assert set(forge.statuses) == {"android/default", "android/small", "android/default/release"}


async def test_a_pull_requests_status_says_how_it_differs_from_main(office, forge):
    office.start(forge.notifier)
    await tell(office, event(ref="refs/pull/3/head", pull_request=3))
    status = forge.statuses[f"{NAME}/pull-request"]
    assert status["description"].startswith("1.5 MB (+12.3 kB from main; 1 removed)")


def test_a_pull_request_starts_no_workflow():
    notifier = Notifier(kind="github-dispatch", url="https://git.test/o/r", token=TOKEN)
    assert notifier.wants(event())
    assert not notifier.wants(event(ref="refs/pull/3/head", pull_request=3))


async def test_commits_that_the_forge_lacks_hold_up_nothing(office, forge):
    office.start(forge.notifier)
    await office.emit(event(commit="e" * 40, uncommitted=True), event(commit="f" * 40), event())
    assert await office.settled() == ["failed", "delivered"]


async def test_an_error_of_the_forge_itself_is_retried(sender, forge):
    forge.server.script(500)
    assert (await sender.send(notice(forge.notifier, event()))).verdict is Verdict.RETRY


@only("gitlab")
async def test_gitlab_may_lose_a_reply_or_be_busy(office, forge, quick_retries):
    def lose_the_reply(request):
        forge.server.respond = forge
        forge(request)
        return DROP

    forge.server.script(409)
    forge.server.respond = lose_the_reply
    office.start(forge.notifier)
    assert await tell(office, event("run.started")) == ["delivered"]
    assert [request.status for request in forge.server.requests] == [409, 0, 400]


@only("github")
async def test_github_says_403_for_both_rate_limits_and_missing_rights(sender, forge):
    spent = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 3000}
    forge.server.script(
        Answer(403, "{}", spent),
        Answer(403, "You have exceeded a secondary rate limit"),
        Answer(403, "Resource not accessible", spent | {"X-RateLimit-Remaining": 4000}),
    )
    outcomes = [await sender.send(notice(forge.notifier, event())) for _ in range(3)]
    assert [each.verdict for each in outcomes] == [Verdict.RETRY, Verdict.RETRY, Verdict.REFUSED]
    assert 2000 < outcomes[0].pause <= 3000


@only("github-dispatch")
async def test_a_dispatch_carries_the_run_within_the_limits(office, forge):
    office.start(forge.notifier, forge.notifier.model_copy(update={"event_type": "aar"}))
    await office.emit(event("run.started"), event(), event(warnings=["x" * 100] * 1000))
    assert await office.settled() == ["delivered"] * 4
    assert [body["event_type"] for body in forge.dispatches] == ["run.succeeded", "aar"] * 2
    for body in forge.dispatches:
        assert body["client_payload"]["data"]["commit"] == COMMIT
        assert body["client_payload"]["data"]["artifact"]["size"] == 1_500_000
