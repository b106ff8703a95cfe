"""Hashes of what a build depends on. A stale hit is the worst bug, so when in doubt, include."""

import re
from dataclasses import replace
from itertools import chain
from pathlib import Path

from agent import __version__, files
from agent.process.environment import COMPILER_VARIABLES, for_build
from agent.recipes.base import Tools
from agent.recipes.request import AbiRequest
from agent.recipes.toolchain import on_path

Setup = dict[str, str]  # a hash of each input, by the name that a log gives it


def tools_of(request: AbiRequest) -> Tools:
    """The recipe's own tools, and the compiler cache that every recipe shares. Blocks."""
    # sccache works through a server, which would end with the sandbox or run its commands outside.
    names = ("ccache",) if request.isolation else ("ccache", "sccache")
    launcher = next(filter(None, map(on_path, names)), None) if request.compiler_cache else None
    return replace(request.recipe.tools(request), launcher=launcher)


def setup_of(request: AbiRequest, tools: Tools) -> Setup:
    """What a build folder remembers: when this changes, the folder is wiped. Blocks."""
    options = request.recipe.model_dump(exclude={*request.recipe.harmless_to_build_folder})
    lists = (value for value in options.values() if isinstance(value, tuple))
    words = [*map(str, chain(*lists, request.params)), str(request.toolchain_file or "")]
    inputs = {
        "`recipe`": request.recipe.name,
        **{f"`{key}`": value for key, value in options.items()},
        "the ABI": request.abi,
        "`build_params`": request.params,
        "`config`": request.config,
        "`android_min_sdk_version`": request.min_sdk,
        "`sdk`": request.sdk,
        "the use of an operator configuration": request.ops_config is not None,
        "the use of JNI headers": request.jni_headers is not None,
        "a dependency's prefab package": [(n, b.sha256) for n, b in request.prefab.items()] or None,
        "the version file": request.version_id,
        "a .gitattributes file": request.pinned.attributes,
        "the toolchain": tools.toolchain.identity,
        "the compiler cache": tools.launcher,
        **tools.inputs,
        **{f"the variable {name}": value for name, value in _variables(request).items()},
        **{f"the file {path}": _content_of(path) for word in words for path in _paths_in(word)},
    }
    return {name: files.digest(value) for name, value in inputs.items() if value is not None}


def fingerprint(request: AbiRequest, setup: Setup) -> str:
    """Equal fingerprints promise equal results."""
    headers = {name: blob.sha256 for name, blob in (request.jni_headers or {}).items()}
    names = [__version__, request.project, request.variant, request.keep_unstripped]
    options = request.recipe.model_dump()
    return files.digest(names, setup, options, request.inputs, request.ops_config, headers)


def _variables(request: AbiRequest) -> dict[str, object]:
    """What the build gets. What it misses counts too, since a result keeps that warning."""
    env = for_build(request.env)
    given = {name: env.variables.get(name) for name in (*COMPILER_VARIABLES, *request.env)}
    return {**given, **dict.fromkeys(env.missed, False)}


def _paths_in(word: str) -> list[Path]:
    """Absolute paths in forms such as /x, --flag=/x, -DKEY=/x;/y, @/x and -C/x."""
    starts = re.finditer(r"(?:^(?:-[\w-]+)?|[=@,;:\s\"'])(?=/)", word)
    tails = [word[start.end() :] for start in starts]
    return [Path(path) for tail in tails for path in {tail, re.split(r"[,;:\s\"']", tail)[0]}]


def _content_of(path: Path) -> str | None:
    try:
        return files.remembered_digest(path) if path.is_file() else None
    except (OSError, ValueError):
        return None
