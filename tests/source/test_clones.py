"""What a clone that a CI job has made is taken to be."""

import pytest

from agent.source import origin
from tests.source.test_source import source_of
from tests.support.project import commit, git, repository


@pytest.fixture
def clone(tmp_path):
    repo = repository(tmp_path / "repo", {"a": "1"})
    git(repo, "checkout", "-qb", "feature")
    commit(repo, {"a": "2"})

    def make(*options):
        git(tmp_path, "clone", "-q", *options, repo.as_uri(), "job")
        return tmp_path / "job"

    return make


async def revision(job, **keys):
    return (await source_of(job, job.parent, **keys).resolve(None, prefer_head=True)).revision


@pytest.mark.parametrize(
    ("branch", "keys", "is_main"),
    [
        ("feature", {}, False),
        ("feature", {"trigger": "save"}, False),
        ("feature", {"branches": ["main"]}, False),
        ("feature", {"branches": ["feature"]}, True),
        ("main", {}, True),
    ],
)
async def test_a_branch_is_not_main_for_being_alone(clone, branch, keys, is_main):
    found = await revision(clone("--depth=1", "-b", branch), **keys)
    assert (found.ref, found.main) == (f"refs/heads/{branch}", is_main)


@pytest.mark.parametrize("options", [[], ["--single-branch"]])
async def test_nor_in_a_full_clone_unless_it_is_the_remotes_default(clone, tmp_path, options):
    git(tmp_path / "repo", "checkout", "-q", "main")
    git(tmp_path / "repo", "branch", "-m", "trunk")
    job = clone(*options, "-b", "feature")
    found = await revision(job)
    assert (found.ref, found.main) == ("refs/heads/feature", False)
    git(tmp_path, "clone", "-q", *options, "repo", "second/job")
    assert (await revision(tmp_path / "second/job")).main


async def test_a_rebase_in_a_repository_without_main_starts_nothing(clone, tmp_path):
    git(repo := tmp_path / "repo", "branch", "-D", "main")
    git(repo, "checkout", "-q", "--detach")
    assert (await source_of(repo, tmp_path).survey()).branches == []


async def test_a_branch_that_appears_during_a_look_is_no_detached_head(tmp_path, monkeypatch):
    git(tmp_path, "init", "-qb", "main", "repo")
    real_git = origin.git

    async def git_then_commit(*arguments, **options):
        answer = await real_git(*arguments, **options)
        git(tmp_path / "repo", "commit", "-q", "--allow-empty", "-m", "Meanwhile")
        return answer

    monkeypatch.setattr(origin, "git", git_then_commit)
    refs = await source_of(tmp_path / "repo", tmp_path).origin.refs()
    assert (refs.branches, refs.detached) == ({}, None)


@pytest.mark.parametrize("trigger", ["commit", "save"])
async def test_a_detached_checkout_builds_its_head_and_not_as_main(clone, trigger):
    job = clone("-b", "main")
    git(job, "checkout", "-q", "origin/feature")
    found = await revision(job, trigger=trigger)
    assert found.id == git(job, "rev-parse", "HEAD")
    assert not found.main
    assert not found.uncommitted
