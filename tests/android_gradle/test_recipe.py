"""The recipe around a wrapper that is only a script, and so can misbehave on demand."""

import json
import signal
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.config.pom import Dependency
from agent.errors import BuildError, ConfigError, OutOfMemory, PackageError, TransientBuildError
from agent.model import Coordinates, State
from agent.plan.catalog import Catalog
from agent.plan.configuration import load_config
from agent.process.failures import diagnose
from agent.publish.cyclonedx import read_bom
from agent.recipes.gradle.dependencies import for_pom
from agent.recipes.gradle.failures import FAILURES
from agent.recipes.gradle.outputs import sources_jar, unstripped_libraries
from agent.recipes.gradle.report import Declared, Report, read_report
from tests.android_gradle.sample import GradleProject
from tests.support.elf import defining, library, make_aar
from tests.support.machine import free_port, need, sh, wait_for, write

WRAPPER = """#!/bin/sh
ROOT='{root}'
echo "$@" >> "$ROOT/calls"
first() {{ mkdir "$ROOT/first" 2>/dev/null; }}
[ ! -e "$ROOT/hook" ] || . "$ROOT/hook"
cp "$ROOT/report.json" "$AAR_OUT"
"""
X = "jni/x86_64/libx.so"
FBJNI = {"group": "com.facebook.fbjni", "artifact": "fbjni", "version": "1", "scope": "runtime"}
CENTRAL = """
[project.pom]
name = "Tiny"
description = "Tiny"
url = "https://example.org"
licenses = [{{ name = "MIT" }}]
developers = [{{ name = "A" }}]
scm = {{ url = "https://example.org", connection = "scm:git:x" }}
[[project.publish]]
central = true
url = "http://127.0.0.1:{port}"
username = "nobody-at-all"
password = "not-a-password"
gpg_key = "unused"
"""
OURS = Coordinates("org.example", "tiny", "1.0")


def report(**fields):
    usual = {"gradle": "9", "variants": ["release"], "variant": "release", "dependencies": []}
    return usual | {"aars": [], "sources": []} | fields


class Scripted(GradleProject):
    def __init__(self, root):
        super().__init__(root, {"gradlew": WRAPPER.format(root=root), "store/build.gradle": ""})
        self.makes({X: library()})

    def makes(self, files, **fields):
        aar = make_aar(self.root / "made.aar", files)
        made = report(aars=[str(aar)], build_dir=str(self.root / "left"), **fields)
        write(self.root, {"report.json": json.dumps(made)})

    @property
    def calls(self):
        return [line.split() for line in (self.root / "calls").read_text().splitlines()]

    def variants(self):
        return Catalog().load(load_config(self.config).projects[0])


@pytest.fixture
def project(tmp_path):
    return Scripted(tmp_path)


async def test_the_version_reaches_gradle_and_a_tag_reuses_nothing(project):
    project.git("tag", "v2.0")
    project.git("branch", "topic")
    for ref in ("main", "topic", "v2.0"):
        assert (await project.run(ref=ref)).error is None
    main, topic, tag = project.calls
    assert {"-Pversion=1.0.0-SNAPSHOT", "-PVERSION_NAME=1.0.0-SNAPSHOT"} <= set(main)
    assert "--no-build-cache" not in main
    assert [word for word in topic if "SNAPSHOT" in word] == []
    assert {"-Pversion=2.0", "--no-build-cache", "--rerun-tasks", "--no-daemon"} <= set(tag)


async def test_a_second_run_asks_gradle_again_and_takes_no_earlier_aar(project):
    await project.run()
    project.hook("exit 0")
    assert "the task :aarAgent did not run" in (await project.run()).error


async def test_the_toolchain_is_gradle_and_its_jdk(project):
    project.makes({X: library()}, java="17.0.2")
    (path,) = Path((await project.run()).artifact.path).parent.glob("*-cyclonedx.json")
    assert read_bom(path.read_bytes()).toolchain == ("Gradle 9", "JDK 17.0.2")


async def test_a_vanished_daemon_is_retried(project):
    project.hook("if first; then echo 'Gradle build daemon disappeared unexpectedly'; exit 1; fi")
    run = await project.run()
    assert run.state is State.SUCCEEDED
    assert run.abis["gradle"].attempts == 2


async def test_the_gate_counts_the_dependencies_that_gradle_names(project):
    files = {X: library(needs=("libfbjni.so",))}
    project.makes(files)
    assert "NEEDED-MISSING" in (await project.run()).error
    project.makes(files, dependencies=[FBJNI])
    assert (await project.run()).error is None


async def test_central_is_spared_a_snapshot_that_the_module_depends_on(project):
    project.use(CENTRAL.format(port=free_port()))
    project.makes({X: library()}, dependencies=[FBJNI | {"version": "1-SNAPSHOT"}])
    project.git("tag", "v1.0")
    assert "refuses the snapshot dependency com.facebook" in (await project.run(ref="v1.0")).error


async def test_settings_that_the_aar_does_not_meet_warn(project):
    project.settings(build_abis=["x86_64", "x86"], android_min_sdk_version=21)
    assert [each.partition(". ")[0] for each in (await project.run()).warnings] == [
        "build_abis says x86, x86_64, but Gradle's AAR has x86_64",
        "android_min_sdk_version says 21, but Gradle's AAR has 24",
    ]


async def test_a_wrapper_must_be_there_and_executable(project):
    (project.source / "gradlew").chmod(0o644)
    project.commit({})
    assert (await project.run()).error.startswith("gradlew is not executable.")
    (project.source / "gradlew").unlink()
    project.commit({})
    assert (await project.run()).error.startswith("The source has no gradlew in store or above")


def test_the_page_shows_the_run_and_nothing_outlives_a_killed_agent(project):
    project.makes({X: library(), "assets/gone.txt": "x"})
    with project.daemon() as daemon:
        daemon.wait()
        project.makes({X: library()})
        project.commit()
        run = daemon.wait(id=2)
        assert run["change"]["removed"] == [{"kind": "assets", "count": 1, "names": ["gone.txt"]}]
        page = daemon.read("/runs/2").decode()
        assert "<h3>x86_64</h3>" in page
        assert "<code>gone.txt</code>" in page
        assert "<th>x86_64</th>" in daemon.read("/trends").decode()

        project.hook('setsid sleep 600 & echo $! > "$ROOT/new"; mv "$ROOT/new" "$ROOT/pid"; wait')
        project.commit()
        wait_for((project.root / "pid").exists)
        daemon.stop(signal.SIGKILL)
    process = Path("/proc", (project.root / "pid").read_text().strip())
    wait_for(lambda: not process.exists())


def test_keys_without_an_effect_warn(project):
    project.use('assets = "a"\nnamespace = "a.b"')
    project.settings(config="Debug")
    warnings = project.variants().valid["default"].warnings
    assert [each.split(": ")[1] for each in warnings] == ["assets", "config"]


def test_what_cannot_work_is_refused(project):
    project.use('desktop = ["linux-x64"]')
    project.config.write_text(project.config.read_text().replace('module = "store"', ""))
    project.settings(build_params=["--daemon"])
    problems = project.variants().broken["default"].splitlines()
    assert [each.split(": ")[2] for each in problems] == ["module", "desktop", "build_params"]


def test_a_variant_is_a_name(project):
    project.use('gradle_variant = ":store:assembleRelease"')
    with pytest.raises(ConfigError, match='write a variant, such as "fullRelease"'):
        load_config(project.config)


@pytest.mark.parametrize(
    ("output", "error"),
    [
        (
            "> Could not GET 'https://repo/a.pom'. Received status code 503 from server",
            TransientBuildError,
        ),
        ("> Could not GET 'https://repo/a.pom'. Received status code 401 from server", BuildError),
        ("java.net.SocketTimeoutException: Connect timed out", TransientBuildError),
        ("Timeout waiting to lock journal cache", TransientBuildError),
        ("> Java heap space", OutOfMemory),
        ("e: file:///A.kt:3:1 Unresolved reference 'b'", BuildError),
        ("> SDK location not found.", BuildError),
        ("> Could not get unknown property 'x' for project ':store'", BuildError),
    ],
)
def test_only_what_may_pass_is_retried(output, error):
    found = diagnose(1, f"* What went wrong:\nExecution failed.\n{output}\n", FAILURES)
    assert isinstance(found, error)
    assert isinstance(found, TransientBuildError) is (error is not BuildError)
    assert output in str(found)


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"variants": [], "libraries": ["/source/lib"]}, "Name one of these: lib."),
        ({"variants": ["debug"], "variant": None}, "has no variant release"),
        ({"aars": ["/source/absent.aar"]}, "made no AAR of the variant release"),
    ],
)
def test_a_build_without_the_wanted_aar(tmp_path, fields, text):
    write(tmp_path, {"report.json": json.dumps(report(**fields))})
    with pytest.raises(BuildError, match=text):
        read_report(tmp_path / "report.json", Path("/source"), "app", "release")


def test_a_sibling_module_warns_until_the_project_names_it():
    core = [Declared(project=":core", artifact="core", scope="compile")]
    (warning,) = for_pom(core, (), OURS)[1]
    assert "the module :core as org.example:core:1.0" in warning
    assert for_pom(core, [Dependency.model_validate("org.other:core:2")], OURS) == ([], [])


def test_a_range_is_written_for_maven():
    (found,), _ = for_pom([Declared(**FBJNI | {"version": "]1,2["})], (), OURS)
    assert found.version == "(1,2)"


@pytest.mark.parametrize(("lack", "text"), [("version", "no version"), ("group", "cannot name")])
def test_a_dependency_that_no_app_could_resolve(lack, text):
    with pytest.raises(PackageError, match=text):
        for_pom([Declared(**FBJNI | {lack: None})], (), OURS)


def test_symbols_come_only_from_the_very_library_that_is_shipped(tmp_path):
    right, other = (library(defining(*names), "-g") for names in ("a", "abc"))
    write(tmp_path, {"build/release/x86_64/libx.so": right, "build/debug/x86_64/libx.so": other})
    sh(need("llvm-objcopy"), "--strip-all", "build/release/x86_64/libx.so", "x.so", cwd=tmp_path)
    aar = make_aar(tmp_path / "x.aar", {X: (tmp_path / "x.so").read_bytes()})
    assert unstripped_libraries(aar, tmp_path / "build") == {
        "x86_64/libx.so": tmp_path / "build/release/x86_64/libx.so"
    }


@given(st.lists(st.sampled_from([b"package ", b"a.b", b"..", b"/*", b"*/", b"//", b"\n", b"\xff"])))
def test_two_sources_of_one_name_both_stay_inside_the_jar(tmp_path, pieces):
    names = ("common/A.kt", "android/A.kt")
    write(tmp_path, dict.fromkeys(names, b"".join(pieces)))
    made = Report(**report(sources=[tmp_path / name for name in names]))
    with zipfile.ZipFile(sources_jar(made, tmp_path, tmp_path / "x.jar")) as jar:
        inside = [name for name in jar.namelist() if not {"", ".."} & set(name.split("/"))]
    assert len(inside) == 2
