"""`res/`, the classes R to compile against, and R.txt."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from agent import files
from agent.config.fields import Some, SourcePath
from agent.errors import PackageError
from agent.package.android_api import find_build_tool
from agent.package.android_xml import read_xml
from agent.package.archive import Content
from agent.package.maven.library import Library
from agent.package.parts.base import Assembly, Contents, Part, Stage
from agent.package.res import Res
from agent.package.symbols import Symbols
from agent.process.diagnostics import message
from agent.threads import in_thread

# Gradle takes an empty <public/> away before aapt2 sees it.
_HARMLESS = re.compile(r"<public> missing 'name'|failed to compile")
_FIRST_WITH_VECTORS = 21


class Resources(Part):
    stage = Stage.CLASSES
    reads = (("res", "folder"),)
    in_source_set = {"res": ("res",)}

    res: Some[SourcePath] | None = None
    """Folders of Android resources. A later one wins over an earlier one."""

    async def make(self, assembly: Assembly, earlier: Contents) -> Contents:
        contents = await in_thread(self._merge, assembly, earlier)
        if not self.res:
            return contents
        if not (aapt2 := await in_thread(find_build_tool, "aapt2", assembly.identity.sdk)):
            return contents.with_warnings(
                "aapt2 is neither in the SDK nor on PATH, so a mistake in a resource may show "
                "only in an app's build. Install the SDK's build tools."
            )
        out = await in_thread(files.empty_folder, assembly.out.absolute() / "compiled-resources")
        tree = assembly.source.tree
        async with assembly.runners.open("resources", tree, 600, writes=[out]) as run:
            for folder in self.res:
                where = ["--dir", f"./{folder}", "-o", str(out / "resources.zip")]
                _, output = await run.attempt([aapt2, "compile", "--legacy", "--no-crunch", *where])
                errors = (line for line in output.splitlines() if "error:" in line)
                if real := [
                    line.removeprefix("./") for line in errors if not _HARMLESS.search(line)
                ]:
                    raise PackageError(message("aapt2 refuses the resources", real[:10]))
        return contents

    def _merge(self, assembly: Assembly, earlier: Contents) -> Contents:
        res = Res()
        for folder in self.res or ():
            res.overlay(folder, assembly.source.folder("res", folder))
        packages = _symbols_of(earlier.libraries)
        if self.res or packages:
            # A module may name its dependencies' resources through its own R.
            everything = Symbols()
            for symbols in (res.symbols, *packages.values()):
                everything.update(symbols)
            packages[earlier.package or assembly.identity.namespace] = everything
        visible = {f"{p.replace('.', '/')}/R.java": s.java(p) for p, s in packages.items()}
        contents = replace(
            earlier.with_entries(res.entries()), symbols=res.symbols, visible=visible
        )
        if res.has_vectors and assembly.identity.min_sdk < _FIRST_WITH_VECTORS:
            return contents.with_warnings(
                "Vector drawables are shipped as they are, so below API 21 they need AppCompat. "
                'Only recipe = "gradle" turns them into PNG files.'
            )
        return contents


class SymbolList(Part):
    """R.txt. An app's R for this package has only the fields that it lists."""

    def entries(self, assembly: Assembly, earlier: Contents) -> Mapping[str, Content]:
        listed = Symbols()
        listed.update(earlier.symbols)
        if others := _symbols_of(earlier.libraries):
            own_r = f"{earlier.package or ''}.R$".replace(".", "/").encode()
            with zipfile.ZipFile(earlier.jars[0]) as jar:
                classes = (jar.read(name) for name in jar.namelist() if name.endswith(".class"))
                users = b"".join(data for data in classes if own_r in data)

            def is_used(kind: str, name: str) -> bool:
                """A class file holds each name whole, after its length."""
                constant = len(name.encode()).to_bytes(2) + name.encode()
                return kind in kinds and constant in users

            kinds = {found.decode() for found in re.findall(rb"/R\$([a-z]+)", users)}
            for symbols in others.values():
                listed.names |= {each for each in symbols.names if is_used(*each)}
                for name, attributes in symbols.styleables.items():
                    fields = (name, *(f"{name}_{each}" for each in attributes))
                    if any(is_used("styleable", each) for each in fields):
                        listed.add_styleable(name, attributes)
        return {"R.txt": listed.listing()}


def _symbols_of(libraries: Sequence[Library]) -> dict[str, Symbols]:
    """By package."""
    packages: dict[str, Symbols] = defaultdict(Symbols)
    for library in libraries:
        manifest, listing = library.entry("AndroidManifest.xml"), library.entry("R.txt")
        if manifest and listing and (text := listing.read_text(errors="replace")):
            _, root = read_xml(f"The manifest of {library.coordinates}", manifest.read_bytes())
            if re.fullmatch(r"\w+(\.\w+)*", package := root.getAttribute("package")):
                packages[package].update(Symbols.parse(text))
    return dict(packages)
