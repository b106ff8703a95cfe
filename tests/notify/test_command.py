import json
from contextlib import ExitStack

import pytest
from click.testing import CliRunner

from agent.cli.notify import notify_test
from agent.errors import UsageError
from tests.notify.samples import TOKEN
from tests.notify.services import CHATS, FORGES, GitHub
from tests.support.machine import free_port, write
from tests.support.receiver import Answer, Receiver

PROJECT = """
[[project]]
name = "demo"
source = "demo"
settings = "settings"
recipe = "command"
command = ["true"]
group = "com.example"
artifact = "demo"
namespace = "com.example.demo"
version = "1.0.0"
"""


@pytest.fixture
def command(tmp_path):
    def run(notifiers, *arguments):
        lines = [PROJECT]
        for keys in notifiers:
            lines += ["[[project.notify]]", *(f"{k} = {json.dumps(v)}" for k, v in keys.items())]
        files = {"settings/default.json": '{"build_params": []}', "demo/README": ""}
        write(tmp_path, files | {"agent.toml": "\n".join(lines)})
        return CliRunner().invoke(notify_test, ["-c", str(tmp_path / "agent.toml"), *arguments])

    return run


def test_every_kind_takes_a_test_message(command, receiver):
    forges = {kind: forge() for kind, forge in (FORGES | {"github-dispatch": GitHub}).items()}
    notifiers = [{"kind": "webhook", "url": receiver.url, "secret": receiver.secret}]
    with ExitStack() as stack:
        for kind, respond in (CHATS | forges).items():
            server = stack.enter_context(Receiver(secret=None, respond=respond))
            token = {"token": TOKEN} if kind in forges else {}
            notifiers.append({"kind": kind, "url": f"{server.origin}/team/demo", **token})
        result = command(notifiers)
    assert result.exit_code == 0, result.output
    assert len(result.output.splitlines()) == len(notifiers)
    assert "ok     demo, slack: HTTP 200 ok\n" in result.output
    assert receiver.types == ["notify.test"]
    for kind in FORGES:
        assert forges[kind].statuses["aar-agent/notify-test"]["state"] == "success"


def test_each_failure_shows_its_reply(command):
    with Receiver(secret=None, respond=lambda _: Answer(404, "no_service")) as slack:
        dead = {"url": f"http://127.0.0.1:{free_port()}/hidden", "name": "deploy"}
        result = command([{"kind": "slack", "url": slack.url}, dead], "demo")
    assert result.exit_code == 1
    assert sorted(result.output.splitlines()) == [
        "FAILED demo, deploy: cannot connect: connection refused",
        "FAILED demo, slack: HTTP 404 no_service",
    ]


@pytest.mark.parametrize(
    ("arguments", "advice"), [([], "add [[project.notify]]"), (["dmeo"], "'dmeo'; it has demo")]
)
def test_having_nothing_to_test_is_an_error(command, arguments, advice):
    error = command([], *arguments).exception
    assert isinstance(error, UsageError)
    assert advice in str(error)
