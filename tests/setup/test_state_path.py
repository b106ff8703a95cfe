"""Odd characters in the state folder's path work, or are refused where they cannot."""

import zipfile

import pytest

from agent.model import host_target
from tests.onnxruntime.stand_in import PARAMS
from tests.setup.test_check import as_cmake, assert_found, problems
from tests.support.machine import agent, need, sh, write
from tests.support.ndk import ndk_project

TOP = 'state_dir = "${STATE}"'


@pytest.fixture
def place(tmp_path, monkeypatch):
    """Through a variable, since TOML cannot hold a name that is not UTF-8."""
    return lambda name: monkeypatch.setenv("STATE", str(tmp_path / name))


async def of_state(project):
    return [line for line in await problems(project) if " state: " in line]


@pytest.mark.parametrize(
    ("name", "keys", "params", "part"),
    [
        ("a;b", "", [], "';'"),
        ('a"b', "", [], "'\"'"),
        ("a\\b", "", [], r"'\\'"),
        ("a|b", "", [], "'|'"),
        ("a\rb", "", [], r"'\r'"),
        ("a$(b)", "", [], "'$(b)'"),
        ("a$b", "", [], "'$b'"),
        ("a$b", "compiler_cache = false", [], None),
        ("a:b", "", [], None),
        ("a:b", "", ["-GUnix Makefiles"], "':'"),
        ("a[b", "", ["-GUnix Makefiles"], "'['"),
        ("a:b", f'desktop = ["{host_target()}"]', [], "':'"),
        ("a\udcffb", "", [], None),
        ("a\udcffb", "loader = true", [], "the byte 0xff"),
    ],
    ids=ascii,
)
async def test_check_refuses_only_what_cannot_work(project, place, name, keys, params, part):
    need("ccache")
    place(name)
    project.configure(keys, top=TOP)
    project.settings(build_params=params)
    as_cmake(project)
    expected = [f"failed state: has {part} in its path"] if part else []
    assert_found(await of_state(project), *expected)


@pytest.mark.parametrize(("recipe", "part"), [("ndk-build", " "), ("cargo", ":")])
async def test_make_and_cargo_have_their_own_obstacles(project, place, recipe, part):
    place(f"a{part}b")
    project.commit({"jni/Android.mk": "", "Cargo.toml": ""})
    project.configure(top=TOP)
    text = project.config.read_text().replace('command = ["./build.sh"]', f'recipe = "{recipe}"')
    project.config.write_text(text)
    assert_found(await of_state(project), f"failed state: which {recipe} cannot build under")


async def test_onnx_runtime_takes_less(project, place):
    project.configure(top=TOP)
    text = project.config.read_text().replace('command = ["./build.sh"]', 'recipe = "onnxruntime"')
    project.config.write_text(text)
    project.settings(build_params=PARAMS)
    place("a b#,=é")
    assert await of_state(project) == []
    place("a(b")
    assert_found(await of_state(project), "failed state: '(' in its path, which ONNX Runtime")


async def test_a_command_is_only_warned(project, place):
    place("a;b")
    project.configure(top=TOP)
    assert_found(await problems(project), "warning state: The command may fail.")
    assert (await project.run()).state == "succeeded"


def test_build_prints_a_path_that_is_not_utf8(project, place):
    place("a\udcffb")
    project.configure(top=TOP)
    done = project.cli("build", env={"PYTHONIOENCODING": "utf-8:strict"}, errors="surrogateescape")
    assert done.returncode == 0
    assert "a\udcffb/maven" in done.stdout


async def test_a_line_break_is_refused_at_once(project, place):
    place("a\nb")
    project.configure(top=TOP)
    assert_found(await problems(project), "invalid configuration: has a line break")
    flags = ["--temporal", "127.0.0.1:1", "--state-dir", project.root / "a\nb"]
    done = agent("worker", *flags, env={"AAR_AGENT_TOKEN": "a-worker-token"})
    assert done.returncode == 2
    assert "has a line break" in done.stderr


async def test_the_rest_builds_with_cmake_and_stays_out_of_the_library(tmp_path, place):
    lists = "cmake_minimum_required(VERSION 3.19)\nproject(t C)\nadd_library(tiny SHARED tiny.c)\n"
    source = "const char *where(void) { return __FILE__; }\n"
    project = ndk_project(tmp_path, {"CMakeLists.txt": lists, "tiny.c": source})
    project.config.write_text(f"{TOP}\n{project.config.read_text()}compiler_cache = false\n")
    place("odd é#,:'&()*?<>$-[\t\udcff")
    assert await problems(project) == []
    run = await project.run()
    assert run.state == "succeeded", run.error
    with zipfile.ZipFile(run.artifact.path) as aar:
        assert b"odd " not in aar.read("jni/x86_64/libtiny.so")


async def test_a_run_is_refused_before_it_compiles(project, place):
    place("a;b")
    project.configure(top=TOP)
    as_cmake(project)
    run = await project.run()
    assert "has ';' in its path, which CMake cannot build under" in run.error


async def test_javac_copes_with_a_colon_and_stripping_with_a_percent_sign(project, place):
    classes = write(project.root / "classes", {"D.java": "package dep; public class D {}"})
    sh(need("javac"), "--release", "8", "-d", classes, classes / "D.java")
    with zipfile.ZipFile(project.source / "dep.jar", "w") as jar:
        jar.write(classes / "dep/D.class", "dep/D.class")
    project.commit({"java/A.java": "public class A { dep.D d; }"})
    project.hook('cd "$AAR_OUT"; cp "$OLDPWD/tiny.c" .; AAR_OUT=.')  # lld cannot write below a %
    project.configure('java = ["java"]\njars = ["dep.jar"]', top=TOP)
    place("a:b%c")
    run = await project.run()
    assert run.state == "succeeded", run.error
    assert [warning for warning in run.warnings if "not stripped" in warning] == []
