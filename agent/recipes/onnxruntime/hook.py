"""Decides what the CMake files in hook_files/ change in one build. All of it blocks."""

import re
from collections.abc import Collection
from pathlib import Path

from agent.recipes import toolchain
from agent.recipes.base import Job
from agent.recipes.onnxruntime import needs, upstream
from agent.recipes.onnxruntime.params import Params

_FILE = Path(__file__).with_name("hook_files") / "hook.cmake"
_VARIABLE = "CMAKE_PROJECT_onnxruntime_INCLUDE"
_JAVA_CMAKE = "cmake/onnxruntime_java.cmake"
_JNI_SOURCES = "java/src/main/native"


def obstacle(source: Path, params: Params, headers: Collection[str] | None) -> str | None:
    """Why the JNI library can only be built in upstream's way, with Gradle.

    `headers` are the names of those that our javac made, once it has run.
    """
    if not can_be_included(source):
        return "cmake/CMakeLists.txt declares no project `onnxruntime` for aar-agent to hook into"
    if needs.runs_tests(params):
        return "the tests need it, and build_params has no --skip_tests"
    script = re.sub(r"(?m)^\s*#.*", "", upstream.read(source, _JAVA_CMAKE))
    others, settings = re.subn(r"(?i)\bset\s*\(\s*GRADLE_EXECUTABLE\b.*", "", script)
    if not settings or "gradlew" in others or "onnxruntime4j_jni" not in script:
        return f"{_JAVA_CMAKE} does not call Gradle in the way that aar-agent knows"
    if headers is not None and (lacking := _generated_headers_included(source) - set(headers)):
        return f"the JNI sources include {min(lacking)}, which aar-agent's javac did not generate"
    return None


def can_be_included(source: Path) -> bool:
    top = upstream.read(source, "cmake/CMakeLists.txt")
    return bool(re.search(r"(?m)^\s*(?i:project)\s*\(\s*onnxruntime[\s)]", top))


def _generated_headers_included(source: Path) -> set[str]:
    names = [path.name for path in (source / _JNI_SOURCES).glob("*")]
    text = upstream.read(source / _JNI_SOURCES, *names)
    return set(re.findall(r'#\s*include\s*["<](ai_onnxruntime_\w+\.h)', text)) - set(names)


def arguments(job: Job, params: Params, *, gradle: bool) -> list[str]:
    """For build.py. Each variable is always given, since CMake would remember an earlier value."""
    request = job.request
    values = {
        _VARIABLE: _FILE,
        "AAR_JNI_HEADERS": "" if gradle else job.jni_headers,
        "AAR_TARGETS": "|".join(_targets(job)) if needs.only_libraries(params) else "",
        "AAR_NAME_COMMIT": "ON" if request.release else "OFF",
        "AAR_USER_INCLUDE": params.define(_VARIABLE) or "",
    }
    if not request.is_android:
        values["AAR_JDK_INCLUDE"] = toolchain.find_jni_include() or ""
    return [f"--cmake_extra_defines={name}={value}" for name, value in values.items()]


def _targets(job: Job) -> list[str]:
    """As regular expressions."""
    libraries = ["onnxruntime", "onnxruntime4j_jni"]
    if not job.request.is_android:
        return [*libraries, "onnxruntime_providers_.*"]
    # Only `package` has a place for the executables, which are no part of the AAR.
    return [*libraries, *upstream.EXECUTABLES] if job.request.build_dir else libraries
