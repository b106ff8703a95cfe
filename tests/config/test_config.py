import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from agent import redact
from agent.config.fields import Duration, Size
from agent.config.load import load_contact
from agent.config.settings import load_settings
from agent.errors import ConfigError
from agent.plan.catalog import Catalog
from agent.plan.configuration import load_config
from tests.conftest import ROOT
from tests.support.machine import write

PROJECT = '[[project]]\nname = "p"\nsource = "src"\ncommand = ["x"]\ngroup = "g"\n'


def load(folder, text, **settings):
    write(folder, {f"settings/{name}.json": json.dumps(keys) for name, keys in settings.items()})
    return load_config(write(folder, {"agent.toml": text}) / "agent.toml")


def problems(folder, text, **settings):
    with pytest.raises(ConfigError) as caught:
        load(folder, text, **settings)
    return [line.replace(f"{folder}/", "") for line in caught.value.problems]


def test_paths_are_relative_to_the_file(tmp_path):
    config = load(tmp_path, PROJECT)
    assert config.state_dir == tmp_path / "state"
    assert config.projects[0].folder == tmp_path / "src"
    assert (config.limits.builds, config.limits.timeout, config.retry.attempts) == (4, 21600, 3)


def test_every_mistake_is_reported_at_once(tmp_path):
    text = '[limits]\ntimeout = "soon"\n[[project]]\nname = "../x"\nsource = "s"\nbrnches = []\n'
    text += 'java = ["../java"]\n[[project.publish]]\nurl = "repo"\npasword = "x"\n'
    bad = {"build_abis": ["arm64"], "android_min_sdk_version": 35}
    found = problems(tmp_path, text, a=bad, b={"build_params": [], "build_abis": []})
    assert [line.split(": ")[:2] for line in found] == [
        ["agent.toml", "limits.timeout"],
        *(["agent.toml", f"project[0].{key}"] for key in ("name", "group", "publish[0].pasword")),
        *(["agent.toml", f"project[0].{key}"] for key in ("command", "java[0]")),
        ["agent.toml", "project[0].brnches"],
        ["settings/a.json", "build_params"],
        ["settings/a.json", "build_abis"],
        ["settings/a.json", "android_min_sdk_version"],
        ["settings/b.json", "build_abis"],
    ]
    assert found[3].endswith("did you mean 'password'?")
    assert found[6].endswith("unknown key; did you mean 'branches'?")
    assert "unknown ABI 'arm64'; choose from armeabi-v7a, arm64-v8a" in found[8]


def test_strings_read_the_environment_and_files(tmp_path, monkeypatch):
    monkeypatch.setenv("WORD", "one")
    write(tmp_path, {"word": "two\n"})
    config = load(tmp_path, PROJECT.replace('"x"', '"${WORD} ${file:word} $${WORD} $HOME"'))
    assert config.projects[0].command == ("one two ${WORD} $HOME",)
    assert problems(tmp_path, PROJECT + 'hook_secret = "${UNSET_NAME}"') == [
        "agent.toml: project[0].hook_secret: the variable UNSET_NAME is not set; "
        "export it, or write $$ for a dollar"
    ]


@pytest.mark.parametrize(
    ("reference", "advice"),
    [
        ("${file:$UNSET_NAME/token}", "the variable UNSET_NAME is not set"),
        ("${file:${HOME}/token}", "do not nest"),
        ("${file:~nobody-here/token}", "No such file"),
        ("${NAME:-hunter22}", "with no default"),
    ],
)
def test_a_reference_that_cannot_work_says_why(tmp_path, reference, advice):
    (problem,) = problems(tmp_path, PROJECT + f'hook_secret = "{reference}"')
    assert advice in problem
    assert "hunter22" not in problem


def test_reaching_the_daemon_needs_only_the_state_folder_and_the_token(tmp_path, monkeypatch):
    monkeypatch.setenv("PLACE", str(tmp_path))
    text = 'state_dir = "s"\n[server]\ntoken = "${file:$PLACE/t}"\n[[project]]\nx = "${UNSET_NAME}"'
    write(tmp_path, {"agent.toml": text, "t": "open sesame\r\n"})
    assert load_contact(tmp_path / "agent.toml") == (tmp_path / "s", "open sesame")


def test_secrets_are_known_however_written(tmp_path):
    text = PROJECT.replace("src", "https://me:p%40ssword@example.org/r.git")
    load(tmp_path, text + 'hook_secret = "literal-secret"')
    assert redact.mask("p@ssword p%40ssword literal-secret") == "*** *** ***"
    assert "hunter22" not in str(problems(tmp_path, PROJECT + 'hook_secret = ["hunter22"]'))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_files_read_the_same_however_saved(tmp_path, encoding):
    clean = {"build_params": ["-j", "6"], "build_abis": ["x86"], "android_min_sdk_version": 24}
    typed = {"build_params": ["-j", 6], "build_abis": ["x86"] * 2, "android_min_sdk_version": "24"}
    saved = json.dumps(typed, indent=1).replace("\n", "\r\n").encode(encoding)
    write(tmp_path, {"clean.json": json.dumps(clean), "saved.json": saved})
    assert load_settings(tmp_path / "saved.json") == load_settings(tmp_path / "clean.json")
    assert load(tmp_path, PROJECT.replace("\n", "\r\n").encode(encoding)) == load(tmp_path, PROJECT)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ('state_dir =\u00a0"x"', "retype the NO-BREAK SPACE"),
        ("\nstate_dir = \u201cx\u201d", "retype the LEFT DOUBLE QUOTATION MARK"),
        (f"```toml\n{PROJECT}```", "remove the ``` lines"),
        (f'state_dir = ""\n{PROJECT}', "state_dir: is empty"),
    ],
)
def test_what_is_hard_to_see_is_named(tmp_path, text, advice):
    (problem,) = problems(tmp_path, text)
    assert advice in problem


def test_settings_are_not_misread_in_silence(tmp_path):
    text = (
        '{"build_params": [], "build_params": ["--opset", 1.10], "android_min_sdk_version": 26.0}'
    )
    settings, warnings = load_settings(write(tmp_path, {"a.json": text}) / "a.json")
    assert (settings.build_params, settings.android_min_sdk_version) == (("--opset", "1.10"), 26)
    assert ["build_params: given twice" in warning for warning in warnings] == [True]
    with pytest.raises(ConfigError, match="the file is empty"):
        load_settings(write(tmp_path, {"a.json": "\n"}) / "a.json")


def test_variants_are_the_json_files_and_a_broken_one_spoils_no_other(tmp_path):
    litter = [".default.json.swp", ".#default.json", "default.json~", "#default.json#"]
    write(tmp_path / "settings", dict.fromkeys([*litter, "bad.json"], "{"))
    config = load(tmp_path, PROJECT, default={"build_params": [], "bild_abis": []})
    found = Catalog().load(config.projects[0])
    assert (list(found.valid), list(found.broken)) == (["default"], ["bad"])
    assert "line 1, column 2" in found.broken["bad"]
    assert "did you mean 'build_abis'?" in found.valid["default"].warnings[0]


def test_the_newcomer_loses_when_coordinates_collide(tmp_path):
    catalog, plain = Catalog(), {"build_params": []}
    project = load(tmp_path, PROJECT, default=plain, lite=plain).projects[0]
    assert [v.artifact for v in catalog.load(project).valid.values()] == ["p", "p-lite"]
    load(tmp_path, PROJECT, a=plain | {"artifact_id": "p-lite"})
    found = catalog.load(project)
    assert set(found.valid) == {"default", "lite"}
    assert "g:p-lite" in found.broken["a"]
    assert "lite.json" in found.broken["a"]


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("config/*/agent.toml")), ids=lambda p: p.parent.name
)
def test_the_examples_load(path, monkeypatch):
    for name in re.findall(r"\$\{(\w+)\}", path.read_text()):
        monkeypatch.setenv(name, f"value-of-{name}")
    for project in load_config(path).projects:
        found = Catalog().load(project)
        assert found.valid
        assert not found.broken


DURATION, SIZE = TypeAdapter(Duration), TypeAdapter(Size)


@given(st.integers(0, 99), st.integers(0, 99), st.integers(0, 99))
def test_durations_and_sizes_add_up(a, b, c):
    assert DURATION.validate_python(f"{a}h {b}m{c}s") == a * 3600 + b * 60 + c
    assert SIZE.validate_python(f"{a}MiB") == a * 2**20


@given(st.text("0123456789 .mhsd-e", max_size=12))
def test_a_duration_is_a_number_or_an_error(text):
    try:
        assert DURATION.validate_python(text) >= 0
    except ValidationError as error:
        assert "90m" in str(error)


@given(st.text("${}A:", max_size=10))
def test_doubling_the_dollars_keeps_any_text(tmp_path, text):
    config = load(tmp_path, PROJECT.replace('"x"', json.dumps(text.replace("$", "$$"))))
    assert config.projects[0].command == (text,)
