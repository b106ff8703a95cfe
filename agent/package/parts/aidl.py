"""The Java of AIDL interfaces, and the declarations that other libraries import."""

import re
from pathlib import Path

from agent import files
from agent.config.fields import Some, SourcePath
from agent.errors import PackageError
from agent.package.android_api import find_build_tool
from agent.package.archive import below
from agent.package.declarations import classes_of
from agent.package.parts.base import Assembly, Contents, Part, Stage
from agent.process.diagnostics import message
from agent.threads import in_thread


class Aidl(Part):
    stage = Stage.CLASSES
    reads = (("aidl", "folder"),)
    in_source_set = {"aidl": ("aidl",)}

    aidl: Some[SourcePath] | None = None
    """Folders of AIDL files."""

    async def make(self, assembly: Assembly, earlier: Contents) -> Contents:
        found = await in_thread(assembly.source.folders, "aidl", self.aidl, ".aidl")
        # As in Gradle, `parcelable Name;` is shipped, and whatever has a body is compiled.
        declarations = await in_thread(
            lambda: {n: p for n, p in found.items() if not classes_of(p)}
        )
        contents = earlier.with_entries(below("aidl", declarations))
        if not (interfaces := [path for name, path in found.items() if name not in declarations]):
            return contents
        tree, out = assembly.source.tree.absolute(), assembly.out / "aidl"
        command = await in_thread(self._command, assembly, earlier, out)
        reads = [each.folder for each in earlier.libraries]
        reads += [earlier.platform.jar.parent] if earlier.platform else []
        async with assembly.runners.open("aidl", tree, 600, reads=reads, writes=[out]) as run:
            for path in interfaces:
                code, output = await run.attempt([*command, f"./{path.relative_to(tree)}"])
                if code:
                    opening = f"aidl failed on {path.relative_to(tree)}"
                    raise PackageError(message(opening, output.splitlines()[:8]))
        return contents.with_generated(await in_thread(_without_paths, out))

    def _command(self, assembly: Assembly, earlier: Contents, out: Path) -> list[str]:
        if not (aidl := find_build_tool("aidl", assembly.identity.sdk)):
            raise PackageError(
                "The source has AIDL files, and aidl is neither in the SDK nor on PATH. "
                "Install the SDK's build tools (Debian: aidl)."
            )
        imports = [*(self.aidl or ()), *(each.entry("aidl") for each in earlier.libraries)]
        framework = earlier.platform.jar.parent.glob("framework.aidl") if earlier.platform else ()
        return [
            *(str(aidl), f"-o{files.empty_folder(out).absolute()}"),
            *(f"-p{path}" for path in framework),
            *(f"-I{folder}" for folder in imports if folder),
        ]


def _without_paths(out: Path) -> dict[str, bytes]:
    """aidl heads each file with its command line, whose paths differ from run to run."""
    texts = {name: path.read_bytes() for name, path in files.files_under(out).items()}
    return {name: re.sub(rb"(?m)^ \* Using: .*\n", b"", text) for name, text in texts.items()}
