"""Finds in a moment what would stop build.py, or Gradle at the very end of it."""

import asyncio
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from agent.config.problems import read_text
from agent.config.project import Project
from agent.config.settings import Settings
from agent.errors import BuildError, ConfigError, PackageError, ToolError
from agent.package.jdk import find_jdk
from agent.process import tool
from agent.recipes import toolchain
from agent.recipes.base import Variant
from agent.recipes.onnxruntime import hook, invocation, operators, upstream
from agent.recipes.onnxruntime.params import Params

_ROOT_FLAG = "--allow_running_as_root"
_WRAPPER = Path("java/gradle/wrapper/gradle-wrapper.jar")
_QNN_KIND_SINCE = (1, 22)  # at the latest; before that, the tree's own scripts tell


def check_settings(variant: Variant) -> list[str]:
    """All that needs neither a toolchain nor a checkout. Returns warnings, and blocks."""
    folder, settings = variant.project.folder, variant.settings
    params = Params.expanded(settings.build_params, folder)
    warnings = [
        f"build_params: {flag} is missing, and without it build.py makes no {product}"
        for flag, product in (("--android", "Android library"), ("--build_java", "JNI library"))
        if flag not in params
    ]
    if variant.ops_config is not None:
        warnings += operators.check(variant.ops_config, settings.include_ops_by_config, params)
    elif folder and (name := params.value("--include_ops_by_config")) and (folder / name).is_file():
        warnings += operators.check(read_text(folder / name), folder / name, params)
    return list(dict.fromkeys(warnings))


async def check_folder(project: Project, settings: Settings, folder: Path) -> list[str]:
    """What a run would find, in a tree that is at hand. Returns warnings, or `ConfigError`."""
    params = await asyncio.to_thread(Params.expanded, settings.build_params, folder)
    obstacle = (
        None if project.upstream_build else await asyncio.to_thread(hook.obstacle, folder, params)
    )
    gradle = bool(obstacle) or project.upstream_build or project.packager == "gradle"
    await check_tree(folder, params, reduced=bool(settings.include_ops_by_config), gradle=gradle)
    sdk = find_sdk(project.sdk, params)
    if project.packager == "gradle" and (problem := sdk_problem(sdk)):
        raise ConfigError([problem])
    lacks = await asyncio.to_thread(gradle_warnings, folder, sdk, android=True) if gradle else []
    return [obstacle, *lacks] if obstacle else lacks


def _own_flag(params: Params, name: str) -> Path | None:
    value = params.value(name)
    return Path(value) if value and os.path.isabs(value) else None


def find_sdk(sdk: Path | None, params: Params) -> Path | None:
    """The SDK that build.py will be given. Unchecked."""
    return _own_flag(params, "--android_sdk_path") or toolchain.find_sdk(sdk)


def find_ndk(sdk: Path | None, ndk: Path | None, params: Params) -> Path:
    """The NDK that build.py will use, or `BuildError`. Blocks."""
    found = _own_flag(params, "--android_ndk_path") or toolchain.find_ndk(
        ndk, find_sdk(sdk, params)
    )
    if not found:
        raise BuildError(
            "No Android NDK was found. Name its folder in ANDROID_NDK_HOME, with "
            "--android_ndk_path, or as `ndk` in agent.toml."
        )
    return toolchain.checked_ndk(found)


def sdk_problem(sdk: Path | None) -> str | None:
    """For where Gradle runs, which alone reads the SDK. Blocks."""
    if sdk and sdk.is_dir():
        return None
    lack = f"The Android SDK {sdk} does not exist" if sdk else "No Android SDK is named"
    return (
        f"{lack}, and Gradle needs one. Name its folder in ANDROID_HOME, with "
        "--android_sdk_path, or as `sdk` in agent.toml."
    )


def gradle_warnings(source: Path, sdk: Path | None, *, android: bool) -> list[str]:
    """What Gradle seems to lack. A build starts it only near its end. Blocks."""
    warnings = [sdk_problem(sdk)] if android else []
    if not os.access(source / "java/gradlew", os.X_OK):
        warnings.append("java/gradlew is missing or not executable. Restore it.")
    elif (
        _WRAPPER.name in upstream.read(source, "java/gradlew") and not (source / _WRAPPER).exists()
    ):
        warnings.append(
            f"{_WRAPPER} is missing, and java/gradlew needs it. "
            "Run `gradle wrapper` in java/, and commit it."
        )
    return list(filter(None, warnings))


async def check_tree(source: Path, params: Params, *, reduced: bool, gradle: bool) -> None:
    """Raise `ConfigError` for what this version of the tree would refuse on this machine.

    `reduced` says that there is an operator configuration, and `gradle` that Gradle will run.
    """
    problems: list[str | None] = await asyncio.to_thread(lambda: [*_refusals(source, params)])
    problems.append(await _jdk_problem(source, gradle))
    problems.append(await _python_problem(reduced or "--include_ops_by_config" in params))
    if any(problems):
        raise ConfigError(filter(None, problems))


def _refusals(source: Path, params: Params) -> Iterator[str]:
    if not (source / upstream.BUILD_PY).is_file():
        yield f"The source has no {upstream.BUILD_PY}. Name the top of an ONNX Runtime tree."
        return
    # A tree that predates a rule also rejects the words that satisfy it.
    scripts = upstream.read(source, upstream.BUILD_PY, "tools/ci_build/build_args.py")
    root = sys.platform == "linux" and os.geteuid() == 0
    if root and _ROOT_FLAG[2:] in scripts and _ROOT_FLAG not in params:
        yield (
            f'build.py refuses to run as root. Add "{_ROOT_FLAG}" to build_params in the '
            "settings file, or run as another user."
        )
    has_kinds = "static_lib" in scripts or upstream.release(source) >= _QNN_KIND_SINCE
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


async def _jdk_problem(source: Path, gradle: bool) -> str | None:
    try:
        jdk = await asyncio.to_thread(find_jdk)
    except PackageError:
        return "No JDK was found under JAVA_HOME or on PATH. Install JDK 17."
    if not gradle:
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
