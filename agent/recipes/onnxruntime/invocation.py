"""The arguments and the environment that build.py gets."""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from agent.errors import BuildError
from agent.process.environment import for_build
from agent.recipes import toolchain
from agent.recipes.base import Job
from agent.recipes.cmake import zig_definitions
from agent.recipes.onnxruntime import upstream
from agent.recipes.onnxruntime.params import Option, Params

_ANDROID_ONLY = re.compile(r"--(android.*|use_nnapi|nnapi_.*|use_qnn|qnn_home)")
_MARKS_OF_A_TOOL_INSTALL = ("pipx_metadata.json", "uv-receipt.toml")


@dataclass(frozen=True)
class Caller:
    """Who runs `package`. As with the script, the build gets their files and whole environment."""

    ops_path: Path | None
    tree: Path | None  # for --in-place


def find_python() -> Path:
    """Our own, as with the script, unless the user's packages cannot be in that one."""
    if named := os.environ.get("AAR_AGENT_PYTHON"):
        return toolchain.on_path(named) or Path(named)
    private = any(Path(sys.prefix, name).exists() for name in _MARKS_OF_A_TOOL_INSTALL)
    return (toolchain.on_path("python3") if private else None) or Path(sys.executable)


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


def environment(sdk: Path | None, ndk: Path | None, caller: Caller | None) -> dict[str, str]:
    """What is added to a build's usual environment."""
    folders = {"ANDROID_HOME": sdk, "ANDROID_NDK_HOME": ndk}
    env = dict(for_build(keep=os.environ).variables) if caller else {}
    env.pop("PWD", None)
    return env | {name: str(folder) for name, folder in folders.items() if folder}


def build_environment(job: Job, params: Params, caller: Caller | None) -> dict[str, str]:
    """Blocks."""
    request = job.request
    sdk = toolchain.find_sdk(request.sdk)
    if request.is_android and not sdk:  # build.py insists on one, though only Gradle reads it
        (sdk := job.root / "no-sdk").mkdir(exist_ok=True)
    env = environment(sdk, job.tools.ndk, caller)
    # For one job build.py passes no -j at all, and Ninja would then take every core.
    return env | {"CMAKE_BUILD_PARALLEL_LEVEL": str(_jobs_for(job, params))}


def own_params(job: Job) -> list[str]:
    """`build_params`; for a desktop target, without those that only Android takes."""
    if job.request.is_android:
        return list(job.request.params)
    words = Params(job.request.params).without(lambda o: bool(_ANDROID_ONLY.fullmatch(o.name)))
    return words if "--skip_tests" in words or "--test" in words else [*words, "--skip_tests"]


def output_folder(job: Job) -> Path:
    """build.py builds in <build_dir>/<config>. `package` hands us that very folder."""
    return job.build_dir if job.request.build_dir else job.build_dir / job.request.config


def _jobs_for(job: Job, params: Params) -> int:
    """A number that the user wrote stands, until it has run the machine out of memory."""
    written = _written_jobs(params)
    return max(1, written >> job.request.oom_retries) if written else job.jobs


def _written_jobs(params: Params) -> int:
    value = params.value("--parallel") or ""
    return int(value) if value.isdecimal() else 0


def command(job: Job, params: Params, ops_config: Path | None, qnn: Path | None) -> list[str]:
    """In the script's order. `params` has the content of argument files too. Blocks."""
    request = job.request
    words = _with_jobs(own_params(job), params, _jobs_for(job, params))
    if request.is_android:
        words += [f"--android_api={request.min_sdk}", f"--config={request.config}"]
        if upstream.uses_qnn(request.params):
            words.append(f"--qnn_home={upstream.find_qnn(qnn)}")
        words.append(f"--android_abi={request.abi}")
    else:
        words += [f"--config={request.config}", *_cross_compiler(job)]
    words.append(f"--build_dir={output_folder(job).parent}")
    if ops_config:
        words.append(f"--include_ops_by_config={ops_config}")
    if "--skip_submodule_sync" not in params and not _lacks_submodules(job):
        words.append("--skip_submodule_sync")
    return [str(find_python()), str(job.source / upstream.BUILD_PY), *words]


def _with_jobs(words: list[str], params: Params, jobs: int) -> list[str]:
    if "--parallel" not in params or _written_jobs(params) == jobs:
        return words
    budget = Option((f"--parallel={jobs}",))
    options = [budget if o.name == "--parallel" else o for o in Params(words).options]
    if any(word.startswith("@") for word in words):  # the file may say it too; the last one wins
        options.append(budget)
    return [word for option in options for word in option.words]


def _cross_compiler(job: Job) -> list[str]:
    values: dict[str, object] = {}
    if job.request.toolchain_file:
        values = {"CMAKE_TOOLCHAIN_FILE": job.request.toolchain_file}
    elif job.tools.toolchain.name == "zig":
        values = zig_definitions(job.request.abi)
    return [f"--cmake_extra_defines={name}={value}" for name, value in values.items()]


def _lacks_submodules(job: Job) -> bool:
    """A private checkout has them all. In a user's tree, build.py may still have to fetch them."""
    if not (job.request.in_place and (job.source / ".git").exists()):
        return False
    return not all((job.source / path / ".git").exists() for path in job.request.pinned.modules)
