"""Branches that cannot share a build folder each find their own again."""

import os
import shutil

from agent.native import shelf
from agent.plan.configuration import load_config
from agent.runs.engine import Engine
from agent.runs.housekeeping import Housekeeper
from tests.native.projects import libraries_of, log_of, project_of
from tests.support.project import Project

LISTS = """cmake_minimum_required(VERSION 3.22)
set(CMAKE_C_COMPILER_FORCED ON)
project(tiny C)
add_library(tiny SHARED tiny.c steady.c)
"""
# It leaves a mark in its build folder, and says which mark it found.
HOOK = """echo "found: $(cat "$AAR_BUILD_DIR/mark" 2>/dev/null)."
cp VERSION_NUMBER "$AAR_BUILD_DIR/mark"
"""


def commit_on(project, branch, files=None):
    project.git("checkout", "-qB" if files else "-q", branch)
    project.commit(files)


async def test_they_take_turns_and_build_what_a_clean_build_does(tmp_path):
    files = {"CMakeLists.txt": LISTS, "steady.c": "int on_main;"}
    project = project_of("cmake", tmp_path, files)
    await project.run()
    commit_on(project, "old", {"VERSION_NUMBER": "0.9.0\n", "steady.c": "int on_old;"})
    first = log_of(project, await project.run(ref="old"))
    assert "putting main's build folder aside, because the version file changed" in first
    for branch in ("main", "old"):
        commit_on(project, branch)
        run = await project.run(ref=branch)
        assert log_of(project, run).count("Building C object") == 1
        assert f"on_{branch}".encode() in libraries_of(run)["libtiny.so"]
    assert libraries_of(run) == libraries_of(await project.run(ref="old", clean=True))


async def found_by(project, ref, **options):
    """The version that was last built in the folder that a new commit gets."""
    if not ref.startswith("v"):
        commit_on(project, ref)
    run = await project.run(ref=ref, **options)
    assert run.state == "succeeded", run.error
    return log_of(project, run).partition("found: ")[2].partition(".\n")[0]


def with_branches(root, **config):
    project = Project(root, **config)
    project.hook(HOOK)
    for branch, version in (("two", "2.0.0"), ("three", "3.0.0")):
        commit_on(project, branch, {"VERSION_NUMBER": f"{version}\n"})
    return project


async def test_only_the_latest_stay_and_a_clean_build_gets_none(tmp_path):
    project = with_branches(tmp_path, limits="build_folders = 2")
    order = ("main", "two", "three", "two", "main")
    assert [await found_by(project, each) for each in order] == ["", "", "", "2.0.0", ""]
    assert await found_by(project, "two", clean=True) == ""
    assert await found_by(project, "main") == ""  # which the clean build has removed too
    assert await found_by(project, "two") == "2.0.0"

    project.git("tag", "v3.0.0", "three")
    assert await found_by(project, "v3.0.0") == ""
    assert await found_by(project, "two") == "2.0.0"
    assert not list(project.state.glob(f"work/*/*/*/{shelf.FOLDER}/*"))  # a tag's is not kept


async def test_one_that_is_damaged_old_or_too_large_is_not_used(tmp_path, monkeypatch):
    project = with_branches(tmp_path)
    for branch in ("main", "two"):
        await found_by(project, branch)
    (mark,) = project.state.glob(f"work/*/*/*/{shelf.FOLDER}/*/build/mark")
    mark.write_text("damaged")
    assert await found_by(project, "main") == ""

    (kept,) = project.state.glob(f"work/*/*/*/{shelf.FOLDER}/*")
    os.utime(kept, (0, 0))
    async with Engine.open(load_config(project.config), "test") as engine:
        await Housekeeper(engine).sweep()
    assert not kept.exists()
    assert await found_by(project, "main") == "1.0.0"

    # Only a checkout is larger than 100 kB.
    project.commit({"asset": "." * 200_000})
    await found_by(project, "main")
    monkeypatch.setattr(shelf, "_ROOM", shutil.disk_usage(tmp_path).free / 100_000)
    assert [await found_by(project, each) for each in ("two", "main")] == ["", ""]
