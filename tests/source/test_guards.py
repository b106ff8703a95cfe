"""Sources that must not be built as they are, and submodules that must not be fetched."""

import os

from tests.support.project import git


def test_an_empty_folder_is_taken_for_one_that_is_not_mounted(project):
    (project.root / "empty").mkdir()
    project.configure(source="empty")
    assert "is empty. Restore it" in project.cli("build").stderr


async def test_a_link_that_climbs_out_through_another_link_is_not_packaged(project):
    (project.source / "assets").mkdir()
    os.symlink("..", project.source / "assets/top")
    os.symlink("top/../agent.toml", project.source / "assets/leak")
    project.commit({})
    project.configure('assets = "assets"')
    assert "assets/leak is a link that leaves the source" in (await project.run()).error


async def test_a_submodule_that_git_would_not_update_is_not_fetched(project):
    git(project.source, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},lib")
    (project.source / "lib").mkdir()
    project.commit({".gitmodules": '[submodule "lib"]\npath = lib\nurl = ../gone\nupdate = none\n'})
    run = await project.run()
    assert run.state == "succeeded", run.error
