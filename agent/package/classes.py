"""The Java half: javac and javadoc, each run once for the same sources."""

import re
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import structlog

from agent import __version__, files
from agent.errors import PackageError, ToolError
from agent.package.archive import Content, write_zip
from agent.package.blueprint import Blueprint
from agent.package.sources import ANDROID_PACKAGES, GET_ANDROID_JAR, Sources, gather
from agent.process.tool import Completed
from agent.store.cache import Cache
from agent.tasks import lock_for
from agent.threads import file_errors, in_thread

log = structlog.get_logger()

_JAVAC_FLAGS = ("-g", "-proc:none", "-implicit:none", "-nowarn", "-Xlint:-options")
_JAVADOC_FLAGS = (
    *("-quiet", "-notimestamp", "-Xdoclint:none"),
    *("-docencoding", "UTF-8", "-charset", "UTF-8"),
)
_NO_JAVADOC = b"There is no generated documentation for this version. See the sources jar.\n"
_QUOTED_ERRORS = 5


@dataclass(frozen=True)
class Classes:
    jar: Path
    sources: Path  # the sources jar
    jni_headers: Path  # the folder that `javac -h` wrote
    warnings: tuple[str, ...] = ()


async def compile_java(
    blueprint: Blueprint, cache: Cache, *, desktop: bool = False, fresh: bool = False
) -> Classes:
    """Compile the AAR's classes, or the desktop JAR's. `fresh` trusts nothing in the cache."""
    sources = await in_thread(partial(gather, blueprint, desktop=desktop))
    key = files.digest(__version__, _JAVAC_FLAGS, sources.key)
    # Variants usually share their Java, so the second one waits for the first one's javac.
    async with lock_for(cache.root, key):
        folder = None if fresh else await in_thread(partial(_cached_classes, cache, key))
        if folder is None:
            async with scratch_folder(cache) as scratch:
                await _javac(sources, scratch)
                folder = await in_thread(partial(_store_classes, sources, scratch, cache, key))
    return Classes(
        folder / "classes.jar", folder / "sources.jar", folder / "headers", sources.warnings
    )


async def javadoc_jar(blueprint: Blueprint, cache: Cache, *, desktop: bool = False) -> Path:
    """Where javadoc fails, the jar only holds a note: repositories ask for one all the same."""
    sources = await in_thread(partial(gather, blueprint, desktop=desktop))
    key = files.digest(__version__, _JAVADOC_FLAGS, sources.key)
    if jar := await in_thread(partial(cache.get, "javadoc", key)):
        return jar
    async with scratch_folder(cache) as scratch:
        documented = await _javadoc(sources, scratch)

        def store() -> Path:
            jar = scratch / "javadoc.jar"
            if documented:
                write_zip(jar, files.files_under(scratch / "pages"))
            else:
                write_zip(jar, {"README.txt": _NO_JAVADOC})
            return cache.put("javadoc", key if documented else "none", jar)

        return await in_thread(store)


@asynccontextmanager
async def scratch_folder(cache: Cache) -> AsyncIterator[Path]:
    """`Cache.scratch`, with its many files removed off the loop."""
    with file_errors(), ExitStack() as stack:
        try:
            yield stack.enter_context(cache.scratch()).absolute()
        finally:
            await in_thread(stack.close)


async def _javac(sources: Sources, scratch: Path) -> None:
    for folder in ("classes", "made/headers"):
        (scratch / folder).mkdir(parents=True)
    if sources.jdk is None:
        return
    outputs: list[str | Path] = ["-d", scratch / "classes", "-h", scratch / "made/headers"]
    arguments = [*_JAVAC_FLAGS, *outputs, *await in_thread(partial(sources.stage, scratch))]
    done = await sources.jdk.run("javac", arguments, cwd=sources.tree, scratch=scratch)
    if done.code != 0:
        raise PackageError(_explain(done, sources, scratch))


async def _javadoc(sources: Sources, scratch: Path) -> bool:
    if sources.jdk is None:
        return False
    inputs = await in_thread(partial(sources.stage, scratch))
    arguments = [*_JAVADOC_FLAGS, "-d", scratch / "pages", *inputs]
    try:
        done = await sources.jdk.run("javadoc", arguments, cwd=sources.tree, scratch=scratch)
        if done.code == 0:
            return True
        reason = _quote_errors(done)
    except ToolError as error:
        reason = str(error)
    log.warning("javadoc failed, so the javadoc jar holds no pages", reason=reason)
    return False


def _cached_classes(cache: Cache, key: str) -> Path | None:
    """The entry is a pointer to a folder named by its content, which a fresh compile can move."""
    pointer = cache.get("javac", key)
    name = pointer.read_bytes().decode(errors="replace") if pointer else ""
    folder = cache.get("classes", name) if name.isalnum() else None
    return folder if folder and _folder_digest(folder) == name else None


def _store_classes(sources: Sources, scratch: Path, cache: Cache, key: str) -> Path:
    made = scratch / "made"
    texts: dict[str, Content] = {**sources.written, **sources.generated}
    write_zip(made / "classes.jar", files.files_under(scratch / "classes"))
    write_zip(made / "sources.jar", texts)
    name = _folder_digest(made)
    if (old := cache.get("classes", name)) and _folder_digest(old) != name:
        files.remove(old)
    folder = cache.put("classes", name, made)
    (scratch / "pointer").write_text(name)
    cache.put("javac", key, scratch / "pointer")
    return folder


def _folder_digest(folder: Path) -> str:
    contents = files.files_under(folder)
    return files.digest({name: files.file_digest(path) for name, path in contents.items()})


def _explain(done: Completed, sources: Sources, scratch: Path) -> str:
    quoted = _quote_errors(done).replace(f"{scratch}/", "")
    lines = [f"javac failed:\n{quoted}"]
    has_android = any(jar.name == "android.jar" for jar in sources.class_path)
    if re.search(r"release version \d+ not supported|invalid flag: --release", done.stderr):
        lines.append(
            f"This JDK cannot compile for Java {sources.release}. "
            "Change `java_release`, or point JAVA_HOME at another JDK."
        )
    elif re.search(f"package {ANDROID_PACKAGES}|NativeHandles", quoted) and not has_android:
        lines.append(f"These sources need android.jar. {GET_ANDROID_JAR}")
    elif re.search(r"not supported in -source|use -source \d+ or higher", done.stderr):
        lines.append(f"`java_release` is {sources.release}; raise it to use newer Java.")
    elif re.search(r"package \S+ does not exist", done.stderr):
        lines.append("Add the package's root to `java`, or its jar to `jars`.")
    return "\n".join(lines)


def _quote_errors(done: Completed) -> str:
    """The first errors, each with its source line and details. Later ones mostly follow on."""
    output = done.stderr or done.text[:4000] or f"exit {done.code}, with no output"
    starts = r"(?m)^(?=\S.*:\d+: (?:error|warning): |error: |warning: |Note: |\d+ errors?$)"
    blocks = [block.removeprefix("./").rstrip() for block in re.split(starts, output)]
    errors = [block for block in blocks if "error: " in block.partition("\n")[0]] or [output]
    lines = [line[:300] for block in errors[:_QUOTED_ERRORS] for line in block.splitlines()[:8]]
    if len(errors) > _QUOTED_ERRORS:
        lines.append(f"... and {len(errors) - _QUOTED_ERRORS} more errors")
    return "\n".join(lines)
