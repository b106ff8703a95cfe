"""`trace` and `symbolize`, on one history whose runs, mirror and cache are gone."""

import asyncio
import errno
import json
import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from click.testing import CliRunner

from agent.cli import cli
from agent.files import file_digest
from agent.model import Coordinates, Run
from agent.process.environment import OWNER
from agent.publish.folder import FolderRepository
from tests.publish.samples import stamp
from tests.support.machine import need, sh, write
from tests.support.project import Project
from tests.trace.crashing import (
    PARAMS,
    RESOLVED,
    SOURCE,
    Crash,
    added_lines,
    crash,
    library_of,
    with_desktop,
)


@dataclass
class History:
    project: Project
    snapshot: Run  # of the library that crashes
    release: Run  # of the same library, a commit later
    newest: Run  # of another library
    crash: Crash


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    need("llvm-symbolizer")
    project = Project(tmp_path_factory.mktemp("history"), files={"tiny.c": SOURCE})
    project.settings(build_params=PARAMS)

    async def build():
        snapshot = await project.run()
        project.commit({"README": "words"})
        project.git("tag", "v1.0")
        release = await project.run(ref="v1.0")
        project.commit()
        return snapshot, release, await project.run()

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(OWNER, os.environ.get(OWNER, ""))  # an engine sets it
        runs = asyncio.run(build())
    for path in project.state.iterdir():
        if path.name != "maven":
            sh("rm", "-rf", path)
    return History(project, *runs, crash(runs[1], project.root / "phone"))


@pytest.fixture
def copy(history, tmp_path):
    """The same repository, for a test to change."""
    shutil.copytree(history.project.state, tmp_path / "state")
    return write(tmp_path, {"agent.toml": '[server]\ntoken = "${NOT_SET}"'}) / "agent.toml"


def command(name, config, *args, code=0, **options):
    done = CliRunner().invoke(cli, [name, "-c", str(config), *map(str, args)], **options)
    assert isinstance(done.exception, SystemExit | None), done.exception
    assert done.exit_code == code, done.output
    return done


def traced(config, what):
    return json.loads(command("trace", config, "--json", what).stdout)


def test_a_real_crash_resolves_to_its_lines(history):
    done = history.project.cli("symbolize", input=history.crash.tombstone())
    assert done.returncode == 0, done.stderr
    assert added_lines(done.stdout) == RESOLVED
    kept = [line for line in done.stdout.splitlines() if " at " not in line]
    assert kept == [
        *history.crash.tombstone().splitlines(),
        "",
        "jni/x86_64/libtiny.so is from org.example:tiny:1.0",
        f"commit {history.release.commit}",
    ]
    assert done.stderr == ""


@pytest.mark.heavy
async def test_so_does_one_in_the_desktop_jar(tmp_path):
    project = Project(tmp_path, files={"tiny.c": SOURCE}, project='desktop = ["linux-x64"]')
    with_desktop(project).settings(build_params=PARAMS)
    crashed = crash(await project.run(), tmp_path / "desktop", desktop=True)
    output = project.cli("symbolize", input=crashed.tombstone()).stdout
    assert added_lines(output) == RESOLVED
    assert "is from org.example:tiny-desktop:" in output


def test_logcat_as_powershell_saves_it(history, tmp_path):
    lines = history.crash.tombstone().splitlines()
    logcat = "".join(f"\x1b[31m01-31 09:30:00.1  71  71 F DEBUG   : {n}\x1b[0m\r\n" for n in lines)
    (tmp_path / "log").write_bytes(logcat.encode("utf-16"))
    output = command("symbolize", history.project.config, tmp_path / "log").stdout
    assert added_lines(output) == RESOLVED
    assert "[31m" not in output


def test_a_tombstone_inside_json(history):
    report = json.dumps({"trace": history.crash.tombstone()})
    output = command("symbolize", history.project.config, input=report).stdout
    assert added_lines(output) == RESOLVED


def test_an_address_outside_the_code_is_no_function(history):
    text = replace(history.crash, pcs=[0xFFFFFF, 0xFFFFFF]).tombstone()
    done = command("symbolize", history.project.config, input=text, code=1)
    assert "0xffffff is outside the code of x86_64/libtiny.so" in done.stderr
    assert "_DYNAMIC" not in done.stdout


def test_another_state_folder_needs_no_configuration(history, tmp_path):
    given = tmp_path / "absent.toml", "--state-dir", history.project.state
    assert history.release.commit in command("trace", *given, history.crash.build_id).stdout
    output = command("symbolize", *given, input=history.crash.tombstone()).stdout
    assert added_lines(output) == RESOLVED


def test_a_state_folder_that_cannot_be_read_is_named(history, monkeypatch):
    def refuse(path):  # rights would not stop root
        raise PermissionError(errno.EACCES, "Permission denied", path)

    config, text = history.project.config, history.crash.tombstone()
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refuse)
        traced = command("trace", config, history.crash.build_id, code=1)
        symbolized = command("symbolize", config, input=text, code=1)
    for done in (traced, symbolized):
        assert f"Cannot read {history.project.state}/maven: Permission denied" in done.stderr


@pytest.mark.parametrize("ending", [".pom", "-sources.jar", "-provenance.json"])
def test_the_other_files_of_a_publication_lead_to_it_too(history, ending):
    path = history.release.artifact.path.removesuffix(".aar") + ending
    assert traced(history.project.config, path)["commit"] == history.release.commit


def test_frames_without_a_build_id_are_never_guessed(history):
    config, text = history.project.config, history.crash.tombstone(build_id=False)
    assert "with --version" in command("symbolize", config, input=text, code=1).stderr
    assert added_lines(command("symbolize", config, "--version=1.0", input=text).stdout) == RESOLVED
    several = command("symbolize", config, "--version=1.0.0-SNAPSHOT", input=text, code=1).stderr
    build = Path(history.snapshot.artifact.path).stem.replace("-", ":", 1)
    assert f"Give --version one of: {build}, " in several
    chosen = command("symbolize", config, "--version", build, input=text).stdout
    assert added_lines(chosen) == RESOLVED
    other_abi = text.replace("'x86_64'", "'arm64'")
    refused = command("symbolize", config, "--version=1.0", input=other_abi, code=1)
    assert "has no libtiny.so for arm64-v8a" in refused.stderr


def test_what_cannot_be_symbolized_is_named(history, monkeypatch):
    config, text = history.project.config, history.crash.tombstone()
    foreign = text.replace(history.crash.build_id, "ab" * 20)
    assert "No published libtiny.so" in command("symbolize", config, input=foreign, code=1).stderr
    assert "no native frame" in command("symbolize", config, input=b"\xff\x01", code=2).stderr
    assert "no version '9'" in command("symbolize", config, "--version=9", code=2).stderr
    monkeypatch.setenv("PATH", "")
    assert "install LLVM" in command("symbolize", config, input=text, code=1).stderr


def test_absent_or_damaged_symbols_are_named(history, copy):
    text, zips = history.crash.tombstone(), sorted(copy.parent.rglob("*-debug-symbols.zip"))
    zips[0].write_bytes(b"damaged")
    assert "SNAPSHOT" in command("symbolize", copy, input=text).stdout  # it has the same library
    zips[1].unlink()
    assert "has no debug symbols" in command("symbolize", copy, input=text, code=1).stderr


def test_a_library_leads_to_its_release_first(history, tmp_path):
    library, config = history.crash.library, history.project.config
    sh("llvm-objcopy", "--remove-section=.comment", library, stripped := tmp_path / "again.so")
    names = (library, stripped, file_digest(library), history.crash.build_id.upper())
    for found in (traced(config, what) for what in names):
        assert found["commit"] == history.release.commit
        assert found["version"] == "1.0"
        assert found["build_id"] == history.crash.build_id
        assert [other["commit"] for other in found["others"]] == [history.snapshot.commit]


def test_a_snapshot_leads_to_its_commit_and_toolchain(history, tmp_path):
    run, config = history.newest, history.project.config
    for what in (run.artifact.path, run.artifact.sha256, library_of(run, tmp_path)):
        found = traced(config, what)
        assert (found["commit"], found["path"]) == (run.commit, run.artifact.path)
        assert f"clang {sh('clang', '-dumpversion')}" in found["toolchain"]
    assert command("trace", config, run.artifact.path).stdout.splitlines()[:3] == [
        "version     org.example:tiny:1.0.0-SNAPSHOT",
        f"commit      {run.commit}",
        "ref         refs/heads/main",
    ]


def test_a_damaged_bill_of_materials_is_not_believed(history, copy):
    (bom,) = copy.parent.rglob("tiny-1.0-cyclonedx.json")
    bom.write_text(bom.read_text().replace(history.release.commit, "0" * 40))
    assert traced(copy, history.crash.library)["commit"] == history.release.commit


def test_a_pull_request_comes_last_and_lends_no_symbols(history, copy):
    async def copy_the_release(*versions):
        repository = FolderRepository(copy.parent / "state/maven")
        (release,) = await repository.builds(Coordinates("org.example", "tiny", "1.0"))
        for day, version in enumerate(versions, 20200101):
            coordinates = replace(release.coordinates, version=version)
            await repository.publish(replace(release, coordinates=coordinates, stamp=stamp(1, day)))

    asyncio.run(copy_the_release("pr-7-SNAPSHOT", "branch-a-SNAPSHOT"))
    others = traced(copy, history.crash.build_id)["others"]
    expected = ["1.0.0-SNAPSHOT", "branch-a-SNAPSHOT", "pr-7-SNAPSHOT"]
    assert [other["version"] for other in others] == expected
    for path in copy.parent.rglob("tiny-[1b]*-debug-symbols.zip"):
        path.unlink()
    command("symbolize", copy, input=history.crash.tombstone(), code=1)
    for path in copy.parent.rglob("tiny-[1b]*.pom"):
        path.unlink()
    assert "pr-7" in command("symbolize", copy, input=history.crash.tombstone()).stdout


@pytest.mark.parametrize(
    ("what", "code", "message"),
    [("ab" * 20, 1, "Nothing in"), ("absent.aar", 2, "is no file"), ("/", 2, "is a folder")],
)
def test_what_cannot_be_traced_is_named(history, what, code, message):
    done = command("trace", history.project.config, "--json", what, code=code)
    assert message in done.stderr
    assert done.stdout == ""
