"""proguard.txt, which an app's R8 applies when it shrinks the app."""

import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Literal

from agent import files
from agent.config.fields import Some, SourcePath
from agent.errors import PackageError
from agent.package.archive import Content
from agent.package.parts.base import Assembly, Contents, Part, Stage
from agent.package.sources import jar_entries
from agent.verify.aar import Library
from agent.verify.elf import ElfError, read_elf
from agent.verify.java.classfile import MALFORMED, JavaClass, read_class
from agent.verify.strings import class_names_in

_HEADING = "# Native code finds classes and members by name, which R8 cannot see."


class KeepRules(Part):
    """Generated rules, then the project's own.

    Keeping only the classes with native methods is not enough: native code also throws
    exceptions, builds results and reads the fields of whatever it is handed.
    """

    stage = Stage.LIBRARIES
    reads = (("proguard", "file"),)

    keep: Literal["all", "jni", "none"] = "all"
    """Which classes the generated keep rules cover: all, those that native code is seen to use,
    or none."""
    proguard: Some[SourcePath] = ()
    """Files of consumer rules in the source, shipped after the generated keep rules."""

    def entries(self, assembly: Assembly, earlier: Contents) -> Mapping[str, Content]:
        sections = []
        if self.keep != "none":
            find = _used_natively if self.keep == "jni" else _packages
            # The types in a signature are part of the name by which native code finds a member.
            rule = "-keep,includedescriptorclasses class {} {{ *; }}"
            sections.append([_HEADING, *map(rule.format, sorted(find(assembly, earlier)))])
        for name in self.proguard:
            try:
                text = files.decode(assembly.source.file("proguard", name).read_bytes())
            except UnicodeDecodeError:
                raise PackageError(f"{name} is not UTF-8. Save it as that.") from None
            sections.append(text.splitlines())
        text = "\n".join("".join(f"{line}\n" for line in lines) for lines in sections)
        return {"proguard.txt": text.encode()} if sections else {}


def _is_class(entry: str) -> bool:
    return entry.endswith(".class") and not entry.startswith(("META-INF/", "module-info"))


def _packages(assembly: Assembly, earlier: Contents) -> set[str]:
    entries = filter(_is_class, (entry for jar in earlier.jars for entry in jar_entries(jar)))
    names = (entry.removesuffix(".class").replace("/", ".") for entry in entries)
    return {_pattern(name, assembly.identity.namespace) for name in names}


def _used_natively(assembly: Assembly, earlier: Contents) -> set[str]:
    """Classes with native methods, those that the methods take or return, those that a library
    names, and their superclasses, whose fields and methods they inherit."""
    classes = {each.name: each for each in _classes(earlier)}
    used = {name for name, each in classes.items() if each.natives}
    descriptors = (method.descriptor for name in used for method in classes[name].natives)
    used |= {name for each in descriptors for name in re.findall(r"L([^;]+);", each)}
    for path, blob in earlier.native.items():
        with suppress(ElfError):  # the gate names it
            file = assembly.cache.blob_path(blob)
            library = Library("", path, blob.size, 0, file, read_elf(file))
            used |= class_names_in(library, set(classes))
    kept: set[str] = set()
    while used := (used & classes.keys()) - kept:
        kept |= used
        used = {classes[name].parent or "" for name in used}
    return {name.replace("/", ".") for name in kept}


def _classes(earlier: Contents) -> Iterator[JavaClass]:
    for jar in earlier.jars:
        with zipfile.ZipFile(jar) as archive:
            for entry in filter(_is_class, archive.namelist()):
                with suppress(*MALFORMED):  # the gate names it
                    yield read_class(archive.read(entry), jar.name)


def _pattern(name: str, namespace: str) -> str:
    if name.startswith(f"{namespace}."):
        return f"{namespace}.**"
    package = name.rpartition(".")[0]
    return f"{package}.*" if package else name  # a bare * would keep the whole app
