import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.errors import PackageError
from agent.model import host_target
from agent.package import smoke
from agent.package.linkage import Linkage, Names, load_names, read_names
from tests.package.jvm import desktop_jar, java, smoke_test
from tests.package.samples import entries, jar, library, result, sample
from tests.support.machine import need, sh, write

INDEX = "META-INF/native-libraries/com.example.demo"


def test_the_jar_runs_with_no_flags(project):
    assert java("-cp", project.jar, "com.example.demo.Demo").stdout == "onload\n4\n"
    found = entries(project.jar)
    assert next(iter(found)) == "META-INF/MANIFEST.MF"
    assert found["assets/greeting.txt"] == b"hello"
    assert f"com/example/demo/native/{host_target()}/libtop.so" in found
    assert b"top\tlibtop.so\tzero\tmiddle\n" in found[f"{INDEX}/{host_target()}.tsv"]


async def test_prebuilt_jars_are_merged(tmp_path, cache):
    main = f"{'long.' * 20}Main"
    plan = sample(tmp_path / "src", jars=("a.jar", "b.jar"), smoke_class=main)
    for name in "ab":
        names = ("same", "META-INF/services/S", "META-INF/A.SF", "module-info.class", f"../{name}")
        jar(plan.tree / f"{name}.jar", dict.fromkeys(names, name))
    with pytest.raises(PackageError, match=f"`smoke_class` names {main}, which is not among"):
        await desktop_jar(plan, cache, [])

    jar(plan.tree / "c.jar", {f"{main.replace('.', '/')}.class": ""})
    found = entries(await desktop_jar(plan.changed(jars=(*plan.keys["jars"], "c.jar")), cache, []))
    assert (found["same"], found["META-INF/services/S"]) == (b"a", b"a\nb")
    assert not {"META-INF/A.SF", "module-info.class", "../a"} & found.keys()
    manifest = found["META-INF/MANIFEST.MF"].decode()
    assert max(map(len, manifest.splitlines())) <= 72
    assert f"Main-Class: {main}\r\n" in manifest.replace("\r\n ", "")


@pytest.fixture(scope="module")
def foreign(tmp_path_factory):
    """Real libraries for macOS and Windows, where `a` needs `core`."""
    folder = tmp_path_factory.mktemp("foreign")
    write(folder, {"core.c": "E int core;", "a.c": "I extern int core; E int a(){ return core; }"})
    clang = (need("clang"), "-shared", "-nostdlib", "-fuse-ld=lld")
    mac = (*clang, "--target=arm64-apple-macos11", "-DE=", "-DI=")
    mac += ("-Wl,-arch,arm64,-platform_version,macos,11,11", "-mlinker-version=600")
    sh(*mac, "core.c", "-olibcore.dylib", "-install_name", "@rpath/libcore.1.dylib", cwd=folder)
    sh(*mac, "a.c", "libcore.dylib", "-oliba.dylib", cwd=folder)
    windows = (*clang, "--target=x86_64-windows-msvc", "-Wl,-noentry")
    windows += ("-DE=__declspec(dllexport)", "-DI=__declspec(dllimport)")
    sh(*windows, "core.c", "-oCORE.dll", cwd=folder)
    sh(*windows, "a.c", "CORE.lib", "-oliba.dll", cwd=folder)
    (folder / "CORE.dll").rename(folder / "core.dll")
    return folder


async def test_dependencies_are_read_from_mach_o_and_pe(project, foreign, tmp_path):
    results = [
        result(project.cache, target, {path.name: path for path in foreign.glob(pattern)})
        for target, pattern in (("osx-aarch64", "*.dylib"), ("win-x64", "*.dll"))
    ]
    out = await desktop_jar(project.plan, project.cache, results)
    found = entries(out)
    assert found[f"{INDEX}/osx-aarch64.tsv"] == b"a\tliba.dylib\tcore\ncore\tlibcore.dylib\n"
    assert found[f"{INDEX}/win-x64.tsv"] == b"core\tcore.dll\na\tliba.dll\tcore\n"
    await smoke_test(project.plan, project.cache, results)  # none is the host's


def test_a_load_command_of_a_newer_linker_is_passed_over(foreign, tmp_path):
    uuid, target_triple = (struct.pack("<2L", command, 24) for command in (0x1B, 0x39))
    data = (foreign / "liba.dylib").read_bytes()
    assert uuid in data
    (tmp_path / "liba.dylib").write_bytes(data.replace(uuid, target_triple))
    assert read_names(tmp_path / "liba.dylib").needed == ("@rpath/libcore.1.dylib",)


def test_a_dll_may_have_any_name(foreign, tmp_path):
    data = (foreign / "liba.dll").read_bytes()
    (tmp_path / "liba.dll").write_bytes(data.replace(b"CORE.dll", "é e.dll".encode()))
    assert "é e.dll" in read_names(tmp_path / "liba.dll").needed


@given(st.sampled_from(["liba.dylib", "liba.dll"]), st.data())
def test_a_damaged_library_never_breaks_the_readers(foreign, tmp_path, name, data):
    damaged = bytearray((foreign / name).read_bytes())
    for offset in data.draw(st.lists(st.integers(0, 700), max_size=40)):
        damaged[offset] = data.draw(st.sampled_from([0, 1, 255]))
    (tmp_path / name).write_bytes(damaged[: data.draw(st.none() | st.integers(0, 3000))])
    assert isinstance(read_names(tmp_path / name), Names)


def test_cycles_and_names_that_collide():
    assert Linkage({}, {"a": ["b"], "b": ["c", "a"], "c": []}).load_order("a") == ["c", "b", "a"]
    names = load_names(["libx.so.1", "libx.so", "liby.2.dylib"])
    assert names == {"libx.so": "x", "libx.so.1": "libx.so.1", "liby.2.dylib": "y"}


async def test_the_smoke_test_passes_through_the_loader_and_without_it(project, tmp_path):
    await smoke_test(project.plan, project.cache, [project.host])
    source = f"""package com.example.demo; class Demo {{ static native int origin();
        public static void main(String[] args) throws Exception {{
          System.loadLibrary("top");
          new java.io.File("{tmp_path}/ran-" + origin()).createNewFile();
          new java.util.Timer("a thread that never ends", false).schedule(
            new java.util.TimerTask() {{ public void run() {{}} }}, 0, 1000);
        }} }}"""
    tree = write(tmp_path / "src", {"java/Demo.java": source})
    plan = project.plan.changed(tree=tree, loader=False, assets=None)
    await smoke_test(plan, project.cache, [project.host])
    assert (tmp_path / "ran-4").exists()
    assert not any((project.cache.root / "scratch").iterdir())


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("int gone(); int f() { return gone(); }", "loading top: .*undefined symbol: gone"),
        ("int JNI_OnLoad() { return *(volatile int *)8; }", r"loading top: .*SIGSEGV.*JNI_OnLoad"),
        ("void _exit(int); int JNI_OnLoad() { _exit(0); }", r"loading top: .*\(exit 0\)"),
        ("int unrelated;", "running com.example.demo.Demo: .*UnsatisfiedLinkError.*origin"),
    ],
)
async def test_the_smoke_test_says_what_failed(project, tmp_path, code, message):
    top = library(tmp_path / "libtop.so", code)
    host = result(project.cache, host_target(), {top.name: top})
    with pytest.raises(PackageError, match=f"(?s)failed while {message}"):
        await smoke_test(project.plan, project.cache, [host])


async def test_a_smoke_test_that_hangs_is_ended(project, tmp_path, monkeypatch):
    monkeypatch.setattr(smoke, "TIMEOUT", 1)
    top = library(tmp_path / "libtop.so", "int pause(); int JNI_OnLoad() { for (;;) pause(); }")
    host = result(project.cache, host_target(), {top.name: top})
    with pytest.raises(PackageError, match="timed out after 1"):
        await smoke_test(project.plan, project.cache, [host])
