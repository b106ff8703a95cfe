"""The real tree, compiled: `make test-real`. It prints the times of docs/performance.md."""

import statistics
import sys
import time
from contextlib import contextmanager

import pytest

from agent.recipes.onnxruntime.upstream import BUILD_PY, EXECUTABLES
from agent.verify.elf import parse_elf
from tests.onnxruntime.checkout import aar_of
from tests.onnxruntime.real_tree import NINJA, SMALL, RealTree
from tests.support.machine import AGENT, TOOLS, need, processor_seconds, sh, wait_for, write
from tests.support.project import Daemon, commit, git

pytestmark = [pytest.mark.real, pytest.mark.timeout(4 * 3600)]

EDITED = "onnxruntime/core/common/status.cc"
JAVA = "java/src/main/java/ai/onnxruntime/OrtEnvironment.java"
# For the builds that are not timed, since it saves over a third of their time.
UNOPTIMISED = "-O0 -g0 -DNDEBUG"
MODEL = """
<ir_version: 8, opset_import: ["" : 14]>
tiny (float[3] x) => (float[3] y) <float[3] bias = {1, 2, 3}> {
  sum = Add(x, bias)
  y = Relu(sum)
}
"""
# A minimal build reads only ONNX Runtime's own format, which its published wheel writes.
CONVERT = """
import sys, onnx.parser, onnxruntime
options = onnxruntime.SessionOptions()
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
options.optimized_model_filepath = "tiny.ort"
onnxruntime.InferenceSession(onnx.parser.parse_model(sys.argv[1]).SerializeToString(), options)
"""
PROGRAM = """
import ai.onnxruntime.*;
import java.util.*;

public class Infer {
  public static void main(String[] args) throws Exception {
    OrtEnvironment runtime = OrtEnvironment.getEnvironment();
    OnnxTensor x = OnnxTensor.createTensor(runtime, new float[] {-5, 0.5f, 4});
    try (OrtSession session = runtime.createSession("tiny.ort")) {
      System.out.println(Arrays.toString((float[]) session.run(Map.of("x", x)).get(0).getValue()));
    }
  }
}
"""


def edit(ort, number):
    """Change a string that ends up in the library, and return it."""
    marker = f"[Edit {number}]"
    text = git(ort.source, "show", f"origin/HEAD:{EDITED}")
    write(ort.source, {EDITED: text.replace("[ONNXRuntimeError]", marker) + "\n"})
    return marker.encode()


def core_of(run, abi):
    return aar_of(run)[f"jni/{abi}/libonnxruntime.so"]


def assert_is_a_sound_aar(ort, run, abi):
    assert run["warnings"] == []
    aar = aar_of(run)
    assert "headers/onnxruntime_c_api.h" in aar
    assert parse_elf(aar[f"jni/{abi}/libonnxruntime4j_jni.so"]).soname == "libonnxruntime4j_jni.so"
    ort.run(*AGENT, "verify", run["artifact"]["path"])


class Peer(RealTree):
    """build.py by itself. It builds only the core library, since the other needs Gradle."""

    def build(self):
        self.run(
            *(sys.executable, BUILD_PY, *(word for word in SMALL if word != "--build_java")),
            *("--android_api=24", "--android_abi=arm64-v8a", "--config=MinSizeRel"),
            *(f"--include_ops_by_config={self.operators}", f"--build_dir={self.build_dir}"),
            *("--skip_submodule_sync", "--target=onnxruntime"),
            env={"ANDROID_HOME": str(self.root)},
        )

    def ninja(self):
        self.run(NINJA, "-C", self.build_dir / "MinSizeRel", "onnxruntime")


@contextmanager
def timed(times):
    start = time.perf_counter()
    yield
    times.append(time.perf_counter() - start)


def published(daemon, commit_id, pause=0.05):
    def ended():
        time.sleep(pause)  # asking more often would take the compilers' time
        return [run for run in daemon.runs(commit=commit_id) if run["finished_at"]]

    (run,) = wait_for(ended, timeout=3 * 3600)
    assert run["state"] == "succeeded", run["error"]
    return run


@pytest.fixture(scope="module")
def ort(tmp_path_factory):
    """Shared, so that the desktop JAR's run finds its Android half built."""
    return RealTree(tmp_path_factory.mktemp("agent"))


def test_the_daemon_publishes_each_commit_and_compiles_only_the_edit(ort, tmp_path):
    peer, abi = Peer(tmp_path), "arm64-v8a"
    cold, cold_peer, edits, edits_peer = [], [], [], []
    ort.configure()
    before = processor_seconds("self")
    with timed(cold_peer):
        peer.build()
    peers_work = processor_seconds("self") - before
    daemon = Daemon(ort.root / "agent.toml", ort.root / "state", ort.env, program=AGENT)
    try:
        with timed(cold):
            run = published(daemon.ready(), git(ort.source, "rev-parse", "HEAD"), pause=0.5)
        print(f"\ncold: {cold[0]:.1f} s; build.py alone: {cold_peer[0]:.1f} s")
        print(f"in CPU time: {processor_seconds(daemon.process.pid):.0f} s; {peers_work:.0f} s")
        print(f"{len(ort.compiled(run, abi))} compiles; an AAR of {run['artifact']['size']} bytes")
        assert_is_a_sound_aar(ort, run, abi)

        for number in range(5):
            edit(peer, number)
            with timed(edits_peer):
                peer.ninja()
            marker = edit(ort, number)
            with timed(edits):
                run = published(daemon, commit(ort.source, {}))
            assert ort.compiled(run, abi) == ["status.cc"]
            assert marker in core_of(run, abi)
        ours, theirs = map(statistics.median, (edits, edits_peer))
        print(f"one edit: {ours:.1f} s; ninja alone: {theirs:.1f} s")

        java = (ort.source / JAVA).read_text()
        run = published(daemon, commit(ort.source, {JAVA: f"//\n{java}", "docs/new.md": ""}))
        assert run["abis"][abi]["cached"]
    finally:
        daemon.stop()


def test_package_builds_a_tag_with_its_commit_and_then_only_the_edit(tmp_path):
    abi = "x86_64"
    ort = RealTree(tmp_path)
    ort.settings(
        f"--cmake_extra_defines=CMAKE_CXX_FLAGS_MINSIZEREL={UNOPTIMISED}", build_abis=[abi]
    )
    git(ort.source, "tag", "v1.21.0")

    run = ort.packaged()

    assert_is_a_sound_aar(ort, run, abi)
    assert f"git-commit-id={run['commit'][:7]}".encode() in core_of(run, abi)
    for name in EXECUTABLES:
        assert (ort.build_dir / "intermediates/executables/MinSizeRel" / abi / name).is_file()

    marker = edit(ort, 1)
    commit(ort.source, {})
    run = ort.packaged()

    assert ort.compiled(run, abi) == ["aar_agent_build_info.c", "status.cc"]
    assert marker in core_of(run, abi)
    assert b"git-commit-id" not in core_of(run, abi)


def test_the_desktop_jar_runs_a_model(ort, tmp_path):
    sh(need(str(TOOLS / "onnx/bin/python")), "-c", CONVERT, MODEL, cwd=tmp_path)
    # The host's own compiler builds. With a prebuilt protoc it has a quarter fewer files to do.
    sh("tar", "xf", TOOLS / "onnxruntime/deps/protoc_linux_x64.tar.gz", cwd=tmp_path)
    faster = f"""
        set(CMAKE_CXX_FLAGS_MINSIZEREL "{UNOPTIMISED}" CACHE STRING "")
        set(ONNX_CUSTOM_PROTOC_EXECUTABLE "{tmp_path}/protoc_linux_x64/bin/protoc" CACHE PATH "")
    """
    file = write(tmp_path, {"faster.cmake": faster}) / "faster.cmake"
    ort.configure(f'desktop = "linux-x64"\ndesktop_toolchains = {{ linux-x64 = "{file}" }}')

    (run,) = ort.built()

    write(tmp_path, {"Infer.java": PROGRAM})
    output = sh(need("java"), "-cp", run["desktop"]["path"], "Infer.java", cwd=tmp_path)
    assert output == "[0.0, 2.5, 7.0]"
