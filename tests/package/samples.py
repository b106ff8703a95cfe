"""Blueprints, build results and real libraries for the packaging tests."""

import zipfile
from pathlib import Path

from agent.model import AbiResult, Coordinates, Toolchain
from agent.package import Blueprint, compile_java, write_aar
from tests.support.machine import need, sh, write

NAMESPACE = "com.example.demo"
TRIPLES = {
    "arm64-v8a": "aarch64-linux-android24",
    "x86": "i686-linux-android24",
    "x86_64": "x86_64-linux-android24",
}


def blueprint(tree, files=None, version="1.2.0-SNAPSHOT", **fields):
    Path(tree).mkdir(parents=True, exist_ok=True)
    defaults = {"namespace": NAMESPACE, "min_sdk": 24, "target_sdk": 34}
    coordinates = Coordinates("com.example", "demo", version)
    return Blueprint(tree=write(tree, files or {}), coordinates=coordinates, **defaults | fields)


def result(cache, abi, libraries, ndk=None, **groups):
    """Each group maps names to bytes or to files."""

    def add(content):
        with cache.scratch() as scratch:
            data = content if isinstance(content, bytes) else content.read_bytes()
            return cache.add_blob(write(scratch, {"file": data}) / "file")

    groups["libraries"] = libraries
    blobs = {
        key: {name: add(each) for name, each in group.items()} for key, group in groups.items()
    }
    return AbiResult(abi, Toolchain("clang", "clang", ndk), **blobs)


def library(path, code, *flags, abi=None):
    """A real shared library, for the host or for an Android ABI."""
    path.parent.mkdir(parents=True, exist_ok=True)
    target = [f"--target={TRIPLES[abi]}", "-nostdlib", "-Wl,-z,max-page-size=16384"] if abi else []
    link = ["-shared", "-fPIC", "-fuse-ld=lld", f"-Wl,-soname,{path.name}", "-o", path]
    sh(need("clang"), *target, *link, *flags, "-xc", "-", input=code)
    return path


def entries(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def jar(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return path


async def aar(plan, cache, results=()):
    out = plan.tree.with_suffix(".aar")
    await write_aar(plan, await compile_java(plan, cache), results, cache, out)
    return out
