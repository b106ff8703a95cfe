"""The JVM that keeps javac and kotlinc loaded gives what a new process gives, and ends."""

import asyncio
import os
import signal
from pathlib import Path

import pytest

from agent.errors import PackageError
from agent.package.compilers import Compilers
from agent.package.kotlinc import suit_a_shared_jvm
from agent.process import leader
from agent.process.resident import Program, Resident
from agent.store.cache import Cache
from tests.package.samples import compile_java, entries, jar, sample
from tests.support.machine import TOOLS, need, sh, until, wait_for, write
from tests.support.project import Project

DEMO = "java/com/example/demo/Demo.java"
RESIDENT = "in the resident JVM"


def demo(body):
    return {DEMO: f"package com.example.demo; public class Demo {{ native int é(); {body} }}"}


def jvms(parent=None):
    below = leader.descendants(parent or os.getpid())
    commands = {pid: leader.proc_file(pid, "cmdline").split(b"\0") for pid in below}
    return [pid for pid, words in commands.items() if words[0].endswith(b"/java")]


def library(path, folder, constant):
    """Compilers copy a constant into the classes that use it."""
    source = f"package lib; public class Lib {{ public static final int N = {constant}; }}"
    sh("javac", "--release", "8", write(folder, {"lib/Lib.java": source}) / "lib/Lib.java")
    jar(path, {"lib/Lib.class": (folder / "lib/Lib.class").read_bytes()})


def made(classes):
    headers = {path.name: path.read_bytes() for path in classes.jni_headers.iterdir()}
    return classes.jar.read_bytes(), headers


async def error_of(compiling):
    with pytest.raises(PackageError) as caught:
        await compiling
    return str(caught.value)


@pytest.fixture
async def compilers():
    compilers = Compilers(resident=True)
    compilers.keep_for(1800)
    yield compilers
    await compilers.stop()
    assert not jvms()


async def test_it_gives_the_bytes_and_errors_of_a_new_javac(tmp_path, cache, compilers):
    plan = sample(tmp_path / 'a "tree" é', demo(""), java=("java",))
    await compile_java(plan, cache, compilers=compilers)
    (jvm,) = jvms()

    write(plan.tree, demo("Runnable later = () -> new Object() {}.toString();"))
    warm = await compile_java(plan, cache, compilers=compilers)
    assert made(warm) == made(await compile_java(plan, Cache(tmp_path / "cold")))

    write(plan.tree, demo("Gone gone;"))
    error = await error_of(compile_java(plan, cache, compilers=compilers))
    assert error == await error_of(compile_java(plan, cache))
    assert f"{DEMO}:1: error: cannot find symbol" in error
    assert jvms() == [jvm]

    os.kill(jvm, signal.SIGKILL)
    write(plan.tree, demo("class After {}"))
    after = await compile_java(plan, cache, compilers=compilers)
    assert "com/example/demo/Demo$After.class" in entries(after.jar)


async def test_one_that_dies_in_a_compile_leaves_it_to_a_new_javac(tmp_path, cache, compilers):
    plan = sample(tmp_path / "tree", demo(""), java=("java",))
    compiling = asyncio.create_task(compile_java(plan, cache, compilers=compilers))
    os.kill((await until(jvms))[0], signal.SIGKILL)
    assert "com/example/demo/Demo.class" in entries((await compiling).jar)
    (log,) = tmp_path.glob("out-*/java.log")
    assert "the resident JVM failed; starting javac by itself" in log.read_text()


async def test_it_ends_when_idle_or_cancelled(tmp_path, cache, compilers):
    plan = sample(tmp_path / "tree", demo(""), java=("java",))
    compiling = asyncio.create_task(compile_java(plan, cache, compilers=compilers, grace=0))
    await until(jvms)
    compiling.cancel()
    await asyncio.wait([compiling])
    assert not jvms()

    compilers.keep_for(0.01)
    await compile_java(plan, cache, compilers=compilers)
    assert any(RESIDENT in log.read_text() for log in tmp_path.glob("out-*/java.log"))
    await until(lambda: not jvms())


@pytest.mark.parametrize("options", [{"fresh": True}, {"compiler_idle": 0}], ids=str)
async def test_a_clean_build_does_without_it(tmp_path, cache, compilers, options):
    plan = sample(tmp_path / "tree", demo(""), java=("java",))
    assert entries((await compile_java(plan, cache, compilers=compilers, **options)).jar)
    assert not jvms()


def test_a_daemon_keeps_it_from_sandboxed_code_and_takes_it_along_when_killed(tmp_path):
    project = Project(tmp_path)
    project.configure('java = ["java"]\nsandbox = true')
    project.commit({"build.sh": (project.source / "build.sh").read_text().replace("echo ", ": #")})
    project.commit({DEMO: "package com.example.demo; public class Demo {}"})
    with project.daemon() as daemon:
        daemon.wait()
        assert not jvms(daemon.process.pid)

        project.configure('java = ["java"]')
        wait_for(lambda: "configuration reloaded" in daemon.log)
        daemon.wait(commit=project.commit({DEMO: "package com.example.demo; class Demo {}"}))
        (jvm,) = jvms(daemon.process.pid)
        daemon.stop(signal.SIGKILL)
        wait_for(lambda: not leader.proc_file(jvm, "cmdline"))


def test_turning_it_off_ends_it(tmp_path):
    project = Project(tmp_path, files=demo(""), project='java = ["java"]\nallow = ["JNI-MISSING"]')
    with project.daemon() as daemon:
        daemon.wait()
        assert jvms(daemon.process.pid)
        config = project.config.read_text()
        project.config.write_text(config.replace("[limits]", "[limits]\ncompiler_idle = 0"))
        wait_for(lambda: not jvms(daemon.process.pid))


async def test_one_that_fails_says_why(tmp_path):
    resident, argv = Resident(), ["sh", "-c", "echo No room for the heap. >&2"]
    assert await resident.ask(Program(argv, tmp_path, os.environ, ""), b"", grace=1) is None
    assert resident.last_words == "No room for the heap.\n"


@pytest.mark.parametrize(
    "option",
    [
        "-Xplugin=a.jar",
        "-Xjava-source-roots=java",
        "-Xklib a",
        "-e 1+1",
        "Extra.kt",
        "@more",
        "-Xrepl",
    ],
)
def test_kotlin_options_that_reach_outside_get_their_own_jvm(option):
    usual = ["-Werror", "-Xjvm-default=all", "-opt-in", "a.B", "-module-name", "a b"]
    assert suit_a_shared_jvm(usual)
    assert not suit_a_shared_jvm([*usual, *option.split()])


@pytest.mark.heavy
async def test_it_gives_the_bytes_and_errors_of_a_new_kotlinc(tmp_path, cache, compilers):
    kotlinc = Path(need(str(TOOLS / "kotlin/bin/kotlinc")))
    source = "java/com/example/demo/Words.kt"
    words = "package com.example.demo\nfun é(all: List<String>) = all.map { it.length + lib.Lib.N }"
    files = demo("Object all = WordsKt.é(null);") | {source: words}
    keys = {"java": ("java",), "kotlinc": kotlinc, "jars": ("lib.jar",)}
    plan = sample(tmp_path / "tree", files, **keys)
    for constant in (1000, 2000):  # the same path and size, with other content
        library(plan.tree / "lib.jar", tmp_path / "lib", constant)
        warm = await compile_java(plan, cache, compilers=compilers)
    assert made(warm) == made(await compile_java(plan, Cache(tmp_path / "cold")))

    write(plan.tree, {source: words.replace("length", "gone")})
    error = await error_of(compile_java(plan, cache, compilers=compilers))
    assert error == await error_of(compile_java(plan, cache))
    assert f"{source}:2:" in error
    write(plan.tree, {source: f'{words}\n@Deprecated("") fun old() = 1\nval one = old()'})
    strict = sample(plan.tree, {}, **keys, kotlin_options=("-Werror",))
    error = await error_of(compile_java(strict, cache, compilers=compilers))
    assert f"The first is {source}:4:11: warning:" in error
    logs = [log.read_text() for log in tmp_path.glob("out-*/kotlin.log")]
    assert sum(RESIDENT in log and "JVM failed" not in log for log in logs) == 4
