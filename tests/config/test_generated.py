import json
import re
import tomllib
from importlib.resources import files

import pytest
from jsonschema import Draft202012Validator

from agent.config.settings import load_settings
from agent.plan.configuration import load_config
from tests.generated import FILES, ROOT
from tests.support.machine import write

PROJECT = '[[project]]\nname = "p"\nsource = "src"\ncommand = ["x"]\ngroup = "g"\n'


def validator(name):
    schema = json.loads(files("agent.config").joinpath(f"schemas/{name}.schema.json").read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


AGENT, SETTINGS = validator("agent"), validator("settings")


@pytest.mark.parametrize("name", FILES)
def test_it_is_not_stale(name):
    assert (ROOT / name).read_text() == FILES[name](ROOT / name), "run `make docs`"


def test_the_examples_fit_the_schemas():
    examples = sorted(ROOT.glob("config/*/agent.toml"))
    assert examples
    for path in examples:
        AGENT.validate(tomllib.loads(path.read_text()))
        for settings in path.parent.glob("*/*.json"):
            SETTINGS.validate(json.loads(settings.read_text()))


def test_the_schema_takes_the_short_forms_that_the_loader_takes(tmp_path, monkeypatch):
    monkeypatch.setenv("JOBS", "3")
    text = '[limits]\njobs = "${JOBS}"\ntimeout = "1h 30m"\nsilence = 60\nlog_size = "2MiB"\n'
    text += PROJECT + 'java = "java"\nallow = ["A", {rule = "B"}]\ndependencies = ["a:b:1@aar"]\n'
    AGENT.validate(tomllib.loads(text))
    assert load_config(write(tmp_path, {"agent.toml": text}) / "agent.toml").limits.jobs == 3


@pytest.mark.parametrize(
    "text",
    [
        "",
        PROJECT + "brnches = []",
        PROJECT + 'trigger = "push"',
        PROJECT + "poll = 0",
        PROJECT + "loader = 3",
        PROJECT + "[[project.publish]]",
        PROJECT + "[limits]\nbuilds = 0",
    ],
)
def test_the_schema_refuses_mistakes(text):
    assert not AGENT.is_valid(tomllib.loads(text))


def test_the_settings_schema_refuses_mistakes_and_allows_unknown_keys():
    assert SETTINGS.is_valid({"build_params": [], "$schema": "x", "note": 1})
    assert not SETTINGS.is_valid({})
    assert not SETTINGS.is_valid({"build_params": [], "build_abis": ["arm64"]})
    assert not SETTINGS.is_valid({"build_params": [], "android_min_sdk_version": 0})


def test_the_manuals_examples_load(tmp_path):
    page = (ROOT / "docs/configuration.md").read_text()
    (toml,) = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    (settings,) = re.findall(r'```json\n({"build_params.*?)```', page, re.DOTALL)
    write(tmp_path, {"agent.toml": toml, "lite.json": settings})
    assert load_config(tmp_path / "agent.toml").projects[0].name == "codec"
    assert load_settings(tmp_path / "lite.json")[1] == []
