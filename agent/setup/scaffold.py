"""Writes the first agent.toml and settings file of a tree."""

import asyncio
import json
import os
from dataclasses import dataclass
from pathlib import Path

from agent.config.project import Project
from agent.config.settings import Settings, load_settings, settings_files
from agent.errors import ConfigError, UsageError
from agent.gradle.values import File
from agent.setup import listing
from agent.setup.config_text import config_text
from agent.setup.guess import Guess
from agent.setup.recognise import recognise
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
    source, trigger, guess = await _place(top)
    for keys in (guess.keys, guess.left_to_gradle):
        for at, each in enumerate(keys.get("repositories", ())):
            if isinstance(each, File):  # as seen from agent.toml
                keys["repositories"][at] = f"./{os.path.relpath(source / each.path, top)}"
    settings = _settings_folder(folder)
    # The user's own builds would compile the checkouts in a state folder that they can see.
    state = f"../.{top.name}{_STATE}" if guess.globs_everything else _STATE
    texts = {}
    if settings.exists() and settings_files(settings):
        guess.unsure = {k: why for k, why in guess.unsure.items() if k not in Settings.model_fields}
        guess.notes.append(f"{settings} stays as it is. It would say {json.dumps(guess.settings)}.")
    else:
        texts[settings / "default.json"] = json.dumps(guess.settings, indent=2) + "\n"
    texts[config] = config_text(
        guess,
        state=state,
        source=os.path.relpath(source, top),
        trigger=trigger,
        settings=settings.name,
    )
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


async def _recognise(top: Path, within: str = ".") -> Guess:
    return await asyncio.to_thread(recognise, top, list((await listing.saved(top)).entries), within)


async def _place(folder: Path) -> tuple[Path, str, Guess]:
    """`source`, `trigger`, and the guess with its paths as seen from that source."""
    top = next((path for path in (folder, *folder.parents) if git_dir_of(path)), None)
    guess = await _recognise(folder)
    if not top or (top != folder and not guess.keys):  # a recipe's own kind of tree has one top
        return folder, "save", guess
    prefix = folder.relative_to(top).as_posix()
    # A module may take its settings, and its native code, from anywhere in the repository.
    is_part = "module" in guess.keys and top != folder and (await listing.saved(top)).holds(prefix)
    moved = await _recognise(top, prefix) if is_part else guess.below(prefix)
    if await _is_committed(top, moved):
        return top, "commit", moved
    return (top, "save", moved) if is_part else (folder, "save", guess)


async def _is_committed(top: Path, guess: Guess) -> bool:
    """Whether the main branch has all that the configuration names."""
    origin = Origin(Project.model_construct(name=guess.name, source=str(top)))
    refs = await origin.refs()
    commit = refs.branches.get(origin.default_ref(refs), refs.detached)
    if not (origin.git_dir and commit):
        return False
    files = await listing.committed(origin.git_dir, commit)
    return all(files.holds(path) or files.hides(path) for path in guess.paths())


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
