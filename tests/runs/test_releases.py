"""A release is deliberate."""

import pytest

from agent.plan.policy import version_of
from tests.setup.test_check import problems
from tests.support.machine import until
from tests.support.project import Project, git
from tests.support.tracking import tracking

TAGS = 'tags = ["v*"]'


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, project=TAGS)


@pytest.fixture
def long_ago(monkeypatch):
    """Two commits from before any daemon ran."""

    def commits(project):
        monkeypatch.setenv("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z")
        made = project.commit(), project.commit()
        monkeypatch.delenv("GIT_COMMITTER_DATE")
        return made

    return commits


async def test_tags_from_while_no_glob_matched_them_stay_unreleased(project):
    async with tracking(project, paused=True) as daemon:
        await daemon.scan()
        project.git("tag", "v1")
        project.git("tag", "x1")
        await daemon.configure('tags = ["v*", "x*"]')
        assert await daemon.queued() == ["v1"]
        await daemon.configure("")
        await daemon.scan()
        project.git("tag", "v2")
    project.configure(TAGS)
    async with tracking(project, paused=True) as daemon:
        assert await daemon.queued() == []
        project.git("tag", "v3")
        assert await daemon.queued() == ["v3"]


async def test_so_do_those_from_while_a_variant_or_the_project_was_gone(project):
    project.settings("lite")
    async with tracking(project, paused=True) as daemon:
        await daemon.scan()
        (project.root / "settings/lite.json").unlink()
        project.git("tag", "v1")
        assert [run.variant for run in await daemon.scan()] == ["default"]
        project.settings("lite")
        assert await daemon.queued() == ["main"]
        daemon.engine.old_tags.keep_only([])
        project.git("tag", "v2")
        assert await daemon.queued() == []


async def test_so_do_old_tags_that_a_push_brings(project, long_ago, monkeypatch):
    first, second = long_ago(project)
    project.configure(TAGS, source="ssh://host/source")
    monkeypatch.setenv("GIT_SSH_COMMAND", f"git upload-pack {project.source} #")
    monkeypatch.setenv("GIT_SSH_VARIANT", "simple")
    async with tracking(project, paused=True) as daemon:
        await daemon.scan()
        project.git("tag", "v1", first)
        project.git("tag", "v2", second)
        assert await daemon.queued() == []
        project.git("tag", "v3", first)
        assert await daemon.queued() == []
        project.git("tag", "v6", second)  # at the tip
        assert await daemon.queued() == ["v6"]
        project.git("tag", "-m", "Made today", "v4", first)
        monkeypatch.setenv("GIT_COMMITTER_DATE", "2020-01-02T00:00:00Z")
        project.git("tag", "-m", "Made long ago", "v5", first)
        assert await daemon.queued() == ["v4"]


async def test_so_does_an_old_tag_that_a_fetch_brings(project, long_ago):
    project.git("tag", "v1", long_ago(project)[0])
    git(project.root, "clone", "-q", "--no-tags", "source", "clone")
    project.configure(TAGS, source="clone")
    async with tracking(project, paused=True) as daemon:
        await daemon.scan()
        git(project.root / "clone", "fetch", "-q", "--tags")
        assert await daemon.queued() == []


async def test_a_tag_that_moves_during_its_build_releases_only_where_it_ends_up(project):
    first, second = project.commit(), project.commit()
    project.configure(f'{TAGS}\nbranches = ["none"]')
    project.hook("gate go")
    async with tracking(project) as daemon:
        await daemon.scan()
        project.git("tag", "v1", first)
        (run,) = await daemon.scan()
        await until(lambda: project.builds)
        project.git("tag", "-f", "v1", second)
        project.release("go")
        await daemon.wait(run)
        assert (run.state, run.artifact) == ("cancelled", None)
        assert f"The tag v1 was moved to {second[:10]}" in run.error
        project.git("tag", "-f", "v1", first)  # back, before the daemon has looked
        (again,) = await daemon.built()
        assert (again.state, again.commit) == ("succeeded", first)


@pytest.mark.parametrize(
    ("tag", "prefix", "version"),
    [("bar-1.2", "bar-", "1.2"), ("v1.2", "bar-", "1.2"), ("a/v1", "a/v", "1"), ("v1", "", "v1")],
)
def test_a_tag_loses_its_prefix(tag, prefix, version):
    assert version_of(f"refs/tags/{tag}", False, "", prefix) == version


async def test_check_warns_of_tags_that_give_odd_versions(project):
    project.git("tag", "bar-0.1.11")
    for glob in ("bar-*", "*"):
        project.configure(f'tags = ["{glob}"]')
        (warning,) = await problems(project)
        assert 'would give the version bar-0.1.11. Set tag_prefix = "bar-"' in warning
    project.configure('tags = ["bar-*", "v[0-9]*"]\ntag_prefix = "bar-"')
    assert await problems(project) == []
    assert (await project.run(ref="bar-0.1.11")).artifact.coordinates.endswith(":0.1.11")
