"""The licence and notice files of a commit, to be published beside the AAR."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from agent.errors import PackageError, SourceError
from agent.package.export import Export
from agent.source.tree import GITLINK, SYMLINK, Tree
from agent.store.cache import Cache
from agent.threads import in_thread

# A dot may lead to a licence's name, as in COPYING.LESSER, but not to license.py or notice.xml.
_NAME = re.compile(
    r"([A-Z0-9_-]{1,40}[-_]|(?i:third[-_]?party[-_]?))?"
    r"(?i:(un)?licen[cs]es?|copying|copyright|notices?|patents)"
    r"\d?([-_][A-Za-z0-9]+|\.[A-Z0-9][A-Za-z0-9]*)*(?i:\.(txt|md|markdown|rst))?"
)
_TEXT_ENDING = re.compile(r"\.(txt|md|markdown|rst)$", re.IGNORECASE)
_REUSE_FOLDER = "LICENSES"  # the REUSE specification's, with one file for each licence
_MOST_FILES, _LARGEST = 50, 16 << 20


@dataclass(frozen=True)
class Licences:
    texts: dict[str, bytes]  # by classifier
    warnings: list[str]


def classifiers(paths: Iterable[str], module: str | None) -> dict[str, str]:
    """Those of the paths that are licences or notices, each with a classifier of its own."""
    homes = {"", posixpath.normpath(module or ".")}
    chosen = [
        path
        for path in paths
        for folder, _, name in [path.rpartition("/")]
        if folder == _REUSE_FOLDER or (folder in homes and _NAME.fullmatch(name))
    ]
    named: dict[str, str] = {}
    for path in sorted(chosen, key=lambda path: (path.count("/"), path)):
        stem = re.sub(r"[^A-Za-z0-9_]+", "-", _TEXT_ENDING.sub("", path))[-80:].strip("-")
        taken = {each.lower() for each in named.values()}  # some file systems ignore case
        choices = (stem, *(f"{stem}-{number}" for number in range(2, len(named) + 2)))
        named[path] = next(each for each in choices if each.lower() not in taken)
        if len(named) > _MOST_FILES:
            break
    return named


async def read_licences(tree: Tree, module: str | None, cache: Cache, *, fresh: bool) -> Licences:
    """One that cannot be read gives a warning, since a project need not have any."""
    paths = (path for path, entry in tree.entries.items() if not entry.startswith(GITLINK))
    named, found = await in_thread(classifiers, paths, module), Licences({}, [])
    if len(named) > _MOST_FILES:
        found.warnings.append(
            f"Only {_MOST_FILES} licence files are published, those before {named.popitem()[0]}. "
            "Join the others into one NOTICE file."
        )
    links = {path for path in named if tree.entries[path].startswith(SYMLINK)}
    folder = await tree.export(named.keys() - links, cache, fresh=fresh) if named else Path()
    for path, classifier in named.items():
        try:
            own = await _behind_link(tree, path, cache, fresh) if path in links else folder
            if text := await in_thread(_read, Export(own), path):
                found.texts[classifier] = text
        except PackageError as error:
            found.warnings.append(f"{path} is not published beside the AAR. {error}")
    return found


async def _behind_link(tree: Tree, link: str, cache: Cache, fresh: bool) -> Path:
    try:
        folder = await tree.export([link], cache, fresh=fresh)
    except SourceError:
        folder = None
    if not (folder and (folder / link).is_file()):
        raise PackageError("It is a link to no file of the source. Commit the text in its place.")
    return folder


def _read(export: Export, path: str) -> bytes:
    file = export.file("source", path)
    if file.stat().st_size > _LARGEST:
        raise PackageError(f"It is larger than {_LARGEST >> 20} MiB. Shorten it, or rename it.")
    return file.read_bytes()
