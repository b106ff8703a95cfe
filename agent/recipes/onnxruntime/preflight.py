"""Finds in a moment what would stop build.py, or Gradle at the very end of it."""

import asyncio
import os
import re
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from agent.config.problems import read_text
from agent.config.settings import Settings
from agent.errors import ConfigError, PackageError, ToolError
from agent.package.jdk import find_jdk
from agent.process import tool
from agent.recipes.onnxruntime import gradle, hook, invocation, operators, upstream
from agent.recipes.onnxruntime.params import Params

_ROOT_FLAG = "--allow_running_as_root"
_WRAPPER = Path("java/gradle/wrapper/gradle-wrapper.jar")
_QNN_KIND_SINCE = (1, 22)  # at the latest; before that, the tree's own scripts tell


def check_settings(settings: Settings, ops_config: str | None, folder: Path | None) -> list[str]:
    """All that needs neither a toolchain nor a checkout. Returns warnings, and blocks."""
    params = Params.expanded(settings.build_params, folder)
    warnings = [
        f"build_params: {flag} is missing, and without it build.py makes no {product}"
        for flag, product in (("--android", "Android library"), ("--build_java", "JNI library"))
        if flag not in params
    ]
    if ops_config is not None:
        warnings += operators.check(ops_config, settings.include_ops_by_config, params)
    elif folder and (name := params.value("--include_ops_by_config")) and (folder / name).is_file():
        warnings += operators.check(read_text(folder / name), folder / name, params)
    return list(dict.fromkeys(warnings))


@dataclass(frozen=True)
class Choices:
    """What the checks need to know beside the tree and build.py's parameters."""

    packager: str
    upstream_build: bool
    sdk: Path | None
    reduced: bool  # there is an operator configuration
    android: bool = True
    jni_headers: Collection[str] | None = None  # the names of ours, once javac has run


@dataclass(frozen=True)
class GradleUse:
    in_build: bool
    packages: bool
    warnings: list[str]


def sdk_problem(configured: Path | None, params: Params) -> str | None:
    """For where Gradle runs, which alone reads the SDK. Blocks."""
    if (sdk := invocation.find_sdk(configured, params)) and sdk.is_dir():
        return None
    lack = f"The Android SDK {sdk} does not exist" if sdk else "No Android SDK is named"
    return (
        f"{lack}, and Gradle needs one. Name its folder in ANDROID_HOME, with "
        "--android_sdk_path, or as `sdk` in agent.toml."
    )


def _gradle_use(source: Path, params: Params, choices: Choices) -> GradleUse:
    """With the reason, and what Gradle seems to lack: a build starts it only near its end."""
    why = None if choices.upstream_build else hook.obstacle(source, params, choices.jni_headers)
    in_build = choices.upstream_build or bool(why)
    packages = choices.packager != "builtin" and gradle.is_needed(
        choices.packager, params, lambda path: (source / path).exists()
    )
    warnings = [why and f"Each ABI's build runs Gradle, in upstream's way, because {why}."]
    if in_build and choices.android:
        warnings.append(sdk_problem(choices.sdk, params))
    if in_build or packages:
        warnings.append(_wrapper_problem(source))
    return GradleUse(in_build, packages, list(filter(None, warnings)))


def _wrapper_problem(source: Path) -> str | None:
    if not os.access(source / "java/gradlew", os.X_OK):
        return "java/gradlew is missing or not executable. Restore it."
    if _WRAPPER.name in upstream.read(source, "java/gradlew") and not (source / _WRAPPER).exists():
        return (
            f"{_WRAPPER} is missing, and java/gradlew needs it. "
            "Run `gradle wrapper` in java/, and commit it."
        )
    return None


async def check_tree(source: Path, params: Params, choices: Choices) -> GradleUse:
    """Raise `ConfigError` for what this version of the tree would refuse on this machine."""
    use = await asyncio.to_thread(_gradle_use, source, params, choices)
    problems: list[str | None] = await asyncio.to_thread(lambda: [*_refusals(source, params)])
    problems.append(await _jdk_problem(source, use.in_build or use.packages))
    problems.append(await _python_problem(choices.reduced or "--include_ops_by_config" in params))
    if any(problems):
        raise ConfigError(filter(None, problems))
    return use


def root_flags(source: Path) -> list[str]:
    """What build.py asks of this user. A tree that predates the rule rejects the flag. Blocks."""
    return [_ROOT_FLAG] if os.geteuid() == 0 and _ROOT_FLAG[2:] in _scripts(source) else []


def _scripts(source: Path) -> str:
    return upstream.read(source, upstream.BUILD_PY, "tools/ci_build/build_args.py")


def _refusals(source: Path, params: Params) -> Iterator[str]:
    if not (source / upstream.BUILD_PY).is_file():
        yield f"The source has no {upstream.BUILD_PY}. Name the top of an ONNX Runtime tree."
        return
    if root_flags(source) and _ROOT_FLAG not in params:
        yield (
            f'build.py refuses to run as root. Add "{_ROOT_FLAG}" to build_params in the '
            "settings file, or run as another user."
        )
    has_kinds = "static_lib" in _scripts(source) or upstream.release(source) >= _QNN_KIND_SINCE
    if has_kinds and "--use_qnn" in params and params.value("--use_qnn") in (None, "shared_lib"):
        yield (
            "A bare --use_qnn means shared_lib, which build.py rejects for Android. "
            'Write "--use_qnn=static_lib" in build_params.'
        )


async def _python_problem(reduced: bool) -> str | None:
    python = await asyncio.to_thread(invocation.find_python)
    if python == Path(sys.executable):  # ours has all that build.py imports
        return None
    try:
        done = await tool.run([python, "-c", "import flatbuffers" if reduced else ""], check=False)
    except ToolError:
        return f"{python} cannot be run. Name a Python for build.py in AAR_AGENT_PYTHON."
    if done.code == 0:
        return None
    if "flatbuffers" not in done.stderr:
        return f"{python} does not start: {done.stderr[-300:]} Name another in AAR_AGENT_PYTHON."
    return (
        f"{python} has no flatbuffers module, which build.py needs for an operator configuration. "
        f"Run `{python} -m pip install flatbuffers`, or set AAR_AGENT_PYTHON={sys.executable}."
    )


async def _jdk_problem(source: Path, for_gradle: bool) -> str | None:
    try:
        jdk = await asyncio.to_thread(find_jdk)
    except PackageError:
        return "No JDK was found under JAVA_HOME or on PATH. Install JDK 17."
    if not for_gradle:
        return None
    facts = await asyncio.to_thread(upstream.read, jdk.home, "release")
    if "JAVA_VERSION=" not in facts:
        done = await tool.run([jdk.program("javac"), "-version"], check=False)
        facts = done.text + done.stderr
    found = re.search(r'(?:JAVA_VERSION="|javac )(?:1\.)?(\d+)', facts)
    script = await asyncio.to_thread(upstream.read, source, "java/build-android.gradle")
    levels = [int(level) for level in re.findall(r"JavaVersion\.VERSION_(?:1_)?(\d+)", script)]
    needed = max(11, *levels or [17])  # the Android Gradle plugin itself needs 11
    if found and int(found[1]) < needed:
        return (
            f"{jdk.home} is JDK {found[1]}, and this tree's Gradle build needs JDK {needed}. "
            "Point JAVA_HOME at one."
        )
    return None
