"""What a clone that a CI job has made is taken to be."""

import pytest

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


async def test_nor_is_it_beside_a_main_branch_of_its_remote(clone):
    job = clone()
    assert (await revision(job)).main  # it is the remote's default branch
    git(job, "remote", "set-head", "origin", "-d")
    assert not (await revision(job)).main


@pytest.mark.parametrize("trigger", ["commit", "save"])
async def test_a_detached_checkout_builds_its_head_and_not_as_main(clone, trigger):
    job = clone("-b", "main")
    git(job, "checkout", "-q", "origin/feature")
    found = await revision(job, trigger=trigger)
    assert found.id == git(job, "rev-parse", "HEAD")
    assert not found.main
    assert not found.uncommitted
