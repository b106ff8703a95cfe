"""The licence and notice files of a commit, to be published beside the AAR."""

import posixpath
import re
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from agent.config.project import Project
from agent.errors import PackageError, SourceError
from agent.package.export import Export
from agent.source.tree import EXECUTABLE, GITLINK, Listing, Tree
from agent.store.cache import Cache
from agent.threads import in_thread

# Only words that are known, since `license_key.txt` or `VENDOR_LICENSE` may well be a private key.
_FAMILY = (
    "0bsd|afl|[al]?gpl|apache|artistic|boost|bsd|bsl|busl|cc0|cc-by(-nc)?(-sa|-nd)?|cddl|curl|epl|"
    "eupl|gfdl|icu|isc|libpng|llvm|mit|mpl|ms-pl|ncsa|ofl|openssl|psf|python|unicode|unlicense|"
    "upl|wtfpl|x11|zlib|lesser|lib|runtime|(third|3rd)[-_]?party"
)
_DETAIL = r"[-_.]?v?\d(\.\d){0,2}|[-_.](clause|only|or-later|exception|patent)"
_KIND = rf"({_FAMILY})({_DETAIL}){{0,4}}"
_WORD = r"((un)?licen[cs]es?|copying|copyright|notices?|patents)\d?"
_ENDING = r"(\.(txt|md|markdown|rst))?"
_NAME = re.compile(rf"({_KIND}[-_]?)?{_WORD}([-_.]{_KIND}){{0,2}}{_ENDING}", re.IGNORECASE)
_IDENTIFIER = re.compile(_KIND + _ENDING, re.IGNORECASE)
_TEXT_ENDING = re.compile(r"\.(txt|md|markdown|rst)$", re.IGNORECASE)
_REUSE_FOLDER = "LICENSES"  # the REUSE specification's, with one file for each licence
_MOST_FILES, _LARGEST = 50, 16 << 20


@dataclass(frozen=True)
class Licences:
    texts: dict[str, bytes]  # by classifier
    warnings: list[str]


def licence_files(files: Listing, project: Project) -> list[str]:
    """Those that the project lists, or else those with well-known names. Blocks."""
    if project.license_files is not None:
        return list(dict.fromkeys(project.license_files))
    homes = {"", posixpath.normpath(project.module or "."), _REUSE_FOLDER}
    return [
        path
        for path, entry in files.entries.items()
        for folder, _, name in [path.rpartition("/")]
        if folder in homes and not entry.startswith((GITLINK, EXECUTABLE))
        if _NAME.fullmatch(name) or (folder == _REUSE_FOLDER and _IDENTIFIER.fullmatch(name))
    ]


def classifiers(paths: Iterable[str]) -> dict[str, str]:
    """Gives each path a classifier of its own."""
    named: dict[str, str] = {}
    for path in sorted(paths, key=lambda path: (path.count("/"), path)):
        stem = re.sub(r"[^A-Za-z0-9_]+", "-", _TEXT_ENDING.sub("", path))[-80:].strip("-")
        stem = stem or "LICENSE"
        taken = {each.lower() for each in named.values()}  # some file systems ignore case
        choices = (stem, *(f"{stem}-{number}" for number in range(2, len(named) + 2)))
        named[path] = next(each for each in choices if each.lower() not in taken)
        if len(named) > _MOST_FILES:
            break
    return named


async def read_licences(tree: Tree, project: Project, cache: Cache, *, fresh: bool) -> Licences:
    """One that cannot be read gives a warning, since a project need not have any."""
    named, found = classifiers(await in_thread(licence_files, tree, project)), Licences({}, [])
    if len(named) > _MOST_FILES:
        found.warnings.append(
            f"Only {_MOST_FILES} licence files are published, those before {named.popitem()[0]}. "
            "Join the others into one NOTICE file."
        )
    links = {path for path in named if tree.hides(path)}
    folder = await tree.export(named.keys() - links, cache, fresh=fresh) if named else Path()
    for path, classifier in named.items():
        try:
            own = await _behind_link(tree, path, cache, fresh) if path in links else folder
            if text := await in_thread(_read, Export(own), path, project):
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


def _read(export: Export, path: str, project: Project) -> bytes:
    file = export.file("source", path)
    if project.license_files is None and file.stat().st_mode & stat.S_IXUSR:
        raise PackageError("It is a link to a program. Commit the text in its place.")
    if file.stat().st_size > _LARGEST:
        raise PackageError(f"It is larger than {_LARGEST >> 20} MiB. Shorten it, or rename it.")
    return file.read_bytes()
