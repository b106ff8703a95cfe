"""The example workflow's own build step, in jobs that share nothing but a tar of the cache."""

import os
import shlex
import shutil
from io import BytesIO
from zipfile import ZipFile

import pytest
import yaml

from tests.conftest import ROOT
from tests.support.machine import AGENT, need, sh, write
from tests.support.ndk import hosted_ndk
from tests.support.project import commit, git, repository

WORKFLOW = ROOT / "config/github-actions/aar.yml"
STEPS = {
    step.get("name"): step for step in yaml.safe_load(WORKFLOW.read_text())["jobs"]["aar"]["steps"]
}
LIBRARY = {
    "agent.toml": """[[project]]
        name = "tiny"
        source = "."
        recipe = "cmake"
        group = "org.example"
        version = "1.0.0"
        assets = "assets"
        """,
    "settings/default.json": '{"build_params": [], "build_abis": ["x86_64"]}',
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.19)
        project(tiny C)
        add_library(tiny SHARED one.c two.c)
        """,
    "assets/model.bin": "weights",
    "one.c": "int one(void) { return 1; }\n",
    "two.c": "int two(void) { return 2; }\n",
}


class Runner:
    """Starts each job with an empty home, which is at the same path unless the job names one."""

    def __init__(self, root, files):
        self.forge = repository(root / "forge", files)
        self.root, self.cache = root, root / "cache.tar"
        self.home = None

    def job(self, ref, home="home"):
        """What the build step printed."""
        if self.home:
            shutil.rmtree(self.home)
        program = f'#!/bin/sh\nexec {shlex.join(AGENT)} "$@"\n'
        self.home = write(self.root / home, {"aar-agent/venv/bin/aar-agent": program})
        self._check_out(ref, work := self.home / "work")
        if self.cache.exists():
            sh("tar", "-xf", self.cache, "-C", self.home)
        env = os.environ | {"HOME": str(self.home), "GITHUB_REF": ref}
        env["ANDROID_NDK_HOME"] = str(hosted_ndk())
        printed = sh("bash", "-ec", STEPS["Build"]["run"], cwd=work, env=env)
        cached = STEPS["Cache the state folder"]["with"]["path"].removeprefix("~/")
        sh("tar", "--posix", "-cf", self.cache, "-C", self.home, cached)
        return printed

    def _check_out(self, ref, work):
        """As actions/checkout does: one commit and one ref, detached unless that is a branch."""
        local = ref.replace("heads/", "remotes/origin/").replace("pull/", "remotes/pull/")
        wanted = git(self.forge, "rev-parse", f"{ref}^{{commit}}")
        sh("git", "init", "-q", work)
        git(work, "remote", "add", "origin", self.forge.as_uri())
        git(work, "fetch", "--no-tags", "--depth=1", "origin", f"+{wanted}:{local}")
        branch = ref.removeprefix("refs/heads/")
        git(work, "checkout", "--force", *(["-B", branch] if branch != ref else []), local)

    @property
    def aars(self):
        return {path.name: path.read_bytes() for path in self.home.glob("work/dist/*.aar")}

    @property
    def compiled(self):
        """How many files ccache has had to compile so far."""
        stats = sh(need("ccache"), "-d", self.home / "aar-agent/state/ccache", "--print-stats")
        return int(dict(map(str.split, stats.splitlines()))["cache_miss"])


@pytest.mark.heavy
def test_actionlint_accepts_it():
    assert sh(need("actionlint"), WORKFLOW) == ""


@pytest.mark.heavy
def test_later_jobs_build_from_the_restored_state(tmp_path):
    runner = Runner(tmp_path, LIBRARY)
    forge = runner.forge
    commit(forge, {}, "So that a checkout lacks some history")
    assert "cached" not in runner.job("refs/heads/main")
    first = runner.aars
    assert list(first) == ["tiny-1.0.0-SNAPSHOT.aar"]

    assert "x86_64        cached" in runner.job("refs/heads/main")
    assert runner.aars == first

    git(forge, "checkout", "-qb", "topic")
    commit(forge, {"two.c": "int two(void) { return 22; }\n"})
    git(forge, "checkout", "-q", "--detach", "main")
    git(forge, "merge", "--no-ff", "-m", "Merge", "topic")
    git(forge, "update-ref", "refs/pull/7/merge", merge := git(forge, "rev-parse", "HEAD"))
    before = runner.compiled
    assert "cached" not in runner.job("refs/pull/7/merge")
    assert list(runner.aars) == [f"tiny-branch-{merge}-SNAPSHOT.aar"]
    assert runner.compiled == before + 1  # two.c

    assert "x86_64        cached" in runner.job("refs/heads/topic", home="elsewhere")
    assert list(runner.aars) == ["tiny-branch-topic-SNAPSHOT.aar"]

    git(forge, "tag", "-am", "A release", "v1.0.0", "topic")
    assert "cached" not in runner.job("refs/tags/v1.0.0", home="elsewhere")
    assert list(runner.aars) == ["tiny-1.0.0.aar"]
    assert not (runner.home / "aar-agent/state/maven").exists()


@pytest.mark.heavy
def test_a_state_folder_at_another_path_takes_new_lfs_content(tmp_path):
    need("git-lfs")
    runner = Runner(tmp_path, LIBRARY)
    git(runner.forge, "lfs", "install", "--local")
    git(runner.forge, "lfs", "track", "*.bin")
    for home in ("one", "another"):
        commit(runner.forge, {"assets/model.bin": home})
        runner.job("refs/heads/main", home=home)
        (model,) = runner.home.glob("aar-agent/state/work/**/model.bin")
        assert model.read_text() == home
        with ZipFile(BytesIO(*runner.aars.values())) as aar:
            assert aar.read("assets/model.bin") == home.encode()
    assert not (tmp_path / "one").exists()
