"""Recognises an AAR, a JAR or a sources jar that aar-agent 0.1 made of the same input.

Its keep rules lacked `includedescriptorclasses`, its classes the names of their parameters, and
its `NativeLoader` used java.nio.file. Any other difference counts. All of it blocks.
"""

import re
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

from agent.files import entry_digest
from agent.publish.parameter_names import adds_only_parameter_names

_LOADER = re.compile(r"(.*/)?NativeLoader(\$\w+)*\.(class|java)")
_EARLIER_RULE, _RULE = b"-keep class ", b"-keep,includedescriptorclasses class "
_LARGEST = 64 << 20  # of an entry that is read into memory


def is_earlier_form(earlier: Path, later: Path) -> bool:
    """May raise one of `BAD_ZIP`."""
    with ZipFile(earlier) as old, ZipFile(later) as new:
        return _has_same_entries(old, new)


def _has_same_entries(old: ZipFile, new: ZipFile) -> bool:
    names = sorted(old.namelist())
    if names != sorted(new.namelist()):
        return False
    differing = {name for name in names if entry_digest(old, name) != entry_digest(new, name)}
    if any(each.getinfo(name).file_size > _LARGEST for each in (old, new) for name in differing):
        return False
    if not differing:  # the zip files differ in some other way, which 0.1 does not explain
        return False
    loader = set(filter(_LOADER.fullmatch, differing))
    if _mentions(old, loader, b"StandardCopyOption") and _mentions(
        new, loader, b"makePrivateFolder"
    ):
        differing -= loader
    return all(_is_same_entry(old, new, name) for name in differing)


def _mentions(archive: ZipFile, names: set[str], word: bytes) -> bool:
    return any(word in archive.read(name) for name in names)


def _is_same_entry(old: ZipFile, new: ZipFile, name: str) -> bool:
    if name == "classes.jar":
        return _has_same_entries(ZipFile(BytesIO(old.read(name))), ZipFile(BytesIO(new.read(name))))
    if name == "proguard.txt":
        # The project's own rules follow the generated ones, after an empty line.
        generated, gap, own = old.read(name).partition(b"\n\n")
        return generated.replace(_EARLIER_RULE, _RULE) + gap + own == new.read(name)
    return name.endswith(".class") and adds_only_parameter_names(old.read(name), new.read(name))
