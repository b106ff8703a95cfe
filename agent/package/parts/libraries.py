"""The native libraries, and their debug symbols."""

from agent.package.archive import write_zip
from agent.package.compress import debug_files, deflated
from agent.package.parts.base import Assembly, Contents, Part, Stage
from agent.threads import in_thread


class Libraries(Part):
    stage = Stage.LIBRARIES

    async def make(self, assembly: Assembly, earlier: Contents) -> Contents:
        blobs = {
            f"jni/{result.abi}/{name}": blob
            for result in assembly.libraries
            for name, blob in result.libraries.items()
        }
        return earlier.with_entries(await deflated(blobs, assembly.cache))


class DebugSymbols(Part):
    stage = Stage.LIBRARIES

    async def make(self, assembly: Assembly, earlier: Contents) -> Contents:
        if not (entries := await deflated(debug_files(assembly.libraries), assembly.cache)):
            return earlier
        await in_thread(write_zip, path := assembly.out / "symbols.zip", entries)
        return earlier.with_attachment("debug-symbols.zip", path)
