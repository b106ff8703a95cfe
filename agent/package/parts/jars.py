from dataclasses import replace
from pathlib import Path

from agent.config.fields import Some, SourcePath
from agent.errors import PackageError
from agent.package.archive import below
from agent.package.parts.base import Assembly, Contents, Part, Stage
from agent.package.sources import jar_entries
from agent.threads import in_thread


class Jars(Part):
    stage = Stage.CLASSES
    reads = (("jars", "file"),)

    jars: Some[SourcePath] = ()
    """Prebuilt jars in the source, to compile against and to ship. A library that apps may have
    too belongs in `dependencies`."""

    async def make(self, assembly: Assembly, earlier: Contents) -> Contents:
        jars: dict[str, Path] = {}
        for name in self.jars:
            path = await in_thread(assembly.source.file, "jars", name)
            if jars.setdefault(path.name, path) != path:
                raise PackageError(f"`jars` names two files called {path.name}. Rename one.")
        for jar in jars.values():
            await in_thread(jar_entries, jar)  # javac's complaint would not say what to do
        return replace(earlier, jars=tuple(jars.values())).with_entries(below("libs", jars))
