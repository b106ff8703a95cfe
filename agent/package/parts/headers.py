from dataclasses import replace

from agent.config.fields import SourcePath
from agent.package.archive import below
from agent.package.parts.base import Assembly, Contents, Part, Stage
from agent.threads import in_thread


class Headers(Part):
    """The first ABI's. One that the build generated wins over one of that name in the source."""

    stage = Stage.LIBRARIES
    reads = (("headers", "folder"),)

    headers: SourcePath | None = None
    """A folder of the source to ship as `headers/`."""

    async def make(self, assembly: Assembly, earlier: Contents) -> Contents:
        written = await in_thread(assembly.source.folder, "headers", self.headers)
        headers = {r.abi: written | assembly.cache.paths(r.headers) for r in assembly.libraries}
        first = next(iter(headers.values()), {})
        return replace(earlier, headers=headers).with_entries(below("headers", first))
