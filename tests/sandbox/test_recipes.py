"""Each recipe, with its real tools, inside the sandbox."""

import json
import os

import pytest

from agent.model import host_target
from tests.android_gradle import sample
from tests.android_gradle.sample import GradleProject
from tests.android_gradle.test_recipe import report
from tests.native.projects import android_mk, libraries_of, module, project_of
from tests.native.test_cargo import LIBRARY, rust, workspace  # noqa: F401
from tests.native.test_cmake import LISTS
from tests.onnxruntime.checkout import aar_of
from tests.onnxruntime.server import serving
from tests.onnxruntime.stand_in import StandIn
from tests.sandbox.projects import log_of, logs_of, open_pull_request
from tests.support.elf import library, make_aar
from tests.support.machine import need, sh, write
from tests.support.project import commit, git

pytestmark = pytest.mark.heavy
ON = "sandbox = true"


def cmake_project(root, keys, more=""):
    need("bwrap")
    files = {"CMakeLists.txt": LISTS.format(default="OFF", more=more)}
    return project_of("cmake", root, files, keys)


def ccache_figure(project, name):
    stats = sh(need("ccache"), "-d", project.state / "ccaches/tiny", "--print-stats")
    return int(dict(line.split() for line in stats.splitlines())[name])


async def test_cmake_is_incremental_and_gives_the_same_bytes_as_outside(tmp_path):
    outside = libraries_of(await cmake_project(tmp_path / "a", "").run())
    project = cmake_project(tmp_path / "b", ON)
    assert libraries_of(await project.run()) == outside
    project.commit({"added.c": "int added;"})
    log = log_of(project, (await project.run()).id)
    assert "added.c.o" in log and "tiny.c.o" not in log


async def test_the_jobserver_is_there(tmp_path):
    project = cmake_project(tmp_path, ON, "add_custom_target(flags ALL ${CMAKE_SOURCE_DIR}/probe)")
    project.commit({"probe": '#!/bin/sh\ntest -p "${MAKEFLAGS##*fifo:}"\n'})
    run = await project.run()
    assert run.state == "succeeded", run.error


async def test_ccache_serves_other_variants_and_takes_nothing_from_a_pull_request(tmp_path):
    project = cmake_project(tmp_path, f"{ON}\npull_requests = true")
    project.settings("other")
    await project.run("default")
    misses = ccache_figure(project, "cache_miss")
    await project.run("other")
    assert ccache_figure(project, "cache_miss") == misses > 0

    def entries():
        return {path: path.stat().st_mtime_ns for path in project.state.glob("ccaches/**/*")}

    before = entries()
    open_pull_request(project, 1, {"added.c": "int proposed;"})
    assert b"proposed" in libraries_of(await project.run("default", ref="pr-1"))["libtiny.so"]
    assert entries() == before


async def test_java_headers_and_the_smoke_test(tmp_path):
    java = """package org.example;
        public class Tiny {
          static native int answer();
          public static void main(String[] words) {
            NativeLoader.load("tiny");
            System.out.println("sees " + new java.io.File("%s").exists() + " " + answer());
          }
        }"""
    keys = f'{ON}\njava = "java"\njni_headers = true\nloader = true\nnamespace = "org.example"\n'
    keys += f'desktop = ["{host_target()}"]\nsmoke_class = "org.example.Tiny"'
    project = cmake_project(tmp_path, keys)
    native = """#include "org_example_Tiny.h"
        jint Java_org_example_Tiny_answer(JNIEnv *env, jclass type) { return 42; }"""
    project.commit({"java/org/example/Tiny.java": java % project.config, "tiny.c": native})
    run = await project.run()
    assert run.state == "succeeded", run.error
    assert "sees false 42" in logs_of(project, run.id)["smoke.1.log"]


async def test_ndk_build(tmp_path):
    files = {"jni/Android.mk": android_mk(module("tiny", SRC_FILES="../tiny.c"))}
    assert "libtiny.so" in libraries_of(await project_of("ndk-build", tmp_path, files, ON).run())


async def test_cargo(tmp_path, rust):  # noqa: F811
    assert LIBRARY in libraries_of(await workspace(tmp_path, keys=ON).run())


def test_gradle(tmp_path):
    wrapper = f'#!/bin/sh\ntest ! -e {tmp_path}/agent.toml && exec gradle --offline "$@"\n'
    files = {"gradlew": wrapper, "build.gradle": sample.TOP, "settings.gradle": "include ':store'"}
    project = GradleProject(tmp_path, files | sample.module(), f'{ON}\nsdk = "{sample.sdk()}"')
    assert "jni/x86_64/libstore.so" in aar_of(project.build()[0])


def test_onnx_runtime_gets_its_archives_but_none_from_a_host_that_main_lacks(tmp_path):
    ort = StandIn(tmp_path)
    ort.env["STAND_IN"] = "/tmp"  # the sandbox's own
    ort.configure(f'{ON}\npull_requests = true\nenv = ["STAND_IN"]')
    with serving(tmp_path) as ours, serving(write(tmp_path / "other", {"empty": ""})) as theirs:
        commit(ort.source, {"cmake/deps.txt": ours.offer("re2")})
        (run,) = ort.built(env=ours.env)
        assert "jni/x86_64/libonnxruntime.so" in aar_of(run)
        assert ours.requests == [("re2.zip", "agent")]

        # It stops early, since CMake would try for minutes to download them itself.
        stop = {"tools/python/control.py": "raise SystemExit(127)"}
        listed = {"cmake/deps.txt": theirs.offer("re2") + theirs.offer("date")}
        head = commit(ort.source, listed | stop)
        git(ort.source, "update-ref", "refs/pull/1/head", head)
        git(ort.source, "reset", "-q", "--hard", "HEAD~")
        (run,) = ort.built("--ref", "pr-1", env=theirs.env, code=1)
        assert "exit 127" in run["error"]
        assert theirs.requests == []


async def test_the_daemon_opens_no_fifo_that_a_dependency_file_names(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")  # opening it would never return
    launcher = f"""#!/bin/sh
        "$@" || exit
        while [ "$1" != -MF ]; do shift; done
        echo "$(cut -d: -f1 "$2" | head -1): {fifo}" > "$2"
    """
    more = "set_target_properties(tiny PROPERTIES C_COMPILER_LAUNCHER ${CMAKE_SOURCE_DIR}/launcher)"
    project = cmake_project(tmp_path, ON, more)
    for change in ({"launcher": launcher}, {"added.h": ""}):
        project.commit(change)
        assert libraries_of(await project.run())


async def test_an_outside_file_that_gradle_calls_its_aar_is_not_published(tmp_path):
    outside = make_aar(tmp_path / "earlier-release.aar", {"jni/x86_64/libx.so": library()})
    said = json.dumps(report(aars=[str(outside)], build_dir="/usr"))
    files = {
        "gradlew": '#!/bin/sh\ncp "${0%/*}/report.json" "$AAR_OUT"\n',
        "store/build.gradle": "",
    }
    run = await GradleProject(tmp_path, files | {"report.json": said}, ON).run()
    assert f"names {outside} as its own, which lies outside its sandbox" in run.error


def test_check_runs_no_toolchain_that_the_source_brings(tmp_path, monkeypatch):
    rustc = '#!/bin/sh\n[ ! -e rust-toolchain.toml ] || touch "$0.obeyed"\necho /usr\n'
    programs = write(tmp_path / "bin", {"rustc": rustc, "cargo": "#!/bin/sh\n"})
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    for keys, obeys in ((ON, False), ("", True)):
        workspace(tmp_path / str(obeys), {"rust/rust-toolchain.toml": ""}, keys).cli("check")
        assert (programs / "rustc.obeyed").exists() == obeys
