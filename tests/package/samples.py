"""Sample projects, build results and real libraries for the packaging tests."""

import os
import tempfile
import zipfile
from collections import namedtuple
from dataclasses import dataclass, replace
from pathlib import Path

from agent.config.pom import Pom
from agent.config.root import Limits
from agent.model import AbiResult, Coordinates, Toolchain
from agent.package.compilers import Compilers
from agent.package.export import Export
from agent.package.formats import formats_of
from agent.package.parts.base import Assembly, Contents, Identity, Stage
from agent.pipeline.drafts import Draft
from agent.plan import configuration
from agent.plan.plan import PublicationPlan
from agent.process.output import BuildLog
from agent.process.runner import Runners
from agent.recipes.request import NativeBuild
from tests.support.machine import need, sh, write

NAMESPACE = "com.example.demo"
TRIPLES = {
    "arm64-v8a": "aarch64-linux-android24",
    "x86": "i686-linux-android24",
    "x86_64": "x86_64-linux-android24",
}


@dataclass(frozen=True)
class Sample:
    """A folder of sources, and the keys of its [[project]] table."""

    tree: Path
    keys: dict
    identity: Identity

    def changed(self, tree=None, **changes):
        own = {key: changes.pop(key) for key in vars(self.identity) if key in changes}
        return Sample(tree or self.tree, self.keys | changes, replace(self.identity, **own))

    def draft(self, cache, *, desktop=False, fresh=False, results=(), compilers=None, **limits):
        keys = {"desktop": ("linux-x64",)} | self.keys
        aar, jar = formats_of(configuration.AllKeys.model_construct(**keys), [])
        kind = jar if desktop else aar
        out = Path(tempfile.mkdtemp(prefix="out-", dir=cache.root.parent))
        runners = Runners(
            log_for=lambda name: BuildLog(out / f"{name}.log", 1 << 20),
            checkout=None,
            env=dict(os.environ),
            limits=Limits(**limits),
        )
        assembly = Assembly(
            identity=self.identity,
            source=Export(self.tree),
            dependencies=keys.get("dependencies", ()),
            out=out,
            cache=cache,
            runners=runners,
            compilers=compilers or Compilers(),
            fresh=fresh,
        )
        plan = PublicationPlan(
            identity=self.identity,
            suffix=kind.suffix,
            extension=kind.extension,
            pom=Pom(),
            dependencies=(),
            native=tuple(NativeBuild(abi=each.abi, recipe=None) for each in results),
            parts=kind.parts,
        )
        return Draft(plan, assembly, Contents())

    async def finished(self, cache, results, *, desktop=False):
        draft = self.draft(cache, desktop=desktop, results=results)
        return await draft.finish({each.abi: each for each in results})


def sample(tree, files=None, version="1.2.0-SNAPSHOT", **keys):
    Path(tree).mkdir(parents=True, exist_ok=True)
    identity = Identity(Coordinates("com.example", "demo", version), NAMESPACE, 24, 34)
    return Sample(write(tree, files or {}), {}, identity).changed(**keys)


Classes = namedtuple("Classes", "jar sources jni_headers warnings")


async def compile_java(plan, cache, **options):
    made = (await plan.draft(cache, **options).advance(Stage.CLASSES)).contents
    return Classes(made.jars[0], made.attachments["sources.jar"], made.jni_headers, made.warnings)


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
    return (await plan.finished(cache, results)).contents.archive
