"""javac and javadoc, each run once for the same sources."""

import re
from pathlib import Path

from agent import files
from agent.errors import BuildError, PackageError
from agent.logs import log
from agent.package.archive import Content, write_zip
from agent.package.parts.base import Assembly
from agent.package.sources import ANDROID_PACKAGES, GET_ANDROID_JAR, Sources
from agent.store.cache import Cache
from agent.tasks import lock_for
from agent.threads import in_thread

_JAVAC_FLAGS = ("-g", "-proc:none", "-implicit:none", "-nowarn", "-Xlint:-options")
_JAVADOC_FLAGS = (
    *("-quiet", "-notimestamp", "-Xdoclint:none"),
    *("-docencoding", "UTF-8", "-charset", "UTF-8"),
)
_NO_JAVADOC = b"There is no generated documentation for this version. See the sources jar.\n"
_QUOTED_ERRORS = 5


async def compile_java(sources: Sources, assembly: Assembly) -> Path:
    """A folder with classes.jar, sources.jar and headers/, which is what `javac -h` wrote."""
    cache, key = assembly.cache, await in_thread(sources.key, _JAVAC_FLAGS)
    # Variants usually share their Java, so the second one waits for the first one's javac.
    async with lock_for(cache.root, key):
        if not assembly.fresh and (folder := await in_thread(cache.get, "javac", key)):
            return folder
        async with cache.async_scratch() as scratch:
            for name in ("classes", "made/headers"):
                (scratch / name).mkdir(parents=True)
            flags = [*_JAVAC_FLAGS, "-d", f"{scratch}/classes", "-h", f"{scratch}/made/headers"]
            if failure := await _run("javac", flags, sources, scratch, assembly):
                raise PackageError(_explain(failure, sources, scratch))
            return await in_thread(_store_classes, sources, scratch, cache, key)


async def javadoc_jar(sources: Sources, assembly: Assembly) -> Path:
    """Where javadoc fails, the jar only holds a note: repositories ask for one all the same."""
    cache, key = assembly.cache, await in_thread(sources.key, _JAVADOC_FLAGS)
    if not assembly.fresh and (jar := await in_thread(cache.get, "javadoc", key)):
        return jar
    async with cache.async_scratch() as scratch:
        flags = [*_JAVADOC_FLAGS, "-d", f"{scratch}/pages"]
        try:
            failure = await _run("javadoc", flags, sources, scratch, assembly)
        except BuildError as error:
            failure = str(error)
        if failure:
            log.warning("javadoc failed, so its jar holds no pages", reason=_quote_errors(failure))
        pages = {} if failure else await in_thread(files.files_under, scratch / "pages")
        # JDK 11 writes each index as a script, and again as a zip file that holds the time.
        pages = {name: page for name, page in pages.items() if not name.endswith("-index.zip")}
        await in_thread(write_zip, scratch / "jar", pages or {"README.txt": _NO_JAVADOC})
        return await in_thread(cache.put, "javadoc", key if pages else "none", scratch / "jar")


async def _run(
    program: str, flags: list[str], sources: Sources, scratch: Path, assembly: Assembly
) -> str | None:
    """Returns what the program printed, if it failed."""
    if sources.jdk is None:
        return None
    arguments = [*flags, *await in_thread(sources.stage, scratch)]
    name = program.replace("javac", "java") + assembly.suffix  # as the step is called
    async with assembly.compilers, assembly.runners.open(name, sources.tree, 1800) as run:
        code, output = await sources.jdk.run(run, program, arguments, scratch)
    return (output.strip() or f"exit {code}, with no output") if code else None


def _store_classes(sources: Sources, scratch: Path, cache: Cache, key: str) -> Path:
    made = scratch / "made"
    texts: dict[str, Content] = {**sources.written, **sources.generated}
    write_zip(made / "classes.jar", files.files_under(scratch / "classes"))
    write_zip(made / "sources.jar", texts)
    return cache.put("javac", key, made)


def _explain(output: str, sources: Sources, scratch: Path) -> str:
    quoted = _quote_errors(output).replace(f"{scratch}/", "")
    lines = [f"javac failed:\n{quoted}"]
    has_android = any(jar.name == "android.jar" for jar in sources.class_path)
    if re.search(r"release version \d+ not supported|invalid flag: --release", output):
        lines.append(
            f"This JDK cannot compile for Java {sources.release}. "
            "Change `java_release`, or point JAVA_HOME at another JDK."
        )
    elif re.search(f"package {ANDROID_PACKAGES}|NativeHandles", quoted) and not has_android:
        lines.append(f"These sources need android.jar. {GET_ANDROID_JAR}")
    elif re.search(r"not supported in -source|use -source \d+ or higher", output):
        lines.append(f"`java_release` is {sources.release}; raise it to use newer Java.")
    elif re.search(r"package \S+ does not exist", output):
        lines.append("Add the package's root to `java`, or its jar to `jars`.")
    return "\n".join(lines)


def _quote_errors(output: str) -> str:
    """The first errors, each with its source line and details. Later ones mostly follow on."""
    starts = r"(?m)^(?=\S.*:\d+: (?:error|warning): |error: |warning: |Note: |\d+ errors?$)"
    blocks = [block.removeprefix("./").rstrip() for block in re.split(starts, output)]
    errors = [block for block in blocks if "error: " in block.partition("\n")[0]] or [output]
    lines = [line[:300] for block in errors[:_QUOTED_ERRORS] for line in block.splitlines()[:8]]
    if len(errors) > _QUOTED_ERRORS:
        lines.append(f"... and {len(errors) - _QUOTED_ERRORS} more errors")
    return "\n".join(lines)
