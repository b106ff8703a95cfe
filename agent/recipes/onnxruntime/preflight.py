"""Finds in a moment what would stop build.py, or Gradle at the very end of it."""

import asyncio
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from agent.config.problems import read_text
from agent.errors import BuildError, ConfigError, PackageError
from agent.package.jdk import find_jdk
from agent.process import tool
from agent.recipes import toolchain
from agent.recipes.base import Variant
from agent.recipes.onnxruntime import operators, upstream
from agent.recipes.onnxruntime.params import Params

_ROOT_FLAG = "--allow_running_as_root"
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


def android_folders(sdk: Path | None, ndk: Path | None, params: Params) -> tuple[Path, Path]:
    """The SDK and the NDK that build.py will use, or `BuildError`. Blocks."""

    def own_flag(name: str) -> Path | None:
        value = params.value(name)
        return Path(value) if value and os.path.isabs(value) else None

    sdk = own_flag("--android_sdk_path") or toolchain.find_sdk(sdk)
    if not (sdk and sdk.is_dir()):
        lack = f"The Android SDK {sdk} does not exist" if sdk else "No Android SDK is named"
        raise BuildError(
            f"{lack}. Name its folder in ANDROID_HOME, with --android_sdk_path, "
            "or as `sdk` in agent.toml."
        )
    if not (ndk := own_flag("--android_ndk_path") or toolchain.find_ndk(ndk, sdk)):
        raise BuildError(
            "No Android NDK was found. Name its folder in ANDROID_NDK_HOME, with "
            "--android_ndk_path, or as `ndk` in agent.toml."
        )
    return sdk, toolchain.checked_ndk(ndk)


async def check_tree(source: Path, params: Params) -> None:
    """Raise `ConfigError` for what this version of the tree would refuse on this machine."""
    problems = await asyncio.to_thread(lambda: list(_refusals(source, params)))
    if problems := [*problems, *filter(None, [await _jdk_problem(source)])]:
        raise ConfigError(problems)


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


async def _jdk_problem(source: Path) -> str | None:
    try:
        jdk = await asyncio.to_thread(find_jdk)
    except PackageError:
        return "No JDK was found under JAVA_HOME or on PATH. Install JDK 17."
    facts = await asyncio.to_thread(upstream.read, jdk.home, "release")
    if "JAVA_VERSION=" not in facts:
        done = await tool.run([jdk.program("javac"), "-version"], check=False)
        facts = done.text + done.stderr
    found = re.search(r'(?:JAVA_VERSION="|javac )(?:1\.)?(\d+)', facts)
    gradle = await asyncio.to_thread(upstream.read, source, "java/build-android.gradle")
    levels = [int(level) for level in re.findall(r"JavaVersion\.VERSION_(?:1_)?(\d+)", gradle)]
    needed = max(11, *levels or [17])  # the Android Gradle plugin itself needs 11
    if found and int(found[1]) < needed:
        return (
            f"{jdk.home} is JDK {found[1]}, and this tree's Gradle build needs JDK {needed}. "
            "Point JAVA_HOME at one."
        )
    return None
