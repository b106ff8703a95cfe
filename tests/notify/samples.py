"""Events and notifiers for these tests."""

from agent.config.notify import Notifier
from agent.model import AbiStatus, Artifact, Change, Event, Run, State
from agent.notify.exchange import Notice
from tests.support.receiver import SECRET

COMMIT = "0123456789abcdef0123456789abcdef01234567"
BASE_URL = "https://ci.example.org"
TOKEN = "forge-token-1234"
COMPILE_ERROR = "src/core.c:3:5: error: use of undeclared identifier 'x'"


def event(type="run.succeeded", **changes):
    states = {"run.started": "running", "abi.retrying": "running"}
    state = State(states.get(type, type.removeprefix("run.")))
    fields = {
        "id": 7,
        "project": "demo",
        "variant": "default",
        "ref": "refs/heads/main",
        "commit": COMMIT,
        "subject": "Fix the parser",
        "state": state,
        "abis": {"x86": AbiStatus(State.SUCCEEDED, 1), "arm64-v8a": AbiStatus(state, 1)},
        "started_at": "2026-01-01T10:00:00.000Z",
        "finished_at": "2026-01-01T10:01:23.000Z" if state.final else None,
    }
    if state is State.SUCCEEDED:
        coordinates = "com.example:demo:1.0.0-SNAPSHOT"
        fields["artifact"] = Artifact(coordinates, "/state/demo.aar", "ab" * 32, 1_500_000)
        fields["change"] = Change(12_300, {"x86": 12_300}, ("Java_com_example_Demo_add",), 1)
    if state is State.FAILED:
        fields["abis"]["arm64-v8a"].error = COMPILE_ERROR
        fields["error"] = f"arm64-v8a failed: {COMPILE_ERROR}"
    run = Run(**fields | changes)
    return Event(type, run.project, run)


def webhook(url, **keys):
    return Notifier(**{"url": url, "secret": SECRET} | keys)


def notice(notifier, about):
    return Notice(notifier, about, "msg_1", BASE_URL)
