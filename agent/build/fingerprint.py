"""Hashes of what a build depends on. A stale hit is the worst bug, so when in doubt, include."""

import os
import re
import stat
from functools import lru_cache
from pathlib import Path

from agent import __version__, files
from agent.recipes.base import Tools
from agent.recipes.request import AbiRequest

VARIABLES = (
    *("CC", "CXX", "AR", "LD", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "ASFLAGS", "ASMFLAGS", "LDFLAGS"),
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "PKG_CONFIG_PATH"),
    *("CMAKE_GENERATOR", "CMAKE_PREFIX_PATH", "CMAKE_TOOLCHAIN_FILE", "SOURCE_DATE_EPOCH"),
    *("ANDROID_HOME", "ANDROID_NDK_HOME", "ANDROID_NDK_ROOT", "JAVA_HOME", "QNN_HOME"),
    *("VCPKG_INSTALLATION_ROOT", "RUSTFLAGS", "RUSTUP_TOOLCHAIN"),
)


def setup_of(request: AbiRequest, tools: Tools) -> str:
    """What a build folder remembers: when this changes, the folder is wiped. Blocks."""
    words = [*request.command, *request.params, str(request.toolchain_file or "")]
    return files.digest(
        [request.recipe, request.abi, request.command, request.params, request.config],
        [request.cmake_dir, request.min_sdk, request.version_id, request.ops_config is None],
        [
            request.snapshot.attributes,
            request.sdk,
            request.qnn,
            request.jni_headers is None,
            tools.toolchain.identity,
        ],
        {name: os.environ.get(name) for name in (*VARIABLES, *request.env)},
        {str(path): _content_of(path) for word in words for path in _paths_in(word)},
    )


def fingerprint(request: AbiRequest, setup: str) -> str:
    """Equal fingerprints promise equal results."""
    headers = {name: blob.sha256 for name, blob in (request.jni_headers or {}).items()}
    names = [__version__, request.project, request.variant]
    return files.digest(names, setup, request.inputs, request.ops_config, headers)


def _paths_in(word: str) -> list[Path]:
    """Absolute paths in forms such as /x, --flag=/x, -DKEY=/x;/y, @/x and -C/x."""
    starts = re.finditer(r"(?:^(?:-[\w-]+)?|[=@,;:\s\"'])(?=/)", word)
    tails = [word[start.end() :] for start in starts]
    return [Path(path) for tail in tails for path in {tail, re.split(r"[,;:\s\"']", tail)[0]}]


def _content_of(path: Path) -> str | None:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            return None
        return _digest(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except (OSError, ValueError):
        return None


@lru_cache(maxsize=256)
def _digest(path: Path, *_version: int) -> str:
    return files.file_digest(path)
