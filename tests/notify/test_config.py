import pytest
from pydantic import ValidationError

from agent import redact
from agent.config import notify
from agent.config.notify import Notifier
from agent.model import EVENTS
from tests.notify.samples import TOKEN, event

URL = "https://example.org/team/hidden"
GITEA = {"kind": "gitea", "token": TOKEN}


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({"events": ["build.*"]}, "'build.*' matches no event; the events are run.queued"),
        ({"events": []}, "at least 1 item"),
        ({"url": "example.org/hidden"}, "starts with http:// or https://"),
        ({"secret": "a hidden passphrase"}, "openssl rand -base64 32"),
        ({"secret": "whsec_hidden"}, "at least 16 random bytes"),
        ({"token": "hidden\ntoken"}, "a line break"),
        ({"kind": "slack", "token": "hidden"}, "`token` is for webhook, github"),
        ({"kind": "github"}, "github needs a `token`"),
        ({"kind": "apprise", "url": "hidden"}, "write an Apprise URL"),
        ({"url": "https://me:hidden@example.org", "token": TOKEN}, "not both"),
        ({"ca_file": "absent.pem"}, "absent.pem, which is not a file"),
        ({"events": ["run.started"], "failures_only": True}, "lets none of `events` through"),
        (GITEA | {"url": "https://example.org/demo"}, "https://HOST/OWNER/NAME"),
        (GITEA | {"failures_only": True}, "needs every outcome"),
        (GITEA | {"events": ["source.*"]}, "no event that sets a commit status"),
        (GITEA | {"events": ["run.s*"]}, "pending, so add run.cancelled, run.failed"),
    ],
)
def test_mistakes_come_with_advice_and_without_the_secret(keys, advice):
    with pytest.raises(ValidationError) as caught:
        Notifier(**{"url": URL} | keys)
    assert advice in str(caught.value)
    assert "hidden" not in str(caught.value)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(notify, "find_spec", lambda _: None)
    with pytest.raises(ValidationError, match=r"aar-agent\[apprise\]"):
        Notifier(kind="apprise", url="ntfy://example.org/topic")


def test_default_events():
    assert Notifier(url=URL).event_types == set(EVENTS)
    outcomes = {"run.succeeded", "run.failed", "settings.invalid", "source.failed"}
    assert Notifier(kind="teams", url=URL).event_types == outcomes
    assert Notifier(url=URL, **GITEA).event_types == {e for e in EVENTS if e.startswith("run.")}


def test_globs_choose_events():
    notifier = Notifier(url=URL, events=["*.failed", "abi.*"])
    assert notifier.wants(event("abi.retrying"))
    assert notifier.wants(event("run.failed"))
    assert not notifier.wants(event("run.succeeded"))


def test_a_chat_url_is_a_secret_and_a_repository_is_not():
    Notifier(url=URL, **GITEA)
    assert redact.mask(f"{URL} {TOKEN}") == f"{URL} ***"
    assert "hidden" not in repr(Notifier(kind="slack", url=URL))
    assert redact.mask(URL) == "***"
