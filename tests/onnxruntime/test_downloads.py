"""The mirror of cmake/deps.txt. The stand-in's CMake reads it the way upstream's does."""

from collections import Counter

import pytest

from agent.recipes.onnxruntime.downloads import listed
from tests.support.machine import write
from tests.support.project import git


def test_each_archive_is_downloaded_once_or_else_left_to_the_builds(warm, archives):
    ort = warm
    ort.settings(build_abis=["x86", "x86_64"])
    names = ("abseil", "refused", "corrupt", "dawn", "own")
    write(ort.source, {"cmake/deps.txt": "".join(map(archives.offer, names))})
    archives.for_agent = {"refused.zip": None, "corrupt.zip": b"something else"}
    own = {f"mirror/{archives.host}/v1/own.zip": archives.files["own.zip"]}
    write(ort.source, own | {".git/info/exclude": "mirror/\n"})

    log = ort.package(env=archives.env).stderr

    assert Counter(archives.requests) == {
        ("abseil.zip", "agent"): 1,
        ("refused.zip", "agent"): 1,
        ("refused.zip", "build"): 2,
        ("corrupt.zip", "agent"): 1,
        ("corrupt.zip", "build"): 2,
        ("dawn.zip", "build"): 2,  # which the real tree would not ask for, without --use_webgpu
    }
    assert "the server answered 404" in log and "its SHA-1 is" in log


@pytest.mark.heavy
def test_later_runs_download_nothing_and_leave_no_links_in_the_tree(warm, archives):
    ort = warm
    write(ort.source, {"cmake/deps.txt": archives.offer("abseil")})
    before = git(ort.source, "status", "--porcelain")
    for flags in ([], ["--config=Debug"], ["--clean"], ["--in-place"]):
        ort.package(*flags, env=archives.env)
    assert archives.requests == [("abseil.zip", "agent")] and len(ort.calls()) == 4
    assert git(ort.source, "status", "--porcelain") == before
    assert not (ort.source / "mirror").exists()


def test_only_https_urls_that_stay_in_the_mirror_are_taken(tmp_path):
    urls = ["https://127.0.0.1/a.zip", "https://127.0.0.1/../../b", "https:///c", "../local.zip"]
    lines = [f"dep{index};{url};{'A' * 40}" for index, url in enumerate(urls)]
    write(tmp_path, {"cmake/deps.txt": "\r\n".join([f"#{lines[0]}", *lines, "broken", ""])})
    assert [(a.name, a.path, a.sha1) for a in listed(tmp_path)] == [
        ("dep0", "127.0.0.1/a.zip", "a" * 40)
    ]
