import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.config.notify import Notifier
from agent.model import ABIS, EVENTS, AbiStatus, Change, Event, State, TargetStatus
from agent.notify.exchange import Verdict
from agent.notify.message import compose
from agent.notify.sender import SERVICES
from agent.notify.text import clip
from tests.notify.samples import BASE_URL, COMMIT, COMPILE_ERROR, event, notice
from tests.notify.services import CHATS
from tests.support.receiver import Answer, Received, Receiver

every_chat = pytest.mark.parametrize("kind", CHATS)
LOUD = (
    "@everyone @channel <!here> <@U123> <users/all> <at>Ann</at> ``` [click](https://bad.example) "
    "<http://bad.example|click> www.bad.example \x1b[31m\u202e"
)


def strings(value):
    if isinstance(value, dict):
        value = list(value.values())
    return "\n".join(map(strings, value)) if isinstance(value, list) else str(value)


def shown(kind, about):
    """All the text of a message that the service's stand-in accepts."""
    notifier = Notifier(kind=kind, url="http://127.0.0.1/hook")
    request = SERVICES[kind].request(notice(notifier, about))
    received = Received("POST", request.url, {}, request.body)
    answer = CHATS[kind](received)
    assert getattr(answer, "status", answer) in (200, 202)
    return strings(received.json)


def filled_with(text):
    return event(
        "run.succeeded",
        subject=text,
        ref=f"refs/heads/{text}",
        abis={abi: AbiStatus(State.FAILED, error=f"{text}{abi}") for abi in ABIS},
        change=Change(1, dict.fromkeys(ABIS, 1), (text,) * 20, 500),
        targets=[TargetStatus(text, State.FAILED)],
    )


@every_chat
async def test_a_success_says_what_was_published(kind, sender):
    with Receiver(secret=None, respond=CHATS[kind]) as service:
        outcome = await sender.send(notice(Notifier(kind=kind, url=service.url), event()))
    assert outcome.verdict is Verdict.DELIVERED
    text = strings(service.requests[0].json)
    for part in (
        f"{COMMIT[:10]} Fix the parser",
        "com.example:demo:1.0.0-SNAPSHOT",
        "1 min 23 s",
        "1.5 MB (+12.3 kB)",
        "x86 +12.3 kB",
        "Java_com_example_Demo_add",
        f"{BASE_URL}/runs/7",
    ):
        assert part in text


@every_chat
def test_a_failure_names_the_abi_and_the_lines(kind):
    text = shown(kind, event("run.failed"))
    assert f"arm64-v8a: {COMPILE_ERROR}" in text
    assert "x86" not in text


@every_chat
@pytest.mark.parametrize("type", EVENTS)
def test_every_event_has_a_message(kind, type):
    if type.startswith(("run.", "abi.")):
        assert "demo: run 7" in shown(kind, event(type))
    else:
        assert "line 3" in shown(kind, Event(type, "demo", detail={"error": "line 3"}))


@every_chat
def test_commit_text_pings_nobody_and_forms_no_link(kind):
    text = shown(kind, filled_with(LOUD))
    assert "everyone" in text
    text = text.replace(f"]({BASE_URL}", "").replace(f"<{BASE_URL}", "").replace(BASE_URL, "")
    assert not re.search(r"@\w|<[!@\w]|://|www\.|\]\(|\x1b|\u202e", text)
    assert text.count("```") in (0, 2)
    assert "bad.example" not in shown(kind, event(subject="see bad.example", ref="bad.example"))


@every_chat
@pytest.mark.parametrize("piece", ["x", "&", '"', "<a", "😀", "\n."])
def test_long_text_overruns_no_limit(kind, piece):
    text = shown(kind, filled_with(piece * 20_000))
    assert "…" in text
    assert f"{BASE_URL}/runs/7" in text


@given(st.sampled_from(list(CHATS)), st.text(), st.integers(1, 300))
def test_any_text_is_accepted(kind, text, times):
    assert "run 7" in shown(kind, filled_with(text * times))


@given(st.text(), st.integers(3, 40))
def test_clipping_keeps_a_prefix_within_the_limit(text, limit):
    clipped = clip(text, limit)
    assert len(clipped.encode()) <= limit
    assert text.startswith(clipped.removesuffix("…"))


def test_abis_with_one_error_share_it_and_none_is_crowded_out():
    errors = {"x86": "noise\n" * 5000, "x86_64": "noise\n" * 5000, "arm64-v8a": "no NEON"}
    abis = {abi: AbiStatus(State.FAILED, error=error) for abi, error in errors.items()}
    excerpt = compose(notice(None, event("run.failed", abis=abis, error=None))).excerpt
    assert excerpt.startswith("x86, x86_64: noise")
    assert excerpt.endswith("arm64-v8a: no NEON")


@every_chat
def test_a_c_and_a_java_error_both_keep_their_lines(kind):
    java = "javac failed: A.java:3: error: no\n      Gone g;\n      ^"
    failure = event("run.failed", error=f"arm64-v8a: {COMPILE_ERROR}\n\n{java}")
    text = shown(kind, failure).replace("\xa0", " ").replace("\u200b", "")
    assert text.count(COMPILE_ERROR) == 1
    assert {"      Gone g;", "      ^"} <= {*text.replace("```", "\n").split("\n")}


def test_a_long_error_is_cut_between_lines_and_takes_what_a_short_one_leaves():
    error = f"arm64-v8a: {COMPILE_ERROR}\n\njavac failed" + "\n    a whole line" * 500
    excerpt = compose(notice(None, event("run.failed", error=error))).excerpt
    assert excerpt.endswith("\n    a whole line\n…")
    assert 1700 < len(excerpt.encode()) <= 1800


def test_a_failed_publication_names_its_target():
    targets = [TargetStatus("nexus", State.FAILED), TargetStatus("s3", State.SUCCEEDED)]
    failure = event("run.failed", abis={}, error="nexus answered 401", targets=targets)
    message = compose(notice(None, failure))
    assert (message.facts["Not published to"], message.excerpt) == ("nexus", "nexus answered 401")


async def test_the_filter_sends_failures_and_recoveries_at_the_allowed_pace(office):
    with Receiver(secret=None, respond=CHATS["slack"]) as slack:
        office.start(Notifier(kind="slack", url=slack.url, failures_only=True))
        await office.emit(
            event(id=1),
            event("run.started", id=2),
            event("run.failed", id=2),
            event(id=3, recovered=True),
            event(id=4),
        )
        await office.settled()
    first, second = slack.accepted
    assert [first.json["text"], second.json["text"]] == [
        "demo: run 2 failed",
        "demo: run 3 recovered",
    ]
    assert second.at - first.at >= 1


@pytest.mark.parametrize(
    ("kind", "answer", "verdict", "pause"),
    [
        ("slack", Answer(429, headers={"Retry-After": "30"}), Verdict.RETRY, 30),
        ("slack", Answer(500, "rollup_error"), Verdict.RETRY, 1),
        ("slack", Answer(404, "no_service"), Verdict.REFUSED, 1),
        ("slack", Answer(410, "channel_is_archived"), Verdict.GONE, 1),
        ("discord", Answer(429, '{"retry_after": 6.5, "global": false}'), Verdict.RETRY, 6.5),
        ("discord", Answer(404, "Unknown Webhook"), Verdict.GONE, 0.5),
        ("teams", Answer(429), Verdict.RETRY, 0.25),
        ("google-chat", Answer(429), Verdict.RETRY, 1),
        ("mattermost", Answer(501, "hooks are disabled"), Verdict.REFUSED, 0),
        ("mattermost", Answer(200, "x" * 1_000_000), Verdict.DELIVERED, 0),
    ],
)
async def test_replies(sender, kind, answer, verdict, pause):
    with Receiver(secret=None, respond=lambda _: answer) as service:
        outcome = await sender.send(notice(Notifier(kind=kind, url=service.url), event()))
    assert (outcome.verdict, outcome.pause) == (verdict, pause)
    assert outcome.detail.startswith(f"HTTP {answer.status} {answer.body[:50]}".strip())
    assert len(outcome.detail) < 400


async def test_discord_keeps_its_thread_and_may_mention_nobody(sender):
    with Receiver(secret=None, respond=CHATS["discord"]) as service:
        notifier = Notifier(kind="discord", url=f"{service.url}?thread_id=5")
        await sender.send(notice(notifier, event()))
    [request] = service.accepted
    assert request.path == "/hook?thread_id=5&wait=true"
    assert request.json["allowed_mentions"] == {"parse": []}
