"""A recipe or a part is one class, and the configuration takes its keys from there."""

from unittest.mock import Mock

import pytest
from pydantic import TypeAdapter

from agent.errors import ConfigError
from agent.files import digest
from agent.model import PinnedSource, Toolchain
from agent.native.fingerprint import fingerprint, setup_of
from agent.plan.catalog import Catalog, Order
from agent.plan.configuration import load_config
from agent.recipes import RECIPES
from agent.recipes.base import Tools
from agent.recipes.request import AbiRequest
from agent.runs.queued_refs import QueuedRefs
from agent.source.project import Revision

# Another value for each option, which a new option has to be given too.
OTHER_VALUES = {
    "command": ("other",),
    "cmake_dir": "other",
    "cmake_targets": ("other",),
    "android_mk": "other/Android.mk",
    "application_mk": "other/Application.mk",
    "cargo_dir": "other",
    "gradle_variant": "other",
    "qnn": "/other",
    "packager": "gradle",
    "upstream_build": True,
}
OPTIONS = [(name, key) for name, recipe in RECIPES.items() for key in recipe.model_fields]


def request_with(recipe):
    names = {"project": "p", "variant": "v", "abi": "x86"}
    return AbiRequest(run_id=1, **names, recipe=recipe, pinned=PinnedSource("0" * 40), inputs="")


@pytest.mark.parametrize(("name", "key"), OPTIONS)
def test_each_option_reaches_a_worker_and_the_fingerprint(name, key):
    usual, changed = (request_with(RECIPES[name](**o)) for o in ({}, {key: OTHER_VALUES[key]}))
    wire = TypeAdapter(AbiRequest)
    assert wire.validate_json(wire.dump_json(changed)) == changed

    tools = Tools(Toolchain("any", "any"))
    first, second = (fingerprint(each, setup_of(each, tools)) for each in (usual, changed))
    assert first != second


def test_a_key_of_another_recipe_is_refused(project):
    project.configure('cmake_dir = "native"')
    with pytest.raises(ConfigError, match="cmake_dir: only the cmake recipe uses this"):
        load_config(project.config)


@pytest.mark.parametrize(
    ("keys", "rebuilds"),
    [
        ('ssh_key = "key"', False),
        ("poll = 5", False),
        ('assets = "a"', True),
        ("loader = true", True),
    ],
)
def test_only_keys_that_bear_on_the_aar_ask_for_another(project, keys, rebuilds):
    def key():
        return Catalog().load(load_config(project.config).projects[0]).valid["default"].key

    before = key()
    project.configure(keys)
    assert (key() != before) is rebuilds


def test_the_key_that_the_first_release_stored_with_an_ssh_key_still_counts(project):
    project.configure('ssh_key = "key"')
    variant = Catalog().load(load_config(project.config).projects[0]).valid["default"]
    keys = {"name": "tiny", "command": ["./build.sh"], "group": "org.example"}
    keys |= {"settings": project.root / "settings", "ssh_key": project.root / "key"}
    stored = digest(keys, {"build_params": [], "build_abis": ["x86_64"]}, None)[:16]
    revision, queued = Revision("refs/heads/main", "abc", main=True), QueuedRefs(Mock())
    queued.store(("tiny", "default", revision.ref), f"abc {stored} True")
    assert not queued.is_new(Order.of(variant), revision)

    project.configure('ssh_key = "another"')
    variant = Catalog().load(load_config(project.config).projects[0]).valid["default"]
    assert not queued.is_new(Order.of(variant), revision)


def test_a_project_builds_although_anothers_settings_folder_is_missing(project):
    other = 'name = "other"\nsource = "source"\ncommand = ["x"]\ngroup = "g"\nsettings = "gone"'
    project.configure(f"[[project]]\n{other}")
    (run,) = project.build("tiny")
    assert run["state"] == "succeeded"
    assert "gone" in project.cli("build", "other").stderr
