"""`build --out`: what it leaves, and that nothing takes it for a publication."""

import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from agent import files
from agent.config import load
from agent.errors import ConfigError, StateError, UsageError
from agent.model import State
from agent.publish.out_folder import OutFolder
from agent.runs import unpublished
from agent.store.folder import StateFolder
from agent.store.schema import MIGRATIONS
from tests.daemon.test_upgrade import RELEASES, program_of
from tests.support.elf import calling
from tests.support.machine import AGENT, sh, wait_for, write
from tests.support.receiver import Receiver

SNAPSHOT = "tiny-1.0.0-SNAPSHOT"


async def build_into(project, folder, ref=None):
    """The runs of every project, inside this process."""
    config = unpublished.load(project.config, {})
    out = OutFolder(folder, embedded=project.state / "maven")
    async with unpublished.engine_for(config, out) as engine:
        runs = [run for name in engine.sources for run in await engine.trigger(name, ref=ref)]
        for run in runs:
            await engine.dispatcher.wait(run.id)
        return runs


def contents(folder):
    return {name: path.read_bytes() for name, path in files.files_under(folder).items()}


def test_it_leaves_every_variants_files_and_tells_nobody(project):
    out = write(project.root / "dist", {"notes.txt": "mine", f"{SNAPSHOT}.aar": "an old one"})
    project.settings("lite")
    project.hook('[ -z "$NEXUS" ]')
    with Receiver(secret=None) as receiver:
        project.configure(
            f"""[[project.publish]]
            url = "{receiver.origin}/maven"
            username = "ci"
            password = "${{NEXUS}}"
            [[project.notify]]
            url = "{receiver.url}"
            """,
            server='token = "${NOT_SET_IN_THIS_JOB}"',
        )
        runs = project.build("--out", "dist", cwd=project.root, env={"NEXUS": "a-real-password"})
        assert receiver.requests == []
    assert [Path(run["artifact"]["path"]) for run in runs] == [
        out / f"{SNAPSHOT}.aar",
        out / "tiny-lite-1.0.0-SNAPSHOT.aar",
    ]
    for run in runs:
        assert files.file_digest(Path(run["artifact"]["path"])) == run["artifact"]["sha256"]
    left = {Path(path) for run in runs for path in run["files"]}
    assert out / f"{SNAPSHOT}.pom" in left
    assert set(out.iterdir()) == {*left, out / "notes.txt"}
    assert not (project.state / "maven").exists()


async def test_it_compares_with_what_was_published_and_changes_none_of_that(project):
    project.git("tag", "v1.0.0")
    await project.run()
    await project.run(ref="v1.0.0")
    project.commit({"tiny.c": "int other(void) { return 0; }\n"})
    project.git("tag", "v1.1.0")
    before = contents(project.state / "maven")
    for ref in ("v1.1.0", "main", "main"):
        (run,) = await build_into(project, project.root / "dist", ref)
        assert run.change.removed_symbols == ("answer",)
    assert contents(project.state / "maven") == before
    published = await project.run()
    assert published.id == 3
    assert published.change.removed_symbols == ("answer",)
    assert published.abis["x86_64"].cached
    assert Path(published.artifact.path).read_bytes() == Path(run.artifact.path).read_bytes()


async def test_the_gate_keeps_a_refused_aar_out(project):
    project.commit({"tiny.c": calling("nowhere")})
    (run,) = await build_into(project, project.root / "dist")
    assert run.state is State.FAILED
    assert Path(run.refused).is_file()
    assert list((project.root / "dist").iterdir()) == []


async def test_a_file_that_cannot_be_replaced_keeps_the_aar_out(project):
    out = write(project.root / "dist", {f"{SNAPSHOT}.pom/inside": "mine"})
    (run,) = await build_into(project, out)
    assert run.error.startswith(f"Cannot write to {out}/{SNAPSHOT}.pom: Is a directory.")
    left = contents(out)
    assert left[f"{SNAPSHOT}.pom/inside"] == b"mine"
    assert f"{SNAPSHOT}.aar" not in left


async def test_two_projects_do_not_overwrite_each_other(project):
    twin = 'name = "twin"\nsource = "source"\ncommand = ["./build.sh"]\nartifact = "tiny"'
    project.configure(f'[[project]]\n{twin}\ngroup = "org.other"')
    runs = await build_into(project, project.root / "dist")
    (error,) = (run.error for run in runs if run.error)
    assert "each with its own --out" in error


async def test_its_folder_is_no_part_of_saved_files(project):
    project.configure('trigger = "save"')
    (run,) = await build_into(project, write(project.source / "dist", {"earlier.aar": ""}))
    assert run.state is State.SUCCEEDED
    assert not run.uncommitted


@pytest.mark.heavy
def test_nor_is_a_folder_that_the_daemon_publishes_to(project):
    write(project.source, {"repository/earlier.aar": ""})
    target = '[[project.publish]]\nurl = "source/repository"'
    project.configure(f'trigger = "save"\n{target}', server='token = "${NOT_SET}"')
    (run,) = project.build("--out", project.root / "dist")
    assert not run["uncommitted"]


def test_what_it_ignores_stays_hidden_from_a_sandbox(project, monkeypatch):
    monkeypatch.setattr(load, "private_paths", hidden := set())
    targets = """[[project.publish]]
        url = "shared"
        [[project.publish]]
        url = "https://127.0.0.1/maven"
        password = "${NOT_SET}"
        gpg_home = "keys"
        """
    project.configure(targets, top='state_dir = "own"')
    assert load.load_places(project.config) == [project.root / "shared"]
    assert hidden == {project.root / name for name in ("shared", "keys", "own")}


@pytest.mark.parametrize("format_number", [1, 999, None], ids=["earlier", "later", "damaged"])
async def test_it_leaves_the_database_as_it_is(project, format_number):
    path = write(project.state, {"agent.db": "" if format_number else "damaged"}) / "agent.db"
    if format_number:
        with closing(sqlite3.connect(path)) as db:
            db.executescript(f"{MIGRATIONS[0]}; PRAGMA user_version = {format_number}")
    before = path.read_bytes()
    (run,) = await build_into(project, project.root / "dist")
    assert run.state is State.SUCCEEDED
    assert path.read_bytes() == before


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.heavy
def test_an_earlier_release_goes_on_using_its_state_folder(project, release, tmp_path_factory):
    build = [*program_of(release, tmp_path_factory.mktemp("release")), "build", "--json"]
    sh(*build, "-c", project.config)
    project.commit({"tiny.c": "int other(void) { return 0; }\n"})
    (ours,) = project.build("--out", project.root / "dist")
    assert ours["change"]["removed_symbols"] == ["answer"]
    (theirs,) = json.loads(sh(*build, "-c", project.config))
    assert theirs["state"] == "succeeded"


@pytest.mark.parametrize(
    ("folder", "complaint"),
    [
        ("agent.toml", "It is a file"),
        ("agent.toml/dist", "Not a directory"),
        ("state/maven", "inside the state folder"),
    ],
)
async def test_a_folder_that_will_not_do_is_refused_before_the_build(project, folder, complaint):
    with pytest.raises(UsageError, match=complaint):
        await build_into(project, project.root / folder)
    assert project.builds == []


async def test_it_leaves_a_state_folder_alone_that_is_in_use(project):
    logs = write(project.state / "unpublished", {"log": "of a build under way"})
    with StateFolder(project.state).held("build"), pytest.raises(StateError, match="--state-dir"):
        await build_into(project, project.root / "dist")
    assert (logs / "log").exists()


@pytest.mark.parametrize("text", ["", "project = 3", "project = [3]", "[[project]]\nnam = 'x'"])
def test_other_mistakes_in_the_configuration_still_count(tmp_path, text):
    with pytest.raises(ConfigError, match="project"):
        unpublished.load(write(tmp_path, {"agent.toml": text}) / "agent.toml", {})


@pytest.mark.heavy
def test_a_daemon_publishes_what_was_only_left_in_a_folder(project):
    out = project.root / "dist"
    project.configure('tags = ["v*"]')
    with project.daemon() as daemon:
        daemon.wait()
        refusal = project.cli("build", "--out", out)
        assert refusal.returncode == 2
        assert "--state-dir" in refusal.stderr
        project.build("--out", out, "--state-dir", project.root / "another $state")
        assert (project.root / "another $state/cache").is_dir()
    commit = project.commit()
    project.git("tag", "-am", "A release", "v1.0.0")
    project.build("--out", out)
    project.build("--out", out, "--ref", "v1.0.0")
    project.hook("gate never")
    argv, started = [*AGENT, "build", "-c", project.config, "--out", out, "--clean"], project.builds
    with subprocess.Popen(argv) as killed:
        wait_for(lambda: project.builds != started)
        killed.kill()
    project.hook("")
    with project.daemon() as daemon:
        release = daemon.wait(ref="refs/tags/v1.0.0")
        daemon.wait(ref="refs/heads/main", commit=commit)
        assert len(daemon.runs()) == 3
    assert Path(release["artifact"]["path"]).read_bytes() == (out / "tiny-1.0.0.aar").read_bytes()


@pytest.mark.heavy
def test_what_it_prints(project):
    out = project.root / "dist"
    assert "it is empty" in project.cli("build", "--out", "").stderr
    assert f"  {out}/{SNAPSHOT}.pom\n" in project.cli("build", "--out", out).stdout
    project.hook("echo the last words; exit 1")
    failed = project.cli("build", "--out", out, "--clean")
    assert failed.returncode == 1
    assert f"The end of {project.state}/unpublished/runs/1/x86_64.3.log" in failed.stdout
    assert "  the last words\n" in failed.stdout
    (run,) = json.loads(project.cli("build", "--out", out, "--clean", "--json").stdout)
    assert run["files"] == []
