"""Finds the Kotlin compiler, and runs it once for the same sources."""

import os
import re
import shutil
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agent import files
from agent.config.pom import Dependency
from agent.errors import PackageError
from agent.package.android_api import ANDROID_PACKAGES, GET_ANDROID_JAR
from agent.package.compilers import Call
from agent.package.javac import missing_package_advice, note_reuse
from agent.package.jdk import ENVIRONMENT, JVM_FLAGS, write_arguments
from agent.package.parts.base import Assembly
from agent.package.sources import Sources
from agent.process.diagnostics import compiler_message
from agent.process.runner import Runner
from agent.tasks import lock_for
from agent.threads import in_thread

STDLIB = ("org.jetbrains.kotlin", "kotlin-stdlib")
# Any other option may load code into the compiler, or name a file by its place in the source.
_SWITCH = (
    r"-(X(?![\w-]*(script|plugin|repl))[\w:+-]+"
    r"|Werror|Wextra|nowarn|progressive|java-parameters|verbose)"
)
_CHOICE = (
    r"-X?(module-name|opt-in|(language|api)-version|jvm-default|explicit-api|jsr305|lambdas"
    r"|sam-conversions|string-concat|annotation-default-target|suppress-warning|warning-level)"
)
_SUIT_A_SHARED_JVM = re.compile(rf"(({_SWITCH}|{_CHOICE}[=\0][^\0]*)(\0|$))*")


@dataclass(frozen=True)
class Kotlinc:
    home: Path
    version: str

    @property
    def jars(self) -> list[Path]:
        """What compiled Kotlin refers to."""
        return [self.home / "lib/kotlin-stdlib.jar", *self.home.glob("lib/annotations-*.jar")]

    @property
    def stdlib(self) -> Dependency:
        return Dependency(group=STDLIB[0], artifact=STDLIB[1], version=self.version)


def find_kotlinc(named: Path | None, needed_by: str) -> Kotlinc:
    """The one that was named, else that in KOTLIN_HOME, else the one on PATH. Blocks."""
    if not (place := named or os.environ.get("KOTLIN_HOME") or shutil.which("kotlinc")):
        raise PackageError(
            f"{needed_by} is Kotlin, and kotlinc is neither in KOTLIN_HOME nor on PATH. "
            "Install Kotlin's command-line compiler, or name it in `kotlinc`."
        )
    path = Path(place).resolve()
    top = path if path.is_dir() else path.parent.parent
    # Package managers put a script of their own before the real one.
    for home in (top, top / "libexec", top / "libexec/kotlin") if path.exists() else ():
        if (jar := home / "lib/kotlin-stdlib.jar").is_file() and zipfile.is_zipfile(jar):
            with zipfile.ZipFile(jar) as archive:
                manifest = archive.read("META-INF/MANIFEST.MF").decode()
            if found := re.search(
                r"Implementation-Version: (\d+\.\d+)\.(\d+(-[RB]\w+)?)", manifest
            ):
                # A build from source calls itself x.y.255, which no repository has.
                return Kotlinc(home, f"{found[1]}.{found[2].replace('255', '0')}")
    raise PackageError(
        f"{place} is no Kotlin compiler: it has no lib/kotlin-stdlib.jar beside it. Point "
        "`kotlinc` or KOTLIN_HOME at the folder that holds bin/kotlinc."
    )


async def compile_kotlin(
    kotlinc: Kotlinc, options: Sequence[str], sources: Sources, assembly: Assembly
) -> Path:
    """A folder of classes. kotlinc reads the Java sources too, but leaves them to javac."""
    cache, compiler = assembly.cache, kotlinc.home / "lib/kotlin-compiler.jar"
    content = await in_thread(files.remembered_digest, compiler)
    key = await in_thread(sources.key, [*options, content])
    name = f"kotlin{assembly.suffix}"
    async with lock_for(cache.root, key):
        if not assembly.fresh and (folder := await in_thread(cache.get, "kotlinc", key)):
            await note_reuse(name, assembly)
            return folder
        assert sources.jdk
        async with cache.async_scratch() as scratch:
            (scratch / "classes").mkdir()
            has_java = sources.platform and sources.platform.has_java
            target = "1.8" if sources.release == 8 else str(sources.release)
            arguments = [
                *("-d", scratch / "classes", "-classpath", sources.class_path(scratch)),
                *("-no-stdlib", "-no-reflect", "-jvm-target", target),
                "-no-jdk" if has_java else f"-Xjdk-release={target}",
                *options,
                *await in_thread(sources.stage, scratch, (".kt", ".java")),
                scratch / "visible",
            ]
            call, warm = Call(sources.jdk, arguments, scratch, (str(compiler), content)), None
            reads = [kotlinc.home, *sources.compiler_reads()]
            step = assembly.runners.open(name, sources.tree, 1800, reads=reads, writes=[scratch])
            async with assembly.compilers.turns, step as run:
                if not assembly.fresh and suit_a_shared_jvm(options):
                    warm = await assembly.compilers.run_warm(run, call)
                code, output = warm or await _run_cold(kotlinc, run, call)
                if code:
                    output = output.replace(f"{scratch}/", "")
                    advice = _advice(output, sources, assembly)
                    raise PackageError(await in_thread(compiler_message, "kotlinc", output, advice))
            return await in_thread(cache.put, "kotlinc", key, scratch / "classes")


def suit_a_shared_jvm(options: Sequence[str]) -> bool:
    return bool(_SUIT_A_SHARED_JVM.fullmatch("\0".join(options)))


async def _run_cold(kotlinc: Kotlinc, run: Runner, call: Call) -> tuple[int, str]:
    listing = write_arguments(call.scratch / "kotlinc.arguments", call.arguments)
    jvm = (f"-J{flag}" for flag in (*JVM_FLAGS, "-Xmx2g"))
    argv = [str(kotlinc.home / "bin/kotlinc"), *jvm, listing]
    return await run.attempt(argv, env={**ENVIRONMENT, "JAVA_HOME": str(call.jdk.home)})


def _advice(output: str, sources: Sources, assembly: Assembly) -> str:
    if not sources.platform and re.search(rf"(?m)^import {ANDROID_PACKAGES}", output):
        return f"These sources need android.jar. {GET_ANDROID_JAR}"
    if "-Werror specified" in output and (warning := re.search(r".+: warning: .+", output)):
        return f"The first is {warning[0]}"
    if re.search(r"unresolved reference.*\nimport ", output):
        return missing_package_advice(sources, assembly)
    if "unresolved reference" in output and sources.platform:
        return sources.platform.advice or ""
    return ""
