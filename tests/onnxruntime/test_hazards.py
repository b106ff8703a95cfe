"""What goes wrong when builds share a tree, and what they share even without one."""

import sys

import pytest

from agent.recipes.onnxruntime.upstream import BUILD_PY
from tests.onnxruntime.stand_in import PARAMS
from tests.support.machine import wait_for, write

TWO = ["x86", "x86_64"]
# x86 is about to compile when the other ABI's Gradle deletes the JNI headers.
HEADERS_DELETED = """
if (abi, point) == ("x86", "generated"): mark("ready"); wait("cleaned")
if (abi, point) == ("x86_64", "configure"): wait("ready")
if (abi, point) == ("x86_64", "cleaned"): mark("cleaned"); wait("compiled")
if (abi, point) == ("x86", "done"): mark("compiled")
"""
CONFIG_LOCKED = "if (abi, point) == ('x86', 'sync'): mark('locked'); wait('released')"


def by_hand(ort, abi, *extra):
    where = ["--android_api=24", "--config=Release", f"--build_dir={ort.root / abi}"]
    return ort.start(sys.executable, BUILD_PY, *PARAMS, f"--android_abi={abi}", *where, *extra)


def test_in_one_tree_a_build_loses_its_jni_headers(ort):
    ort.hook(HEADERS_DELETED)
    victim, other = (by_hand(ort, abi, "--skip_submodule_sync") for abi in TWO)
    output = victim.communicate()[0]
    (ort.control / "mark-compiled").touch()
    other.communicate()
    assert "'ai_onnxruntime_OnnxRuntime.h' file not found" in output
    assert (victim.returncode, other.returncode) == (1, 0)


def test_in_one_tree_submodule_syncs_collide(ort):
    ort.add_submodule()
    ort.hook(CONFIG_LOCKED)
    holder = by_hand(ort, "x86", "--update")
    wait_for((ort.control / "mark-locked").exists)
    errors = by_hand(ort, "x86_64").communicate()[1]
    (ort.control / "mark-released").touch()
    holder.communicate()
    assert "could not lock config file" in errors


@pytest.mark.heavy
def test_package_survives_the_same_interleaving(warm):
    warm.add_submodule()
    warm.settings(build_abis=TWO)
    present = "assert (ROOT / 'cmake/external/own/file.txt').exists() and point != 'sync'"
    warm.hook(HEADERS_DELETED + present)
    run = warm.packaged("--upstream-build", "--allow=PAGE-*")
    assert [status["attempts"] for status in run["abis"].values()] == [1, 1]


@pytest.mark.heavy
@pytest.mark.parametrize(
    "params",
    [
        ["--use_vcpkg"],
        ["--use_extensions", "--extensions_overridden_path=/x", "--include_ops_by_config=ops"],
    ],
)
def test_builds_configure_in_turn_and_compile_together(warm, params):
    ort = warm
    write(ort.source, {"ops": "ai.onnx;13;Add"})
    ort.settings(*params, build_abis=TWO)
    ort.hook(
        "if point == 'configure': import fcntl; sys.held = open(CONTROL / 'shared', 'w');"
        " fcntl.flock(sys.held, fcntl.LOCK_EX | fcntl.LOCK_NB)\n"
        "if point == 'compile': meet('compiling', 2)"
    )
    run = ort.packaged(env={"VCPKG_INSTALLATION_ROOT": str(ort.root)})
    assert [status["attempts"] for status in run["abis"].values()] == [1, 1]
    assert sorted(call["argv"][-1] for call in ort.calls()) == ["--build"] * 2 + ["--update"] * 2


@pytest.mark.heavy
def test_variants_take_turns_at_the_emulator(ort):
    ort.settings("--update", "--build", "--test")
    text = ort.settings_file.read_text().replace('"--skip_tests", ', "")
    write(ort.root, {"settings/default.json": text, "settings/other.json": text})
    ort.configure()
    ort.hook(
        "if point == 'configure': os.mkdir(CONTROL / 'emulator')\n"
        "if point == 'done': os.rmdir(CONTROL / 'emulator')"
    )
    assert [run["abis"]["x86_64"]["attempts"] for run in ort.built()] == [1, 1]


@pytest.mark.heavy
def test_retries_get_their_own_gradle_home_and_fewer_jobs(ort):
    write(ort.root, {"gradle/gradle.properties": "the proxy"})
    ort.settings("--parallel", "6")
    ort.configure()
    ort.hook(
        "if first('lock'): sys.exit('Timeout waiting to lock journal cache')\n"
        "if first('memory'): sys.exit('LLVM ERROR: out of memory')"
    )

    ort.built(env={"GRADLE_USER_HOME": str(ort.root / "gradle")})

    shared, own, halved = ort.calls()
    assert shared["env"]["GRADLE_USER_HOME"] != own["env"]["GRADLE_USER_HOME"]
    with open(f"{own['env']['GRADLE_USER_HOME']}/gradle.properties") as properties:
        assert properties.read() == "the proxy"
    assert "6" in own["argv"] and "6" not in halved["argv"] and "--parallel=3" in halved["argv"]
