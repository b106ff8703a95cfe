"""NativeLoader in real JVMs. Copies of a library answer with the number of their step."""

import pytest

from agent.model import host_target
from tests.package.jvm import java, libraries
from tests.package.samples import compile_java, entries, jar
from tests.support.machine import need, sh, write

NATIVE = "-Dcom.example.demo.native"
RESOURCES = f"com/example/demo/native/{host_target()}"


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    root = tmp_path_factory.mktemp("copies")
    return {step: libraries(root / str(step), step)["libtop.so"] for step in (2, 3, 5)}


@pytest.fixture
def demo(project, tmp_path):
    """Runs the demo, and checks that it leaves no temporary file however it ends."""
    temporary = tmp_path / "tmp"
    temporary.mkdir()

    def run(*args, jar=project.jar, fails=False):
        flags = [arg for arg in args if arg.startswith("-D")]
        steps = [arg for arg in args if arg not in flags]
        done = java(f"-Djava.io.tmpdir={temporary}", *flags, "-jar", jar, *steps)
        assert bool(done.returncode) == fails, done.stdout + done.stderr
        assert list(temporary.iterdir()) == []
        return done.stderr if fails else done.stdout.splitlines()

    return run


def test_the_first_place_that_is_set_wins(demo, copies):
    places = [
        f"{NATIVE}.top.skip=TRUE",
        f"{NATIVE}.path={copies[2].parent}",
        f"{NATIVE}.top.path={copies[3]}",
        f"-Djava.library.path={copies[5].parent}",
    ]
    assert demo(*places, "load:top", "files") == []
    assert demo(*places[1:], "load:top", "call", "files") == ["onload", "2"]
    assert demo(*places[2:]) == ["onload", "3"]
    assert demo(*places[3:], f"{NATIVE}.top.skip=false") == ["onload", "4"]


def test_the_library_path_comes_last(demo, project, copies, tmp_path):
    contents = entries(project.jar)
    del contents[f"{RESOURCES}/libtop.so"]
    without = jar(tmp_path / "without.jar", contents)
    assert demo(f"-Djava.library.path={copies[5].parent}", jar=without) == ["onload", "5"]


def test_dependencies_are_extracted_into_one_private_folder(demo):
    assert demo("load:middle", "load:top", "load:top", "files") == [
        "onload",
        "[OWNER_READ, OWNER_WRITE, OWNER_EXECUTE]",
        "[libmiddle.so, libtop.so, libzero.so.1]",
    ]


def test_a_folder_need_not_hold_the_dependencies(demo, copies, tmp_path):
    folder = write(tmp_path / "only", {"libtop.so": copies[2].read_bytes()})
    assert demo(f"{NATIVE}.path={folder}") == ["onload", "2"]


def test_threads_that_race_load_once(demo):
    *answers, _, files = demo("race", "files")
    assert answers == ["onload", *"4" * 8]
    assert files == "[libmiddle.so, libtop.so, libzero.so.1]"


def test_a_provider_is_extracted_beside_the_others_and_not_loaded(demo, copies):
    *answers, _, files = demo("load:gpu", "provider:top", "provider:gpu", "provider:npu", "files")
    assert answers == ["true", "true", "false"]
    assert files == "[libgpu.so, libmiddle.so, libtop.so, libzero.so.1]"
    assert demo(f"{NATIVE}.path={copies[2].parent}", "provider:top", "files") == ["true"]


def test_android_only_asks_the_system(demo, copies):
    android = "set:java.vendor:The Android Project"
    flags = (f"{NATIVE}.gone.skip=true", f"-Djava.library.path={copies[5].parent}")
    assert demo(android, "provider:gpu", "files") == ["false"]
    assert "no gpu in java.library.path" in demo(android, "load:gpu", fails=True)
    assert "no gone in java.library.path" in demo(*flags, android, "load:gone", fails=True)


def test_a_failure_lists_each_place(demo):
    lines = demo("-Djava.library.path=/nowhere", "load:gone", fails=True).splitlines()
    assert lines[0].endswith(
        f"UnsatisfiedLinkError: Cannot load the native library 'gone' on {host_target()}. Tried:"
    )
    assert lines[1:5] == [
        f"  {NATIVE}.gone.skip: not true",
        f"  {NATIVE}.path: not set",
        f"  {NATIVE}.gone.path: not set",
        f"  the resource /{RESOURCES}/libgone.so: not on the class path",
    ]
    assert lines[5].startswith("  java.library.path (/nowhere): no gone in")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([f"{NATIVE}.path=/nowhere"], "native.path: there is no file /nowhere/libtop.so"),
        ([f"{NATIVE}.top.path=/nowhere"], "libtop.so: passed over, since a path is set"),
        ([f"{NATIVE}.top.path={__file__}"], "invalid ELF header"),
        ([f"{NATIVE}.zero.path=/nowhere"], "library 'zero', which 'top' needs, on"),
        ([f"{NATIVE}.zero.skip=true"], "libzero.so.1: cannot open shared object file"),
        (["-Djava.io.tmpdir=/nowhere"], "cannot write under java.io.tmpdir"),
        (["load:../top"], "IllegalArgumentException: '../top' is no library name"),
        (["api:3", "api:4"], "need version 4, but the native library 'top' serves version 3"),
    ],
)
def test_errors_name_their_cause(demo, args, message):
    assert message in demo(*args, "load:top", fails=True)


@pytest.mark.parametrize(
    ("system", "machine", "folder"),
    [
        ("Mac OS X", "aarch64", "osx-aarch64"),
        ("Darwin", "x86_64", "osx-x64"),
        ("Windows 11", "x86", "win-x86"),
        ("Linux", "ppc64le", "linux-ppc64"),
        ("Linux", "loongarch64", "linux-loongarch64"),
        ("FreeBSD", "riscv64", "freebsd-riscv64"),
    ],
)
def test_each_platform_has_its_folder(demo, system, machine, folder):
    error = demo(f"set:os.name:{system}", f"set:os.arch:{machine}", "load:top", fails=True)
    assert f"the resource /com/example/demo/native/{folder}/libtop.so" in error


async def test_the_loader_is_plain_java_8_and_ships_as_source(project):
    classes = await compile_java(project.plan, project.cache)
    assert "com/example/demo/NativeLoader.java" in entries(classes.sources)
    assert [path.name for path in classes.jni_headers.iterdir()] == ["com_example_demo_Demo.h"]
    listing = sh(need("javap"), "-v", "-cp", classes.jar, "com.example.demo.NativeLoader")
    assert "public static void load(java.lang.String)" in listing
    assert "major version: 52" in listing
    assert "java/nio" not in listing
    assert not any("NativeHandles" in name for name in entries(classes.jar))
    assert classes.warnings[0].startswith("NativeHandles is left out: it needs android.jar.")
