"""Checks that a project's source can be read, and has what the configuration names."""

import asyncio
import json
import posixpath
import re
import shutil
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from pathspec import GitIgnoreSpec

from agent.config.project import Project
from agent.config.root import Config
from agent.errors import AgentError, ConfigError, SourceError
from agent.package.sources import ANDROID_PACKAGES, GET_ANDROID_JAR
from agent.pipeline import version
from agent.recipes.base import Variant
from agent.recipes.onnxruntime import preflight, upstream
from agent.setup import listing, tools
from agent.setup.listing import EXECUTABLE, Listing
from agent.setup.results import Note, Status
from agent.source.origin import HEADS, Origin, Refs
from agent.source.tree import is_under

_IMPORTS_ANDROID = re.compile(rf"(?m)^import\s+(static\s+)?{ANDROID_PACKAGES}\.".encode())


async def check(config: Config, project: Project, variants: list[Variant]) -> AsyncIterator[Note]:
    if project.ssh_key and not project.ssh_key.is_file():
        yield Status.FAILED, f"`ssh_key` names {project.ssh_key}, which is no file. Correct it."
    origin = Origin(project)
    refs = await origin.refs()
    with TemporaryDirectory(prefix="aar-agent-") as scratch:
        if origin.folder and _builds_saves(project, origin):
            files = await listing.saved(origin.folder)
            yield Status.OK, f"{origin.url}: the files as they are saved"
        else:
            ref = _main_branch(origin, refs)
            commit = refs.branches[ref]
            yield Status.OK, f"{origin.url}: {ref.removeprefix(HEADS)} at {commit[:10]}"
            if origin.git_dir:
                files = await listing.committed(origin.git_dir, commit)
            else:
                try:
                    files = await listing.remote(origin, ref, commit, Path(scratch))
                except SourceError as error:
                    yield Status.WARNING, f"Its paths were not checked: {error} Try a build."
                    return
        for problem in await asyncio.to_thread(list, _path_problems(project, variants, files)):
            yield Status.FAILED, problem
        async for problem in _content_problems(variants, files):
            yield Status.FAILED, problem
    if project.recipe == "onnxruntime" and project.folder and not config.cluster:
        async for note in _onnxruntime_notes(project.folder, variants):
            yield note


def _builds_saves(project: Project, origin: Origin) -> bool:
    if project.trigger == "save" and origin.git_dir == origin.folder:
        raise SourceError(f'{origin.folder} is a bare repository. Set trigger = "commit".')
    if project.trigger == "commit" and origin.is_plain_folder:
        raise SourceError(
            f"{origin.folder} is not the top of a git repository. "
            'Point `source` at the top, or set trigger = "save".'
        )
    return project.trigger == "save" or origin.is_plain_folder


def _main_branch(origin: Origin, refs: Refs) -> str:
    if (ref := origin.main_ref(refs)) in refs.branches:
        return ref
    names = ", ".join(branch.removeprefix(HEADS) for branch in list(refs.branches)[:10])
    fix = f"Name one of these in `branches`: {names}." if names else "Make a first commit."
    raise SourceError(f"{origin.url} has no branch {ref.removeprefix(HEADS)!r}. {fix}")


def _named(project: Project, variants: list[Variant]) -> Iterator[tuple[str, str | None, str]]:
    """Each key that names a path in the source, the path, and what must be there."""
    if project.recipe == "cmake":
        yield "cmake_dir", posixpath.normpath(f"{project.cmake_dir}/CMakeLists.txt"), "file"
    if project.recipe == "onnxruntime":
        yield "source", upstream.BUILD_PY, "file"
    for key, argv in (("command", project.command), ("check_command", project.check_command)):
        if argv and tools.is_in_source(argv[0]):
            yield key, posixpath.normpath(argv[0]), "program"
    for layout in (variant.layout for variant in variants):
        yield from (("java", root, "folder") for root in layout.java + (layout.desktop_java or ()))
        yield "version_file", layout.version_file, "file"
    yield "headers", project.headers, "folder"
    yield "assets", project.assets, "folder"
    yield "manifest", project.manifest, "file"
    yield from (("proguard", path, "file") for path in project.proguard)
    yield from (("jars", path, "file") for path in project.jars)


def _path_problems(project: Project, variants: list[Variant], files: Listing) -> Iterator[str]:
    for key, path, kind in dict.fromkeys(_named(project, variants)):
        if path is None or files.hides(path):
            continue
        if not files.holds(path):
            if not (project.folder and (project.folder / path).exists()):
                fix = "set `version`" if key == "version_file" else f"correct `{key}`"
                yield f"The source has no {path}. Add it, or {fix}."
            elif files.commit:
                yield f'{path} is not on the main branch. Commit it, or set trigger = "save".'
            else:
                yield f"{path} is empty or ignored, so no run sees it. Add it to git."
        elif (path in files.modes) == (kind == "folder"):
            yield f"`{key}` names {path}, which is no {kind}. Correct it."
        elif kind == "program" and files.modes[path] != EXECUTABLE:
            yield f"{path} is not executable. Run `chmod +x` on it, and commit that."
    if not project.jars and (user := _needs_android(project, variants, files)):
        yield f"{user} imports Android's classes, and there is no android.jar. {GET_ANDROID_JAR}"


def _needs_android(project: Project, variants: list[Variant], files: Listing) -> str | None:
    """Only of a local source, and by its saved files: a commit's would take a process each."""
    if not project.folder or project.android_jar or tools.android_jar(project):
        return None
    roots = {root for variant in variants for root in variant.layout.java}
    for name in files.modes:
        if name.endswith(".java") and any(is_under(name, root) for root in roots):
            path = project.folder / name
            if path.is_file() and _IMPORTS_ANDROID.search(path.read_bytes()):
                return name
    return None


async def _content_problems(variants: list[Variant], files: Listing) -> AsyncIterator[str]:
    def readable(path: str) -> bool:
        return path in files.modes and not files.hides(path)

    for name in {variant.layout.version_file for variant in variants}:
        if name and readable(name):
            data = await files.read(name)
            try:
                version.checked(data.decode(json.detect_encoding(data), "replace").strip(), name)
            except AgentError as error:
                yield str(error)
    if shutil.which("git-lfs") or not files.commit:
        return
    for name in (n for n in files.modes if n.endswith(".gitattributes") and readable(n)):
        text = (await files.read(name)).decode(errors="replace")
        folder = name.removesuffix(".gitattributes")
        spec = GitIgnoreSpec.from_lines(re.findall(r"(?m)^(\S+)\s.*\bfilter=lfs\b", text))
        below = (path.removeprefix(folder) for path in files.modes if path.startswith(folder))
        if stored := next(filter(spec.match_file, below), None):
            yield f"{folder}{stored} is stored in Git LFS, and git-lfs is missing. Install it."
            return


async def _onnxruntime_notes(folder: Path, variants: list[Variant]) -> AsyncIterator[Note]:
    """What this version of ONNX Runtime would refuse or lack on this machine."""
    for variant in variants if (folder / upstream.BUILD_PY).is_file() else []:
        try:
            for warning in await preflight.check_folder(variant.project, variant.settings, folder):
                yield Status.WARNING, f"{variant.name}: {warning}"
        except ConfigError as error:
            for problem in error.problems:
                yield Status.FAILED, f"{variant.name}: {problem}"
