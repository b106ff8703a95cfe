"""What a build leaves behind must not make the daemon do what the build itself may not."""

import os
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.model import Isolation
from agent.process.sandbox import Sandbox
from agent.process.sweep import sweep
from tests.sandbox.projects import log_of, sandboxed, script
from tests.support.machine import write


@pytest.fixture
def secret(tmp_path):
    return write(tmp_path, {"private/key.h": "hunter2"}) / "private/key.h"


@pytest.mark.parametrize(
    "leave",
    [
        'ln -s {secret} "$AAR_OUT/libsecret.so"',
        'ln -s {secret.parent} "$AAR_OUT/headers"',
        'ln -s /proc/self/environ "$AAR_OUT/libsecret.so"',
        'ln -s /etc/hosts "$AAR_OUT/libsecret.so"',
        'mkfifo "$AAR_OUT/libsecret.so"',
        'cd "$AAR_BUILD_DIR"; ln -s {secret} x; ln -s ../build/x "$AAR_OUT/libsecret.so"',
        'cd "$AAR_BUILD_DIR"; mkdir h; ln -s {secret} h; ln -s ../build/h "$AAR_OUT/headers"',
    ],
)
async def test_a_link_out_of_the_output_publishes_nothing(tmp_path, secret, leave):
    project = sandboxed(tmp_path, after=leave.format(secret=secret))
    run = await project.run()
    assert "a link that leads out of the sandbox" in run.error
    assert not list(project.state.glob("maven/**/*.aar"))


async def test_links_inside_the_workspace_work(tmp_path):
    after = 'mv "$AAR_OUT/libtiny.so" "$AAR_BUILD_DIR"; cd "$AAR_OUT"; ln -s ../build/libtiny.so .'
    project = sandboxed(tmp_path, after=after)
    run = await project.run()
    assert run.state == "succeeded", run.error
    with zipfile.ZipFile(next(project.state.glob("maven/**/*.aar"))) as aar:
        assert aar.read("jni/x86_64/libtiny.so").startswith(b"\x7fELF")


async def test_generate_gets_no_outside_file_published(tmp_path, secret):
    generate = f'#!/bin/sh\nln -s {secret} "$AAR_OUT/Key.java"\n'
    keys = 'sandbox = true\ngenerate = ["./generate"]'
    run = await sandboxed(tmp_path, keys=keys, files={"generate": generate}).run()
    assert "`generate` left Key.java in its output" in run.error


async def test_a_builds_git_settings_run_nothing_outside(tmp_path):
    plant = f"""git rev-parse HEAD
git config filter.planted.smudge 'touch {tmp_path}/ran; cat'
mkdir -p .git/info; echo '* filter=planted' > .git/info/attributes"""
    project = sandboxed(tmp_path, plant)
    for _ in range(2):
        commit = project.commit()
        run = await project.run()
        assert run.state == "succeeded", run.error
        assert commit in log_of(project, run.id)
    project.configure()
    project.commit({"build.sh": script()})
    assert (await project.run()).state == "succeeded"
    assert not (tmp_path / "ran").exists()


async def test_a_committed_link_to_the_outside_is_there_only_for_the_build(tmp_path, secret):
    project = sandboxed(tmp_path, "test -L key.h; test ! -e key.h; test -x shell")
    (project.source / "key.h").symlink_to(secret)
    (project.source / "shell").symlink_to("/bin/sh")
    project.commit()
    run = await project.run()
    assert run.state == "succeeded", run.error
    assert not os.path.lexists(project.state / "work/tiny/default/x86_64/source/key.h")


def test_what_the_daemon_may_read_for_a_build(tmp_path):
    own = ("own/a", "place/home/a", "place/home/folder/a", "ccache/a", "outside")
    write(tmp_path, dict.fromkeys(own, ""))
    places = {"writable": (tmp_path / "own",), "caches": (tmp_path / "ccache",)}
    sandbox = Sandbox(Isolation(), tmp_path / "place", **places)
    asked = (*own, "place/home/folder")
    assert [name for name in asked if sandbox.shows(tmp_path / name)] == list(own[:3])


_WORDS = st.sampled_from(["..", "a", "b", "in", "in/a", "own", "private", "key.h"])
_STARTS = st.sampled_from(["", "", "{top}/", "{top}/own/", "/proc/self/cwd/"])
_TARGETS = st.builds(
    lambda s, w: s + "/".join(w), _STARTS, st.lists(_WORDS, min_size=1, max_size=4)
)


@given(links=st.dictionaries(st.sampled_from(["a", "b", "in/a", "in/b"]), _TARGETS))
def test_after_a_sweep_no_link_leads_outside(tmp_path_factory, links):
    top = write(tmp_path_factory.mktemp("sweep"), {"private/key.h": "", "own/in/key.h": ""})
    for name, target in links.items():
        (top / "own" / name).symlink_to(target.format(top=top))
    sweep(Sandbox(Isolation(), top / "place", writable=(top / "own",)))
    for link in (top / "own" / name for name in links):
        if link.exists():
            assert Path(os.path.realpath(link)).is_relative_to(top / "own")
