"""javac and javadoc, each run once for the same sources."""

import re
from dataclasses import replace
from pathlib import Path

from agent import __version__, files
from agent.errors import BuildError, PackageError
from agent.logs import log
from agent.package import java_base
from agent.package.android_api import ANDROID_PACKAGES, GET_ANDROID_JAR
from agent.package.archive import Content, write_zip
from agent.package.compilers import Call
from agent.package.parts.base import Assembly
from agent.package.sources import Sources
from agent.process.diagnostics import compiler_message
from agent.process.runner import Runner
from agent.store.cache import Cache
from agent.tasks import lock_for
from agent.threads import in_thread

_JAVAC_FLAGS = (
    *("-g", "-proc:none", "-implicit:none", "-nowarn", "-Xlint:-options"),
    "-parameters",  # without it, JDK 21 writes parameters that have no name, which crash older D8
)
_JAVADOC_FLAGS = (
    *("-quiet", "-notimestamp", "-Xdoclint:none"),
    *("-docencoding", "UTF-8", "-charset", "UTF-8"),
)
_NO_JAVADOC = b"There is no generated documentation for this version. See the sources jar.\n"


async def compile_java(sources: Sources, assembly: Assembly) -> Path:
    """A folder with classes.jar, sources.jar and headers/, which is what `javac -h` wrote."""
    cache, key = assembly.cache, await in_thread(sources.key, _JAVAC_FLAGS)
    # Variants usually share their Java, so the second one waits for the first one's javac.
    async with lock_for(cache.root, key):
        if not assembly.fresh and (folder := await in_thread(cache.get, "javac", key)):
            if sources.has(".java"):
                await note_reuse(f"java{assembly.suffix}", assembly)
            return folder
        async with cache.async_scratch() as scratch:
            for name in ("classes", "made/headers"):
                (scratch / name).mkdir(parents=True)
            flags = [*_JAVAC_FLAGS, "-d", f"{scratch}/classes", "-h", f"{scratch}/made/headers"]
            await _run("javac", flags, sources, scratch, assembly)
            return await in_thread(_store_classes, sources, scratch, cache, key)


async def note_reuse(name: str, assembly: Assembly) -> None:
    async with assembly.runners.logging(name) as output:
        output.note("aar-agent: these sources were compiled before; reusing that result")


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
            log.warning("javadoc failed, so its jar holds no pages", reason=failure)
        pages = {} if failure else await in_thread(files.files_under, scratch / "pages")
        # JDK 11 writes each index as a script, and again as a zip file that holds the time.
        pages = {name: page for name, page in pages.items() if not name.endswith("-index.zip")}
        await in_thread(write_zip, scratch / "jar", pages or {"README.txt": _NO_JAVADOC})
        return await in_thread(cache.put, "javadoc", key if pages else "none", scratch / "jar")


async def _run(
    program: str, flags: list[str], sources: Sources, scratch: Path, assembly: Assembly
) -> str | None:
    """A failure of javac is raised. One of javadoc, which ends no run, is returned."""
    if sources.jdk is None or not sources.has(".java"):
        return None
    arguments = [
        *(*flags, "-encoding", "UTF-8", "-classpath", sources.class_path(scratch)),
        *("-sourcepath", sources.listed([scratch / "visible"])),
        *await in_thread(sources.stage, scratch, ".java"),
    ]
    name = program.replace("javac", "java") + assembly.suffix  # as the step is called
    reads, android = sources.compiler_reads(), sources.platform
    async with (
        assembly.compilers.turns,
        assembly.runners.open(name, sources.tree, 1800, reads=reads) as run,
    ):
        base = None
        if android and android.has_java:
            base = await _java_base(sources, android.jar, assembly.cache, run)
        arguments = [*_level(program, sources, base), *arguments]
        compiler, warm = run.granting(reads=filter(None, [base]), writes=[scratch]), None
        if program == "javac" and not assembly.fresh:
            warm = await assembly.compilers.run_warm(run, Call(sources.jdk, arguments, scratch))
        code, output = warm or await sources.jdk.run(compiler, program, arguments, scratch)
        if not code:
            return None
        output = output.replace(f"{scratch}/", "").strip() or f"exit {code}, with no output"
        if program == "javadoc":
            return await in_thread(compiler_message, program, output)
        advice = _advice(output, sources, assembly)
        raise PackageError(await in_thread(compiler_message, program, output, advice))


def _level(program: str, sources: Sources, java_base_jar: Path | None) -> list[str]:
    """The flags that choose the language level, and where `java.*` comes from."""
    release = str(sources.release)
    if not java_base_jar:
        return ["--release", release]
    base = sources.listed([java_base_jar])
    # As in Gradle, `+` on strings does not become a call that Android lacks.
    target = ["-target", release, "-XDstringConcat=inline"] if program == "javac" else []
    if sources.release == 8:
        return ["-source", release, *target, "-bootclasspath", base]
    return ["-source", release, *target, "--system", "none", "--module-path", base]


async def _java_base(sources: Sources, android_jar: Path, cache: Cache, run: Runner) -> Path:
    assert sources.jdk
    content = await in_thread(files.remembered_digest, android_jar)
    key = files.digest(content, sources.jdk.identity, __version__)
    async with lock_for(cache.root, key):
        if not (folder := await in_thread(cache.get, "java-base", key)):
            async with cache.async_scratch() as scratch:
                arguments = await in_thread(java_base.stage, android_jar, scratch)
                there = replace(run, cwd=scratch).granting(writes=[scratch])
                code, output = await sources.jdk.run(there, "javac", arguments, scratch)
                if code:
                    advice = (
                        f"javac cannot take `java.*` from {android_jar}. "
                        'Name another `android_jar`, or set java_api = "jdk".'
                    )
                    raise PackageError(compiler_message("javac", output, advice))
                classes = await in_thread(files.files_under, scratch / "classes")
                await in_thread(write_zip, scratch / "made/java.base.jar", classes)
                folder = await in_thread(cache.put, "java-base", key, scratch / "made")
    return folder / "java.base.jar"


def _store_classes(sources: Sources, scratch: Path, cache: Cache, key: str) -> Path:
    made = scratch / "made"
    texts: dict[str, Content] = {**sources.prebuilt, **sources.written, **sources.generated}
    kotlin = files.files_under(sources.kotlin_classes) if sources.kotlin_classes else {}
    classes = {**sources.resources, **kotlin, **files.files_under(scratch / "classes")}
    write_zip(made / "classes.jar", classes)
    write_zip(made / "sources.jar", texts)
    return cache.put("javac", key, made)


def _advice(output: str, sources: Sources, assembly: Assembly) -> str:
    too_new = r"release version \d+ not supported|invalid (flag: --release|\w+ release)"
    if re.search(too_new, output):
        return (
            f"This JDK cannot compile for Java {sources.release}. "
            "Change `java_release`, or point JAVA_HOME at another JDK."
        )
    if re.search(f"package {ANDROID_PACKAGES}|NativeHandles", output) and not sources.platform:
        return f"These sources need android.jar. {GET_ANDROID_JAR}"
    if re.search(r"not supported in -source|use -source \d+ or higher", output):
        return f"`java_release` is {sources.release}; raise it to use newer Java."
    if sources.platform and re.search(rf"package (java\.|{ANDROID_PACKAGES})", output):
        return (
            f"{sources.platform.jar} lacks that. Install a newer platform and name it in "
            '`compile_sdk`, or set java_api = "jdk" to take `java.*` from the JDK.'
        )
    if re.search(r"(variable|class) BuildConfig\b", output):
        return "Set `build_config = true`."
    if re.search(r"package R does not exist|class R\b", output):
        return "Name the folder of the resources in `res`, and check `namespace`."
    if re.search(r"package \S+ does not exist", output):
        return missing_package_advice(sources, assembly)
    if "cannot find symbol" in output and sources.platform:
        return sources.platform.advice or ""
    return ""


def missing_package_advice(sources: Sources, assembly: Assembly) -> str:
    if assembly.dependencies and not sources.libraries:
        return 'To compile against `dependencies`, add repositories = ["google", "central"].'
    return (
        "Add the package's root to `java`, or its library to `dependencies`, with the "
        "`repositories` that have it."
    )
