"""How the failures that ONNX Runtime's users report are classified."""

import os
import subprocess

import pytest

from agent.errors import OutOfMemory, TransientBuildError
from agent.process.failures import diagnose
from agent.recipes.onnxruntime.recipe import OnnxRuntimeRecipe
from tests.support.machine import need, write

OPTIONS = "build [DEBUG] - Namespace(config=['Release'], note='Error 137', error: False)\n"
ENDING = """
Traceback (most recent call last):
  File "tools/ci_build/build.py", line 2630, in <module>
    sys.exit(main())
subprocess.CalledProcessError: Command '['cmake', '--build', '.']' returned non-zero exit status 1.
"""
JNI = "FAILED: libonnxruntime4j_jni.so\n"


def verdict(output):
    error = diagnose(1, OPTIONS + output + ENDING, OnnxRuntimeRecipe.failures)
    assert "Namespace" not in str(error) and "CalledProcessError" not in str(error)
    if not isinstance(error, TransientBuildError):
        return "stop", str(error)
    return "fewer jobs" if isinstance(error, OutOfMemory) else "retry", str(error)


@pytest.mark.parametrize(
    ("output", "expected", "says"),
    [
        ("CMake Error:\n  CMake 3.24 or higher is required.", "stop", "newer CMake"),
        (
            "CMake Error at _deps/psimd-src/CMakeLists.txt:1 (CMAKE_MINIMUM_REQUIRED):\n"
            "  Compatibility with CMake < 3.5 has been removed from CMake.",
            "stop",
            "CMAKE_POLICY_VERSION_MINIMUM=3.5",
        ),
        ('Each download failed!\n status_code: 35\n "SSL connect error"', "retry", "network"),
        (JNI + "> Task :compileDebugUnitTestJavaWithJavac FAILED", "stop", "UnitTestJavaWithJavac"),
        (
            JNI + "> Task :compileDebugJavaWithJavac FAILED\n> Could not GET 'https://x/y.pom'.",
            "retry",
            "Could not GET",
        ),
        (JNI + "Timeout waiting to lock journal cache", "retry", "lock"),
        (JNI + "Downloading from https://x/gradle.zip failed: timeout", "retry", "gradle.zip"),
        (
            "CMake Error at onnxruntime_java_unittests.cmake:20 (add_dependencies):\n"
            '  The dependency target "onnxruntime_providers_qnn" does not exist.',
            "stop",
            "onnxruntime_BUILD_UNIT_TESTS=OFF",
        ),
        ("ImportError: cannot import name 'parse_config' from 'util'", "stop", "parse_config"),
        ("ModuleNotFoundError: No module named 'numpy'", "stop", "cannot import a module"),
        (
            JNI + "Error: Could not find or load main class org.gradle.wrapper.GradleWrapperMain",
            "stop",
            "gradle-wrapper.jar",
        ),
        ("java.lang.NoClassDefFoundError: org/gradle/cli/X", "stop", "class is missing"),
        ("Connection reset\njava.lang.ClassNotFoundException: X", "retry", "network"),
        ("Running as root is not allowed.", "stop", "to build_params"),
        ("build.py: error: unrecognized arguments: --use_nnapy", "stop", "--use_nnapy"),
        ("error: could not lock config file .git/config: File exists", "retry", "lock"),
        ("make[2]: *** [onnxruntime.o] Error 137", "fewer jobs", "memory"),
        ("clang++: error: unable to execute command: Killed", "fewer jobs", "memory"),
        ("Timeout waiting to lock\nLLVM ERROR: out of memory", "fewer jobs", "memory"),
        ("LLVM ERROR: out of memory", "fewer jobs", "memory"),
        ("c++: fatal error: Killed signal terminated program cc1plus", "fewer jobs", "memory"),
        ("collect2: fatal error: ld terminated with signal 9 [Killed]", "fewer jobs", "memory"),
        ("clang++: error: linker command failed due to signal", "retry", "due to signal"),
    ],
)
def test_reported_failures(output, expected, says):
    action, message = verdict(output)
    assert action == expected and says in message


@pytest.mark.heavy
def test_real_failures_of_fetch_content(tmp_path, archives):
    def fetching(url, sha1):
        script = f"""
            cmake_minimum_required(VERSION 3.25)
            project(fetching NONE)
            include(FetchContent)
            FetchContent_Declare(eigen URL {url} URL_HASH SHA1={sha1} DOWNLOAD_NO_EXTRACT ON)
            FetchContent_MakeAvailable(eigen)
        """
        write(tmp_path, {"CMakeLists.txt": script})
        argv = [need("cmake"), "-S", tmp_path, "-B", tmp_path / "build", "-DCMAKE_TLS_VERIFY=OFF"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(argv, env=os.environ | archives.env, **pipes).stdout

    _, url, sha1 = archives.offer("eigen").strip().split(";")

    action, message = verdict(fetching(url, "0" * 40))
    assert action == "stop" and "wrong hash" in message and "eigen.zip" in message

    action, message = verdict(fetching(url.replace("eigen", "gone"), sha1))
    assert action == "stop" and "does not exist" in message and "gone.zip" in message

    (torn,) = tmp_path.glob("build/**/eigen-populate-prefix/src")
    write(torn, {"eigen.zip": "half a download"})
    del archives.files["eigen.zip"]
    output = fetching(url, sha1)
    assert "hash mismatch" in output and "wrong hash" not in verdict(output)[1]
