"""Configurations that would do harm or nothing, as `check` reports them."""

import pytest
from click.testing import CliRunner

from agent.cli import cli
from tests.support.machine import write

NAMED = '[[project]]\nname = "p"\n'
KEYS = 'command = ["x"]\ngroup = "g"\n'
PROJECT = f'{NAMED}source = "src"\n{KEYS}'
CONTRADICTIONS = {
    "`version` is set too": PROJECT + 'version = "1"\nversion_file = "V"',
    '"save" needs a folder': f'{NAMED}{KEYS}source = "https://127.0.0.1/r"\ntrigger = "save"',
    "hook_secret: is empty": PROJECT + 'hook_secret = " "',
    "'a..b' will not do": PROJECT + 'artifact = "a..b"',
    "applies only to the sandbox": PROJECT + "network = true",
    "name a narrower folder": PROJECT + 'sandbox = true\nsandbox_paths = ["/proc"]',
    "would pass for the official": (
        f'{NAMED}source = "src"\nrecipe = "onnxruntime"\n'
        '[[project.publish]]\nurl = "https://127.0.0.1/maven"'
    ),
}


def check(config):
    return CliRunner().invoke(cli, ["check", "-c", str(config)], catch_exceptions=False)


@pytest.mark.parametrize("message", CONTRADICTIONS)
def test_it_is_refused_with_its_reason(tmp_path, message):
    files = {"agent.toml": CONTRADICTIONS[message], "settings/default.json": '{"build_params": []}'}
    result = check(write(tmp_path, files) / "agent.toml")
    assert message in result.output
    assert result.exit_code == 2


@pytest.mark.parametrize(
    ("state", "message"), [("taken/file/state", "file is no folder"), ("taken", "runs/ of its own")]
)
def test_a_state_folder_that_cannot_be_used(project, state, message):
    write(project.root, {"taken/file": "", "taken/runs/precious": ""})
    project.configure(top=f'state_dir = "{state}"')
    assert message in check(project.config).output


def test_the_projects_keys_are_checked_even_if_every_settings_file_is_broken(project):
    project.settings(build_abis=[])
    project.configure('java = "absent"')
    assert "has no absent" in check(project.config).output
