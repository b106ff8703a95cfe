"""Pull requests, as refs that a forge would keep. The real Gitea is in daemon/test_remotes.py."""

import json
from pathlib import Path

import pytest

from agent import files
from agent.errors import UsageError
from agent.plan.configuration import load_config
from agent.publish.layout import Stamp
from agent.publish.prune import Build, expired
from agent.runs.engine import Engine
from agent.runs.housekeeping import Housekeeper
from tests.native.projects import libraries_of
from tests.onnxruntime.checkout import entries
from tests.sandbox.projects import open_pull_request, sandboxed, script
from tests.source.test_content import LFS, POINTER
from tests.support.machine import need, write
from tests.support.project import commit, git, repository
from tests.support.receiver import Receiver

ON = "pull_requests = true"
CHANGE = {"tiny.c": "int proposed(void) { return 1; }\n"}


@pytest.fixture
def project(tmp_path):
    return sandboxed(tmp_path, keys=ON)


@pytest.mark.parametrize("kind", ["pull", "merge-requests"])
async def test_it_reaches_only_the_embedded_repository_and_is_compared_with_main(project, kind):
    project.configure(f'{ON}\n[[project.publish]]\nurl = "releases"')
    await project.run()
    open_pull_request(project, 7, CHANGE, kind)
    for _ in range(2):  # it does not become its own baseline
        run = await project.run(ref="pr-7")
        assert (run.pull_request, run.artifact.coordinates) == (7, "org.example:tiny:pr-7-SNAPSHOT")
        assert list(run.change.removed_symbols) == ["answer"]
    assert not list(project.root.glob("releases/**/pr-7*"))
    assert not (await project.run()).change.removed_symbols


async def test_it_is_sandboxed_where_branches_are_not_and_gets_no_secret(project, monkeypatch):
    monkeypatch.setenv("LICENCE_TOKEN", "hunter2-hunter2")
    project.configure(f'{ON}\nenv = ["LICENCE_TOKEN"]')
    sees = (f"test -e {project.config}", 'test -n "$LICENCE_TOKEN"')
    project.commit({"build.sh": script("\n".join(sees))})
    assert (await project.run()).state == "succeeded"
    blind = "\n".join(f"if {each}; then exit 1; fi" for each in sees)
    open_pull_request(project, 1, {"build.sh": script(blind)})
    run = await project.run(ref="pr-1")
    assert run.state == "succeeded", run.error


async def test_it_reads_the_branches_results_and_leaves_them_none(project):
    await project.run()
    project.git("update-ref", "refs/pull/1/head", "main")
    assert (await project.run(ref="pr-1")).abis["x86_64"].cached

    leaves = script('test ! -e "$AAR_BUILD_DIR/left"; touch "$AAR_BUILD_DIR/left"')
    head = open_pull_request(project, 2, {"build.sh": leaves})
    assert not (await project.run(ref="pr-2")).abis["x86_64"].cached
    assert (await project.run(ref="pr-2")).abis["x86_64"].cached
    project.git("update-ref", "refs/pull/3/head", head)
    project.git("merge", "-q", head)
    for ref in ("pr-3", "main"):
        run = await project.run(ref=ref)
        assert (run.state, run.abis["x86_64"].cached) == ("succeeded", False), run.error


async def test_its_own_settings_do_not_count(project):
    settings = '{"build_abis": ["x86_64"], "build_params": [], "android_min_sdk_version": %d}'
    project.configure(f'{ON}\nsettings = "source/settings"')
    project.commit({"settings/default.json": settings % 24})
    theirs = {"settings/default.json": settings % 30, "build.sh": script("test $AAR_MIN_SDK = 24")}
    open_pull_request(project, 1, theirs)
    run = await project.run(ref="pr-1")
    assert run.state == "succeeded", run.error


async def test_it_gets_only_the_submodules_that_main_names(project):
    library = repository(project.root / "library", {"value.h": "int old;"})
    private = repository(project.root / "private", {"value.h": "int private;"})
    project.git("submodule", "add", "-q", library, "lib")
    project.commit({"tiny.c": '#include "lib/value.h"'})

    def propose(number, url, module_commit):
        project.git("checkout", "-q", "--detach", "main")
        project.git("config", "-f", ".gitmodules", "submodule.lib.url", url)
        project.git("add", ".gitmodules")
        project.git("update-index", "--cacheinfo", f"160000,{module_commit},lib")
        project.git("commit", "-qm", "Move the submodule")
        project.git("update-ref", f"refs/pull/{number}/head", "HEAD")
        project.git("checkout", "-q", "main")

    propose(1, library, commit(library, {"value.h": "int newer;"}))
    assert b"newer" in libraries_of(await project.run(ref="pr-1"))["libtiny.so"]
    with Receiver(secret=None) as server:
        for number, url in enumerate([private, server.url], 2):
            propose(number, url, git(private, "rev-parse", "HEAD"))
            run = await project.run(ref=f"pr-{number}")
            assert "which the main branch does not name" in run.error
    assert not server.requests


async def test_its_own_lfs_server_is_not_asked(project):
    need("git-lfs")
    with Receiver(secret=None) as server:
        own = {".lfsconfig": f"[lfs]\nurl = {server.url}\n", "model.bin": POINTER}
        open_pull_request(project, 1, LFS | own)
        assert "LFS" in (await project.run(ref="pr-1")).error
    assert not server.requests


@pytest.mark.parametrize(
    ("link", "keys"),
    [
        ("VERSION_NUMBER", ""),
        ("assets/a", 'assets = "assets"'),
        ("LICENSE", ""),
        ("java/A.java", ""),
    ],
)
async def test_its_links_get_no_outside_file_published_or_quoted(project, link, keys):
    secret = write(project.root, {"secret": "not for strangers"}) / "secret"
    project.configure(f'{ON}\njava = "java"' if link.endswith(".java") else f"{ON}\n{keys}")
    (path := project.source / link).parent.mkdir(exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(secret)
    open_pull_request(project, 1, {})
    run = await project.run(ref="pr-1")
    made = [p for top in ("maven", "runs") for p in (project.state / top).rglob("*") if p.is_file()]
    assert b"strangers" not in b"".join(p.read_bytes() for p in made) + str(run).encode()
    assert run.error or not link.startswith(("assets", "java"))


def test_the_daemon_builds_the_newest_at_first_and_then_every_push(project):
    for number in range(1, 8):
        project.git("update-ref", f"refs/pull/{number}/head", "main")
    with project.daemon() as daemon:
        for number in range(3, 8):
            daemon.wait(pull_request=number)
        assert daemon.runs()[-1]["ref"] == "refs/heads/main"
        project.git("update-ref", "refs/pull/1/head", head := project.commit())
        daemon.wait(pull_request=1, commit=head)
        assert {run["pull_request"] for run in daemon.runs()} == {None, 1, 3, 4, 5, 6, 7}
        assert [run["commit"] for run in daemon.request("/api/runs?ref=pr-1")] == [head]


@pytest.mark.heavy
def test_without_the_key_none_is_built_or_offered_for_a_rebuild(project):
    open_pull_request(project, 1, CHANGE)
    project.build("--ref", "pr-1")
    project.configure()
    done = project.cli("build", "--ref", "pr-1")
    assert (done.returncode, "Set `pull_requests = true`" in done.stderr) == (2, True)
    with project.daemon() as daemon:
        daemon.wait(id=2, pull_request=None)
        assert [b'"true">Rebuild<' in daemon.read(f"/runs/{n}") for n in (1, 2)] == [True, False]


async def test_their_folders_and_in_time_their_files_are_pruned(project):
    async def left_after_a_sweep(retention):
        project.configure(ON, top=f"[retention]\n{retention}")
        async with Engine.open(load_config(project.config), "test") as engine:
            await Housekeeper(engine).sweep()
        versions = {path.parent.name for path in project.state.glob("maven/**/*.aar")}
        return {path.name for path in project.state.glob("work/tiny/*")}, versions

    await project.run()
    for number in (2, 1):
        open_pull_request(project, number, CHANGE)
        await project.run(ref=f"pr-{number}")
    folders, versions = await left_after_a_sweep("pull_requests = 1")
    assert (folders, len(versions)) == ({"default", "default@pr-1"}, 3)
    assert (await left_after_a_sweep('snapshots_size = "1kB"'))[1] == {"1.0.0-SNAPSHOT"}


async def test_its_file_is_not_taken_for_a_folder_that_main_adds_later(project):
    project.configure(f'{ON}\nassets = "assets"')
    folder = write(project.root / "folder", {"pins.txt": "pins"})
    for kind in (lambda digest: digest, lambda digest: ["file", digest]):
        listing = json.dumps([{"pins.txt": kind(files.file_digest(folder / "pins.txt"))}])
        open_pull_request(project, 1, {"assets/certs": listing})
        assert (await project.run(ref="pr-1")).state == "succeeded"
    project.commit({"assets/certs/pins.txt": "pins"})
    assert entries((await project.run()).artifact.path)["assets/certs/pins.txt"] == b"pins"


async def test_its_git_settings_include_no_outside_file(project):
    outside = write(project.root, {"outside": '[submodule "lib"]\nurl = /not-for-strangers\n'})
    include = f"[include]\npath = {outside}/outside\n"
    project.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},lib")
    (project.source / "lib").mkdir()
    open_pull_request(project, 1, {".gitmodules": f'[submodule "lib"]\npath = lib\n{include}'})
    assert "strangers" not in (await project.run(ref="pr-1")).error
    open_pull_request(project, 2, {".lfsconfig": include})
    assert "includes another file" in (await project.run(ref="pr-2")).error


async def test_attributes_that_its_build_leaves_start_no_lfs_download(project, monkeypatch):
    settings = write(
        project.root, {"gitconfig": '[filter "lfs"]\nprocess = git-lfs filter-process'}
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings / "gitconfig"))
    need("git-lfs")
    with Receiver(secret=None) as server:
        own = {"build.sh": script("echo '*.bin filter=lfs' > .gitattributes")}
        own[".lfsconfig"] = f"[lfs]\nurl = {server.url}\n"
        for more in ({}, {"model.bin": POINTER}):
            open_pull_request(project, 1, own | more)
            assert (await project.run(ref="pr-1")).state == "succeeded"
    assert not server.requests


@pytest.mark.parametrize("name", ["pull/1/head", "refs/pull/1/head~0"])
async def test_no_other_spelling_of_its_ref_builds_it_as_a_trusted_commit(project, name):
    open_pull_request(project, 1, CHANGE)
    with pytest.raises(UsageError, match="Name a pull request as pr-N"):
        await project.run(ref=name)


def test_a_large_one_is_pruned_before_any_branchs_snapshot():
    stamps = [Stamp(f"20260101.00000{number}", number) for number in range(1, 4)]
    ours = [Build(stamp, Path("other"), "1.0-SNAPSHOT", 10) for stamp in stamps[:2]]
    theirs = Build(stamps[2], Path("tiny"), "pr-1-SNAPSHOT", 1000)
    assert expired([*ours, theirs], 10, None, 100, now=0) == {theirs}
