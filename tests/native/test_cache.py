"""A stale hit is the worst bug: each input must cause a rebuild, and nothing else may."""

import os
import re

import pytest

from tests.support.machine import write
from tests.support.project import Project, commit, repository

JAVA = "package p; class A {{ native void {0}(); int x = {1}; }}"


async def rebuilt(project, **options):
    run = await project.run(**options)
    assert run.state == "succeeded", run.error
    return [abi for abi, status in run.abis.items() if not status.cached]


def bump_submodule(project, _):
    commit(project.source / "lib", {"f": "2"})
    project.commit({})


def make_executable(project, _):
    (project.source / "tiny.c").chmod(0o755)
    project.commit({})


def ndk(project, version):
    write(project.root / "ndk", {"source.properties": f"Pkg.Revision = {version}"})


# With what the log must name, where the build folder must be wiped.
CHANGES = {
    "source": (None, lambda p, _: p.commit()),
    "file mode": (None, make_executable),
    "submodule": (None, bump_submodule),
    "other file under a Java root": (None, lambda p, _: p.commit({"java/x.c": ""})),
    "Java outside the roots": (None, lambda p, _: p.commit({"gen/B.java": ""})),
    "ops config": (None, lambda p, _: write(p.root, {"ops": "2"})),
    "ignored version file": ("the version file", lambda p, _: p.commit({"VERSION_NUMBER": "2"})),
    "attributes": (
        "a .gitattributes file",
        lambda p, _: p.commit({".gitattributes": "*.c eol=crlf"}),
    ),
    "outside file": ("outside.h", lambda p, _: write(p.root, {"outside.h": "//"})),
    "NDK": ("the toolchain", lambda p, _: ndk(p, "28")),
    "program": ("the toolchain", lambda p, _: write(p.root, {"bin/rustc": "#!/bin/sh\n"})),
    "usual variable": ("the variable CFLAGS", lambda _, patch: patch.setenv("CFLAGS", "-O1")),
    "own variable": ("the variable FLAVOUR", lambda _, patch: patch.setenv("FLAVOUR", "x")),
    "params": ("`build_params`", lambda p, _: p.settings(**p.base | {"build_params": ["-O2"]})),
    "config": ("`config`", lambda p, _: p.settings(**p.base, config="Debug")),
    "minSdk": (
        "`android_min_sdk_version`",
        lambda p, _: p.settings(**p.base, android_min_sdk_version=26),
    ),
}


@pytest.mark.parametrize("name", CHANGES)
@pytest.mark.heavy
async def test_each_input_causes_a_rebuild(project, monkeypatch, name):
    monkeypatch.setenv("PATH", f"{project.root}/bin:{os.environ['PATH']}")
    keys = 'ndk = "ndk"\nenv = "FLAVOUR"\nignore = ["VERSION_NUMBER"]\n'
    project.configure(keys + ('java = "java"' if "Java" in name else ""))
    write(project.root, {"ops": "1", "outside.h": ""})
    ndk(project, "27")
    params = [f"-include{project.root}/outside.h"]
    project.base = {"build_params": params, "include_ops_by_config": "../ops"}
    project.settings(**project.base)
    if name == "submodule":
        project.git("submodule", "add", repository(project.root / "lib", {"f": "1"}), "lib")
    project.commit({"java/A.java": "class A {}"})
    project.hook('echo >> "$AAR_BUILD_DIR/times"')
    assert await rebuilt(project) == ["x86_64"]

    cause, change = CHANGES[name]
    change(project, monkeypatch)
    assert await rebuilt(project) == ["x86_64"]
    times = project.state / "work/tiny/default/x86_64/build/times"
    assert len(times.read_text()) == (1 if cause else 2)
    log = (project.state / "runs/2/x86_64.1.log").read_text()
    reasons = re.findall(r"emptying the build folder, because (.*) changed", log)
    assert [cause in reason for reason in reasons] == ([True] if cause else [])


async def test_hits_across_reverts_branches_ignored_files_and_added_abis(project):
    project.configure('ignore = ["docs/", "*.md"]')
    await rebuilt(project)
    project.commit()
    await rebuilt(project)
    project.git("revert", "--no-edit", "HEAD")
    project.commit({"docs/a": "", "x/README.md": ""})
    project.git("branch", "other")
    assert await rebuilt(project) == await rebuilt(project, ref="other") == []
    project.settings(build_abis=["x86_64", "x86"], android_target_sdk_version=35)
    assert await rebuilt(project) == ["x86"]
    assert project.builds == ["x86_64", "x86_64", "x86"]
    assert await rebuilt(project, clean=True) == ["x86_64", "x86"]


async def test_a_settings_file_inside_the_source_concerns_only_its_variant(project):
    project.configure('settings = "source/variants"')
    project.commit({"variants/default.json": '{"build_params": [], "build_abis": ["x86_64"]}'})
    await rebuilt(project)
    project.commit(
        {"variants/default.json": '{"build_params": [], "build_abis": ["x86_64", "x86"]}'}
    )
    assert await rebuilt(project) == ["x86"]


@pytest.mark.parametrize("headers", [False, True])
@pytest.mark.heavy
async def test_java_rebuilds_abis_only_through_changed_jni_headers(tmp_path, headers):
    keys = f'java = "java"\nallow = "JNI-MISSING"\njni_headers = {str(headers).lower()}'
    project = Project(tmp_path, files={"java/p/A.java": JAVA.format("f", 1)}, project=keys)
    project.hook('[ -z "$AAR_JNI_HEADERS" ] || cp "$AAR_JNI_HEADERS/p_A.h" "$ROOT"')
    await rebuilt(project)
    project.commit({"java/p/A.java": JAVA.format("f", 2)})
    assert await rebuilt(project) == []
    project.commit({"java/p/A.java": JAVA.format("g", 2)})
    assert await rebuilt(project) == ["x86_64"] * headers
    assert not headers or "Java_p_A_g" in (tmp_path / "p_A.h").read_text()


async def test_a_result_with_a_missing_file_is_no_hit(project):
    await rebuilt(project)
    for blob in project.state.glob("cache/blobs/*"):
        blob.write_bytes(b"")
    assert await rebuilt(project) == ["x86_64"]
