import json
import os
import socket
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from agent.recipes import toolchain
from agent.setup.check import check_all
from tests.support.git_server import https_server
from tests.support.machine import free_port, need, write
from tests.support.maven import MavenFolder
from tests.support.project import Project


async def problems(project):
    results = await check_all(project.config)
    return [f"{r.status} {r.check}: {r.message}" for r in results if r.status != "ok"]


def assert_found(found, *expected):
    assert len(found) == len(expected), found
    for line, words in zip(found, expected, strict=True):
        start, _, rest = words.partition(": ")
        assert line.startswith(start) and rest in line, found


def as_cmake(project):
    project.commit({"CMakeLists.txt": ""})
    text = project.config.read_text()
    project.config.write_text(text.replace('command = ["./build.sh"]', 'recipe = "cmake"'))


def with_only(tmp_path, monkeypatch, *programs):
    (folder := tmp_path / "bin").mkdir()
    for name in programs:
        (folder / name).symlink_to(need(name))
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.delenv("JAVA_HOME", raising=False)


async def test_a_sound_project_passes_and_nothing_is_written(project):
    def listing():
        return {path: path.stat().st_mtime_ns for path in project.root.rglob("*")}

    project.configure('allow = ["PAGE-*"]\n[[project.publish]]\nurl = "repository"')
    before = listing()
    assert await problems(project) == []
    assert listing() == before


async def test_the_classes_are_compiled_as_a_run_would_see_them(project):
    need("javac")
    project.commit({"java/A.java": "import android.os.Build;"})
    write(project.source, {"java/A.java": "class A { Gone gone; }"})
    project.configure('java = ["java"]')
    assert_found(await problems(project), "failed java: These sources need android.jar")
    project.configure('java = ["java"]\ntrigger = "save"')
    assert_found(await problems(project), "failed java: java/A.java:1: error: cannot find symbol")
    assert project.git("status", "--short") == "M java/A.java"


async def test_generate_can_ask_git_and_earlier_downloads_serve_offline(project):
    script = '#!/bin/sh\necho "class $(git describe --tags) {}" > "$AAR_OUT/Made.java"'
    project.commit({"generate.sh": script})
    project.git("tag", "Made")
    (maven := MavenFolder(project.root / "maven")).add("g:a:1")
    handler = partial(SimpleHTTPRequestHandler, directory=maven.folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        keys = f'repositories = "http://127.0.0.1:{server.server_port}"\ndependencies = "g:a:1"'
        project.configure(f'{keys}\ngenerate = ["./generate.sh"]')
        run = await project.run()
        server.shutdown()
    assert run.state == "succeeded", run.error
    assert await problems(project) == []


async def test_the_classes_of_a_remote_source_are_compiled(project, monkeypatch):
    need("javac")
    project.commit({"java/A.java": "class A { Gone gone; }"})
    project.git("config", "uploadpack.allowFilter", "true")
    project.git("config", "uploadpack.allowAnySHA1InWant", "true")
    with https_server(project.root, "ci:hunter22") as server:
        monkeypatch.setenv("GIT_SSL_CAINFO", str(server.ca))
        url = f"https://ci:hunter22@127.0.0.1:{server.server_port}/source"
        project.configure('java = ["java"]', source=url)
        assert_found(await problems(project), "failed java: java/A.java:1: error: cannot find")


async def test_everything_is_reported_at_once(project):
    need("javac")
    project.commit({"VERSION_NUMBER": "one two", "java/A.java": "import android.os.Build;"})
    project.commit({"verify.sh": "exit 0"})
    write(project.source, {"include/new.h": ""})
    project.settings("lite", build_abis=["arm"])
    project.settings(bild_abis=[])
    keys = 'java = ["java", "jav"]\njava_release = 99\nheaders = "include"\nassets = "tiny.c"\n'
    keys += 'allow = ["page-align"]\ncheck_command = ["./verify.sh"]\n'
    keys += '[[project.publish]]\nurl = "agent.toml/repository"\n'
    keys += f'[[project.publish]]\nurl = "http://ci:hunter22@127.0.0.1:{free_port()}/maven"\n'
    with socket.create_server(("127.0.0.1", 0)) as taken:
        project.configure(keys, limits='min_free_disk = "999TB"', port=taken.getsockname()[1])
        found = await problems(project)
    assert_found(
        found,
        "failed state: limits.min_free_disk",
        "failed listen: Change server.listen",
        "warning variant: did you mean 'build_abis'?",
        "invalid variant: unknown ABI 'arm'",
        "invalid allow: did you mean 'PAGE-ALIGN'?",
        "failed source: verify.sh is not executable",
        "failed source: has no jav. Add it, or correct `java`",
        "failed source: `assets` names tiny.c, which is no folder",
        "failed source: include is not on the main branch",
        "failed source: gives the version 'one two'",
        "failed java: cannot compile for Java 99",
        "failed publish: agent.toml is no folder",
        "failed publish: cannot connect",
    )
    assert "hunter22" not in str(found)


@pytest.mark.parametrize(
    ("keys", "code", "status"), [('headers = "x"', 1, "failed"), ("heders = 1", 2, "invalid")]
)
def test_exit_codes_and_json(project, keys, code, status):
    project.configure(keys)
    done = project.cli("check", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["ok"]) == (code, False)
    assert [c["status"] for c in report["checks"] if "headers" in c["message"]] == [status]


async def test_it_runs_beside_the_daemon(tmp_path):
    project = Project(tmp_path, port=free_port())
    with project.daemon() as daemon:
        results = await check_all(project.config)
    assert {result.status for result in results} == {"ok"}
    assert any(f"daemon (pid {daemon.process.pid})" in result.message for result in results)


async def test_sources_that_cannot_be_built(project):
    project.configure(source="nowhere")
    assert_found(await problems(project), "failed source: is not a folder")
    project.configure('branches = "trunk"')
    assert_found(await problems(project), "failed source: these in `branches`: main")
    project.configure('trigger = "commit"', source="settings")
    assert_found(await problems(project), "failed source: not the top of a git repository")
    write(project.source, {".gitignore": "made/", "made/x.h": "", "assets/new": ""})
    project.configure('trigger = "save"\nheaders = "made"\nassets = "assets"')
    assert_found(await problems(project), "failed source: made is empty or ignored")
    project.configure(top='state_dir = "."')
    assert_found(await problems(project), "invalid configuration: holds the source")


@pytest.mark.parametrize("filters", ["true", "false"])
async def test_a_remote_sources_paths_are_checked_too(project, monkeypatch, filters):
    project.commit({"VERSION_NUMBER": "1 0"})
    project.git("config", "uploadpack.allowFilter", filters)
    ssh = write(project.root, {"ssh": '#!/bin/sh\nfor last; do :; done\nexec sh -c "$last"\n'})
    monkeypatch.setenv("GIT_SSH_COMMAND", str(ssh / "ssh"))
    project.configure('assets = "gone"', source=f"ssh://localhost{project.source}")
    found = await problems(project)
    assert_found(found, "failed source: has no gone", "failed source: the version '1 0'")
    project.configure(source=f"http://me:hunter22@127.0.0.1:{free_port()}/x.git")
    found = await problems(project)
    assert_found(found, "failed source: Cannot reach")
    assert "hunter22" not in found[0]


async def test_missing_programs(project, tmp_path, monkeypatch):
    write(project.source, {".gitattributes": "*.bin filter=lfs -text\n"})
    project.commit({"java/A.java": "", "data/model.bin": ""})
    project.configure('java = "java"\ncheck_command = ["make test"]')
    with_only(tmp_path, monkeypatch, "git")
    assert_found(
        await problems(project),
        "failed source: data/model.bin is stored in Git LFS",
        "warning toolchain: x86_64: llvm-objcopy was not found",
        "failed toolchain: `check_command` starts 'make test'",
        "failed java: No JDK was found",
    )
    os.unlink(tmp_path / "bin/git")
    assert "failed git: git was not found" in (await problems(project))[0]


async def test_a_cluster_needs_no_native_toolchain_here(project, monkeypatch):
    monkeypatch.setattr(toolchain, "find_zig", lambda: None)
    as_cmake(project)
    assert_found(await problems(project), "failed toolchain: Set ANDROID_NDK_HOME")
    with socket.create_server(("127.0.0.1", 0)) as temporal:
        project.configure(top=f'[cluster]\ntemporal = "127.0.0.1:{temporal.getsockname()[1]}"')
        as_cmake(project)
        assert await problems(project) == []
    assert_found(await problems(project), "failed cluster: Cannot reach Temporal")


async def test_central_is_told_what_its_pom_lacks(project, tmp_path):
    need("gpg")
    (tmp_path / "gpg").mkdir(0o700)
    target = f'url = "http://u:token@127.0.0.1:{free_port()}"\ncentral = true\n'
    project.configure(f'[[project.publish]]\n{target}gpg_key = "none"\ngpg_home = "gpg"')
    found = await problems(project)
    assert any(line.startswith("invalid publish") and "`scm.url`" in line for line in found)
    assert found[-1].startswith("failed publish")
