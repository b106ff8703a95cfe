"""Whole runs of a real project, without a daemon."""

import hashlib
import json
import shutil
import signal
import subprocess
import zipfile
from pathlib import Path

import pytest

from agent.backoff import Backoff
from agent.model import ABIS
from tests.support.machine import AGENT, need, sh, wait_for, write
from tests.support.project import Project, git, repository
from tests.support.receiver import Receiver


def published(project):
    return sorted(path.name for path in (project.state / "maven").rglob("*.aar"))


def test_build_publishes_all_abis_at_once_and_tells_a_webhook(project):
    project.settings(build_abis=list(ABIS))
    project.hook('[ "$(wc -l < "$ROOT/builds")" != 4 ] || touch "$ROOT/open-all"; gate all')
    with Receiver() as receiver:
        project.configure(
            f'[[project.notify]]\nurl = "{receiver.url}"\nsecret = "{receiver.secret}"'
        )
        (run,) = project.build()
    aar = Path(run["artifact"]["path"])
    assert run["artifact"] == {
        "coordinates": "org.example:tiny:1.0.0-SNAPSHOT",
        "path": str(aar),
        "sha256": hashlib.sha256(aar.read_bytes()).hexdigest(),
        "size": aar.stat().st_size,
    }
    assert (run["commit"], run["subject"], run["error"]) == (
        project.git("rev-parse", "HEAD"),
        "First",
        None,
    )
    assert {f"jni/{abi}/libtiny.so" for abi in ABIS} <= set(zipfile.ZipFile(aar).namelist())
    assert receiver.types == ["run.queued", "run.started", "run.succeeded"]
    assert receiver.events()[-1]["data"]["artifact"] == run["artifact"]


def test_bad_input_exits_2_and_a_failure_1(project):
    for arguments, message in {
        ("nope",): "no variant 'nope'. Choose from: default",
        ("--ref", "nope"): "no branch or tag 'nope'",
    }.items():
        done = project.cli("build", *arguments)
        assert (done.returncode, done.stdout, message in done.stderr) == (2, "", True)
    project.commit({"tiny.c": "int answer(void) { return oops; }"})
    done = project.cli("build", "--json")
    assert (done.returncode, json.loads(done.stdout)[0]["state"]) == (1, "failed")
    (line,) = (json.loads(line) for line in done.stderr.splitlines() if "ABI failed" in line)
    assert (line["run"], line["variant"], line["abi"]) == (1, "default", "x86_64")


def test_an_interrupted_build_is_cancelled_and_a_second_one_is_told_who_holds_the_state(project):
    project.hook("gate never")
    argv = [*AGENT, "build", "--json", "-c", project.config]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as first:
        wait_for(lambda: project.builds)
        second = project.cli("build")
        first.send_signal(signal.SIGINT)
        assert json.load(first.stdout)[0]["state"] == "cancelled"
    assert second.returncode == 2
    assert f"in use by `aar-agent build` (pid {first.pid})" in second.stderr


async def test_the_command_gets_its_environment_and_no_secret(project, monkeypatch):
    monkeypatch.setenv("HOOK", "s3cret-value")
    project.configure('hook_secret = "${HOOK}"', limits="jobs = 6")
    project.settings(build_params=["-DX=$HOME; y"], config="Debug", android_min_sdk_version=26)
    project.hook('env > "$ROOT/env"; echo "$1" > "$ROOT/arg"; printf s3cret; echo -value; set --')
    assert (await project.run()).state == "succeeded"
    env = (project.root / "env").read_text()
    assert {"AAR_CONFIG=Debug", "AAR_MIN_SDK=26", "AAR_JOBS=6"} <= set(env.splitlines())
    assert (project.root / "arg").read_text() == "-DX=$HOME; y\n"
    assert "s3cret" not in env + (project.state / "runs/1/x86_64.1.log").read_text()


async def test_only_the_failed_abi_is_retried_and_with_fewer_jobs_after_a_kill(project):
    project.configure(limits="jobs = 8")
    project.settings(build_abis=["x86", "x86_64"])
    project.hook("""[ $AAR_ABI = x86_64 ] || { echo $AAR_JOBS >> "$ROOT/jobs"
        ! first flake || exit 75; ! first kill || kill -9 $$; }""")
    run = await project.run()
    assert (run.state, run.abis["x86"].attempts, run.abis["x86_64"].attempts) == ("succeeded", 3, 1)
    second, third = map(int, (project.root / "jobs").read_text().split()[1:])
    assert third == second // 2
    assert len(list(project.state.glob("runs/1/x86.*.log"))) == 3


async def test_a_compile_error_is_final_and_lets_its_sibling_finish(project):
    project.settings(build_abis=["x86", "x86_64"])
    project.commit({"tiny.c": "#ifdef __i386__\n#error too small\n#endif\nint answer;\n"})
    run = await project.run()
    assert (run.abis["x86"].attempts, run.abis["x86_64"].state) == (1, "succeeded")
    assert "tiny.c:2:2: error: too small" in run.error
    assert (run.state, run.artifact, published(project)) == ("failed", None, [])
    project.commit()
    assert (await project.run()).recovered


async def test_a_timeout_is_retried_until_the_attempts_run_out(project):
    project.configure(limits="timeout = 0.3")
    project.hook("gate never")
    run = await project.run()
    assert (run.abis["x86_64"].attempts, "raise limits.timeout" in run.error) == (3, True)


async def test_the_same_release_again_is_a_no_op_and_a_different_one_an_error(project):
    project.git("tag", "v1.2.0")
    first, again = await project.run(ref="v1.2.0"), await project.run(ref="v1.2.0")
    assert first.artifact.coordinates == "org.example:tiny:1.2.0"
    assert (again.artifact, len(project.builds)) == (first.artifact, 2)
    assert list(Path(first.artifact.path).parent.glob("*-javadoc.jar"))
    project.commit()
    project.git("tag", "-f", "v1.2.0")
    assert (await project.run(ref="v1.2.0")).state == "failed"
    assert (
        hashlib.sha256(Path(first.artifact.path).read_bytes()).hexdigest() == first.artifact.sha256
    )


async def test_libraries_are_stripped_and_their_symbols_published(project):
    project.settings(build_params=["-g"])
    aar = Path((await project.run()).artifact.path)
    assert b".debug_info" not in zipfile.ZipFile(aar).read("jni/x86_64/libtiny.so")
    symbols = zipfile.ZipFile(next(aar.parent.glob("*-debug-symbols.zip")))
    assert b".debug_info" in symbols.read("x86_64/libtiny.so")


async def test_without_llvm_the_run_warns(project, monkeypatch):
    monkeypatch.setattr("agent.native.results.find_objcopy", lambda _: None)
    run = await project.run()
    assert (run.state, "not stripped" in run.warnings[0]) == ("succeeded", True)


async def test_the_gate_refuses_and_keeps_an_aar_unless_the_rule_is_allowed(project):
    project.settings(build_params=["-Wl,-z,max-page-size=4096"])
    run = await project.run()
    assert (run.state, published(project), "PAGE-ALIGN" in run.error) == ("failed", [], True)
    assert zipfile.is_zipfile(run.refused)
    project.configure('allow = ["PAGE-ALIGN", { rule = "PAGE-RELRO", path = "jni/x86_64/*" }]')
    run = await project.run()
    assert run.state == "succeeded"
    assert ("PAGE-ALIGN", True) in [(finding.rule, finding.allowed) for finding in run.findings]


async def test_a_run_is_compared_with_the_last_publication_and_held_to_its_budget(project):
    first = await project.run()
    project.commit({"tiny.c": "int other(void) { return 1; }"})
    second = await project.run()
    assert (first.change, second.change.size) == (None, second.artifact.size - first.artifact.size)
    assert "answer" in second.change.removed_symbols[0]
    project.configure("size_budget = 100")
    assert "budget" in (await project.run()).error


async def test_the_projects_own_check_gets_the_aar_and_can_refuse_it(project):
    project.commit({"check": f'#!/bin/sh\n{need("unzip")} -l "$1" | grep jni/x86/ || exit 9'})
    project.configure('check_command = ["./check"]')
    run = await project.run()
    assert ("check_command failed (exit 9)" in run.error, published(project)) == (True, [])
    project.settings(build_abis=["x86", "x86_64"])
    assert (await project.run()).state == "succeeded"


async def test_uncommitted_edits_reach_only_the_embedded_repository(project):
    project.configure('trigger = "save"\n[[project.publish]]\nurl = "source/repo"')
    assert (await project.run()).targets[0].state == "succeeded"
    assert not (await project.run()).uncommitted  # what we published there is no edit
    write(project.source, {"tiny.c": "int edited;"})
    run = await project.run()
    assert (run.state, run.uncommitted, run.targets) == ("succeeded", True, [])
    assert len(list(project.source.glob("repo/**/*.aar"))) == 2


@pytest.mark.parametrize(
    ("files", "keys", "message"),
    [
        ({"VERSION_NUMBER": "../1"}, "", "Maven cannot take"),
        ({}, 'version_file = "V"', "The source has no V"),
        ({"build.sh": "#!/bin/sh\n"}, "", "left no library in AAR_OUT"),
        ({"j/A.java": "class A { oops }"}, 'java = "j"', "A.java:1: error"),
    ],
)
async def test_mistakes_in_the_source_are_named(project, files, keys, message):
    project.configure(keys)
    project.commit(files)
    assert message in (await project.run()).error


async def test_an_ignored_file_that_the_parameters_name_is_pointed_out(project):
    project.commit({".gitignore": "local.h", "local.h": ""})
    project.settings(build_params=["-DLOCAL=local.h"])
    assert "local.h, which is ignored or not committed" in (await project.run()).warnings[0]


async def test_a_submodule_that_is_away_for_a_moment_is_fetched_again(project, monkeypatch):
    def bring_back(_backoff, _failures):
        away.rename(library)
        return 0

    library = repository(project.root / "library", {"f": ""})
    project.git("submodule", "add", library, "lib")
    project.commit({})
    git(project.root, "clone", "--bare", project.source, "bare")
    project.configure(source="bare")
    away = library.rename(project.root / "away")
    monkeypatch.setattr(Backoff, "pause", bring_back)
    assert ((await project.run()).state, away.exists()) == ("succeeded", False)


async def test_a_run_needs_free_space(project):
    project.configure(limits='min_free_disk = "900TB"')
    assert "min_free_disk" in (await project.run()).error
    assert project.builds == []


async def test_the_same_inputs_give_the_same_bytes_elsewhere(project, tmp_path_factory):
    other = Project(tmp_path_factory.mktemp("other"))
    assert (await project.run()).artifact.sha256 == (await other.run()).artifact.sha256


@pytest.mark.heavy
async def test_retention_bounds_everything_but_releases(project):
    project.configure(top="[retention]\nruns = 2\nsnapshots = 1\ncache_size = 1")
    project.settings("old")
    project.git("tag", "v1")
    await project.run("default", ref="v1")
    await project.run("old")
    (project.root / "settings/old.json").unlink()
    await project.run()
    sh("find", project.state / "cache", "-exec", "touch", "-d", "yesterday", "{}", "+")
    stale = set(project.state.glob("cache/results/*"))
    project.commit()
    project.build()
    assert {path.name for path in project.state.glob("runs/*")} == {"3", "4"}
    assert [name.split("-2")[0] for name in published(project)] == [
        "tiny-1.0.0",
        "tiny-1.aar",
        "tiny-old-1.0.0",
    ]
    assert not (project.state / "work/tiny/old/x86_64").exists()
    assert not any(path.exists() for path in stale)
    shutil.rmtree(project.state / "cache")
    assert (await project.run()).state == "succeeded"
