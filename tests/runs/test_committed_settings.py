"""Settings that are committed in the source belong to their commit."""

import json
import re
import zipfile

import pytest

from tests.support.machine import until, write
from tests.support.project import Project
from tests.support.tracking import tracking

KEYS = 'settings = "source/settings"\nbranches = ["main", "*"]\ntags = ["v*"]'


def settings(level, **keys):
    keys |= {"build_params": [], "build_abis": ["x86_64"], "android_min_sdk_version": level}
    return json.dumps(keys)


def min_sdk(run):
    assert run.state == "succeeded", run.error
    with zipfile.ZipFile(run.artifact.path) as aar:
        return int(re.search(rb'minSdkVersion="(\d+)"', aar.read("AndroidManifest.xml"))[1])


@pytest.fixture
def project(tmp_path):
    """main has 24, and `feature`, which is checked out, has 28."""
    project = Project(tmp_path, files={"settings/default.json": settings(24)}, project=KEYS)
    project.git("checkout", "-qb", "feature")
    project.commit({"settings/default.json": settings(28)})
    return project


async def test_only_the_checked_out_branch_follows_the_folder(project):
    async with tracking(project) as daemon:
        assert [min_sdk(run) for run in await daemon.built()] == [24, 28]
        project.git("checkout", "-q", "main")
        assert await daemon.queued() == []
        write(project.source, {"settings/default.json": settings(26)})
        project.git("tag", "v1")
        assert {run.ref_name: min_sdk(run) for run in await daemon.built()} == {
            "main": 26,
            "v1": 24,
        }


async def test_each_commit_has_its_own_variants_and_its_own_mistakes(project):
    project.commit({"settings/lite.json": settings(28), "settings/bad.json": "{"})
    project.git("checkout", "-q", "main")
    async with tracking(project) as daemon:
        runs = {(run.ref_name, run.variant): run for run in await daemon.built()}
    assert set(runs) == {("main", "default"), *(("feature", v) for v in ("default", "lite", "bad"))}
    assert min_sdk(runs["feature", "lite"]) == 28
    assert f"{project.source}/settings/bad.json: line 1" in runs["feature", "bad"].error
    assert project.build("lite", "--ref=feature")[0]["variant"] == "lite"


async def test_a_file_that_the_settings_name_is_the_commits_too(project):
    files = {"settings/default.json": settings(28, include_ops_by_config="../ops"), "ops": "old"}
    old = project.commit(files)
    project.commit({"ops": "new"})
    async with tracking(project) as daemon:
        assert (await daemon.engine.settings["tiny"].of(old)).valid["default"].ops_config == "old"


async def test_a_run_that_took_up_another_branchs_settings_does_not_publish(project):
    async with tracking(project, paused=True) as daemon:
        main, feature = await daemon.scan()
        daemon.engine.dispatcher.cancel(main.id)
        project.git("checkout", "-q", "main")
        daemon.engine.catalog.load(daemon.engine.project("tiny"))
        daemon.engine.dispatcher.set_paused(False)
        await until(lambda: feature.state.final)
        assert feature.artifact is None
        assert [min_sdk(run) for run in await daemon.built()] == [28]


async def test_a_queued_run_does_not_wait_for_another_branchs_broken_settings(project):
    project.commit({"settings/default.json": "{"})
    project.git("checkout", "-q", "main")
    async with tracking(project, paused=True) as daemon:
        await daemon.scan()
        project.git("checkout", "-q", "feature")
        daemon.engine.dispatcher.cancel(2)
        (main,) = await daemon.scan()
        daemon.engine.dispatcher.set_paused(False)
        await daemon.wait(main)
    assert min_sdk(main) == 24


async def test_two_projects_whose_branches_collide_do_not_take_turns_for_ever(project):
    files = {f"{folder}/default.json": settings(24) for folder in ("settings", "second")}
    project.commit({name: settings(24, artifact_id="same") for name in files})
    project.git("checkout", "-q", "main")
    project.commit(files)
    keys = 'branches = ["f*"]\ncommand = ["./build.sh"]\ngroup = "org.example"\nsource = "source"'
    second = f'[[project]]\nname = "second"\nsettings = "source/second"\n{keys}'
    project.configure(f'settings = "source/settings"\nbranches = ["f*"]\n{second}')
    async with tracking(project) as daemon:
        runs = [run for name in ("tiny", "second") * 3 for run in await daemon.built(name)]
    assert [run.project for run in runs] == ["tiny", "second", "tiny"]
    assert "The project second publishes org.example:same:" in runs[-1].warnings[0]
