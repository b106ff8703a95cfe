"""Writes the first agent.toml and settings file of a tree."""

import asyncio
import json
import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from agent.config.project import Project
from agent.config.settings import load_settings, settings_files
from agent.errors import ConfigError, UsageError
from agent.setup import listing
from agent.setup.recognise import Guess, recognise
from agent.source.git import git_dir_of
from agent.source.origin import Origin

# Hidden, and it ignores itself in git. The default, `state`, could be a folder of sources.
_STATE = ".aar-agent"


@dataclass(frozen=True)
class Scaffold:
    guess: Guess
    config: Path
    written: list[Path]


async def scaffold(folder: Path) -> Scaffold:
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder. Name the top of the library's source.")
    config, top = folder / "agent.toml", folder.resolve()
    if os.path.lexists(config):
        raise UsageError(
            f"{config} exists, and stays as it is. Test it with `aar-agent check`, "
            "or remove it to start again."
        )
    guess = await asyncio.to_thread(recognise, top, list((await listing.saved(top)).entries))
    source, trigger, guess = await _place(top, guess)
    settings = _settings_folder(folder)
    # The user's own builds would compile the checkouts in a state folder that they can see.
    state = f"../.{top.name}{_STATE}" if guess.globs_everything else _STATE
    texts = {config: "\n".join(_lines(guess, state, source, trigger, settings.name)) + "\n"}
    if not (settings.exists() and settings_files(settings)):
        texts = {settings / "default.json": json.dumps(guess.settings, indent=2) + "\n"} | texts
    try:
        for path, text in texts.items():
            path.parent.mkdir(exist_ok=True)
            with path.open("x", encoding="utf-8", errors="replace") as file:
                file.write(text)
    except OSError as error:
        raise UsageError(
            f"Cannot write {error.filename or folder}: {error.strerror}. Check the folder's rights."
        ) from error
    return Scaffold(guess, config, sorted(texts))


async def _place(folder: Path, guess: Guess) -> tuple[str, str, Guess]:
    """`source`, `trigger`, and the guess with its paths as seen from that source."""
    top = next((path for path in (folder, *folder.parents) if git_dir_of(path)), None)
    if top and (top == folder or guess.recipe == "cmake"):
        moved = _below(folder.relative_to(top).as_posix(), guess)
        if await _is_committed(top, moved):
            return os.path.relpath(top, folder), "commit", moved
    return ".", "save", guess


def _below(prefix: str, guess: Guess) -> Guess:
    def moved(path: str) -> str:
        return posixpath.normpath(f"{prefix}/{path}")

    return replace(
        guess,
        cmake_dir=moved(guess.cmake_dir),
        java=list(map(moved, guess.java)),
        headers=guess.headers and moved(guess.headers),
        version_file=guess.version_file and moved(guess.version_file),
    )


async def _is_committed(top: Path, guess: Guess) -> bool:
    """Whether the main branch has all that the configuration names."""
    origin = Origin(Project.model_construct(name=guess.name, source=str(top)))
    refs = await origin.refs()
    commit = refs.branches.get(origin.default_ref(refs), refs.detached)
    if not (origin.git_dir and commit):
        return False
    files = await listing.committed(origin.git_dir, commit)
    named = (guess.script, *guess.java, guess.headers, guess.version_file)
    return all(map(files.holds, filter(None, named)))


def _settings_folder(folder: Path) -> Path:
    """Every JSON file there becomes a variant, so it must not be one that serves something else."""
    for name in ("settings", "aar-settings"):
        try:
            if os.path.lexists(folder / name):
                for path in settings_files(folder / name):
                    load_settings(path)
        except (ConfigError, OSError):
            continue
        return folder / name
    raise UsageError(
        f"{folder} has settings and aar-settings, and neither is a folder of valid settings "
        "files. Rename one of them."
    )


def _lines(guess: Guess, state: str, source: str, trigger: str, settings: str) -> Iterator[str]:
    yield "# `aar-agent check` tests this file, `build` builds once, and `run` keeps building."
    yield _key("state_dir", state, "checkouts, logs and the Maven repository; git ignores it")
    yield "\n[[project]]"
    yield _key("name", guess.name)
    yield _key("source", source, "a folder or a git URL")
    yield _key("trigger", trigger, '"commit" builds commits; "save" uncommitted edits too')
    yield _key("tags", ["v*"], "a new tag such as v1.2.3 publishes that release")
    yield _key("settings", settings, "each *.json in there is a variant")
    yield _key("recipe", guess.recipe)
    if guess.recipe == "cmake":
        yield from _cmake_lines(guess)
    else:
        yield "# " + _key("group", "com.example", "your own, before publishing to a server")
    yield "\n# [[project.publish]]"
    yield '# url = "https://repo.example.org/releases"'
    yield '# username = "ci"'
    yield '# password = "${MAVEN_PASSWORD}"'


def _cmake_lines(guess: Guess) -> Iterator[str]:
    if guess.cmake_dir != ".":
        yield _key("cmake_dir", guess.cmake_dir, "holds the top CMakeLists.txt")
    if guess.java:
        yield _key("java", guess.java, "source roots")
    if guess.java_release:
        yield _key("java_release", guess.java_release)
    if guess.jni_headers:
        yield _key("jni_headers", True, "the native code includes what `javac -h` writes")
    if guess.headers:
        yield _key("headers", guess.headers, "shipped in the AAR")
    package = guess.package or ""
    if re.fullmatch(r"\w+(\.\w+)+", package, re.ASCII):
        group = package.rpartition(".")[0] if package.count(".") > 1 else package
        yield _key("group", group, f"apps depend on {group}:{guess.name}")
        yield _key("namespace", package)
    else:
        yield _key("group", "com.example", "change this to your own Maven group")
    if guess.version_file:
        yield _key("version_file", guess.version_file)
    else:
        yield _key("version", guess.version or "0.1.0", "the main branch publishes its -SNAPSHOT")


def _key(name: str, value: object, comment: str = "") -> str:
    """JSON's strings, numbers and lists are TOML's too."""
    line = f"{name} = {json.dumps(value, ensure_ascii=False).replace('$', '$$')}"
    return f"{line:<30}  # {comment}" if comment else line
