"""The mirror of cmake/deps.txt. The stand-in's CMake reads it the way upstream's does."""

import shutil
from collections import Counter

import pytest

from agent.recipes.onnxruntime import needs
from agent.recipes.onnxruntime.downloads import listed
from agent.recipes.onnxruntime.params import Params
from tests.support.machine import write
from tests.support.project import git


@pytest.mark.heavy
def test_each_archive_is_downloaded_once_or_else_left_to_the_builds(warm, archives):
    ort = warm
    ort.settings(build_abis=["x86", "x86_64"])
    names = ("abseil_cpp", "re2", "date", "json", "tensorboard", "unused_and_unknown")
    write(ort.source, {"cmake/deps.txt": "".join(map(archives.offer, names))})
    archives.for_agent = {"re2.zip": None, "date.zip": b"something else"}
    own = {f"mirror/{archives.host}/v1/json.zip": archives.files["json.zip"]}
    write(ort.source, own | {".git/info/exclude": "mirror/\n"})

    log = ort.package(env=archives.env).stderr

    assert Counter(archives.requests) == {
        ("abseil_cpp.zip", "agent"): 1,
        ("re2.zip", "agent"): 1,
        ("re2.zip", "build"): 2,
        ("date.zip", "agent"): 1,
        ("date.zip", "build"): 2,
    }
    assert "the server answered 404" in log and "its SHA-1 is" in log


@pytest.mark.heavy
def test_an_unknown_archive_is_kept_once_a_build_has_downloaded_it(warm, archives):
    ort = warm
    write(ort.source, {"cmake/deps.txt": archives.offer("new")})
    unpacked = ort.build_dir / "intermediates/x86_64/Release/_deps/new-src/file"
    ort.package(env=archives.env)
    first = unpacked.stat().st_mtime_ns

    write(ort.source, {"edit": ""})
    ort.package(env=archives.env)
    assert unpacked.stat().st_mtime_ns == first
    ort.package("--clean", env=archives.env)

    assert archives.requests == [("new.zip", "build")]
    assert len(ort.calls()) == 3


@pytest.mark.heavy
def test_submodules_that_the_build_does_not_use_are_not_fetched(ort):
    for name in ("emsdk", "libprotobuf-mutator", "onnx", "own"):
        ort.add_submodule(name)
    git(ort.root, "clone", "-q", ort.source, "clone")
    for name in ("emsdk", "libprotobuf-mutator", "onnx"):
        shutil.rmtree(ort.root / name)
    ort.source = ort.root / "clone"
    ort.hook("assert (ROOT / 'cmake/external/own/file.txt').exists()")
    assert ort.packaged()["state"] == "succeeded"

    (ort.source / "cmake/deps.txt").unlink()  # older trees take ONNX from the submodule
    assert "of the submodule cmake/external/emsdk" in ort.package(code=1).stderr


@pytest.mark.parametrize(
    ("words", "used"),
    [
        (["--skip_tests", "--target=onnxruntime"], []),
        (["--test"], ["cmake/external/onnx"]),
        (["--skip_tests", "--fuzz_testing"], ["cmake/external/libprotobuf-mutator"]),
        (["--skip_tests", "--cmake_extra_defines=X=external/onnx"], ["cmake/external/onnx"]),
    ],
)
def test_which_submodules_are_used(words, used):
    known = needs.unused_modules(Params(["--skip_tests"])).paths
    assert [path for path in known if path not in needs.unused_modules(Params(words)).paths] == used


@pytest.mark.heavy
def test_later_runs_download_nothing_and_leave_no_links_in_the_tree(warm, archives):
    ort = warm
    write(ort.source, {"cmake/deps.txt": archives.offer("re2")})
    before = git(ort.source, "status", "--porcelain")
    for flags in ([], ["--config=Debug"], ["--clean"], ["--in-place"]):
        ort.package(*flags, env=archives.env)
    assert archives.requests == [("re2.zip", "agent")] and len(ort.calls()) == 4
    assert git(ort.source, "status", "--porcelain") == before
    assert not (ort.source / "mirror").exists()


def test_only_https_urls_that_stay_in_the_mirror_are_taken(tmp_path):
    urls = ["https://127.0.0.1/a.zip", "https://127.0.0.1/../../b", "https:///c", "../local.zip"]
    lines = [f"dep{index};{url};{'A' * 40}" for index, url in enumerate(urls)]
    write(tmp_path, {"cmake/deps.txt": "\r\n".join([f"#{lines[0]}", *lines, "broken", ""])})
    assert [(a.name, a.path, a.sha1) for a in listed(tmp_path)] == [
        ("dep0", "127.0.0.1/a.zip", "a" * 40)
    ]
