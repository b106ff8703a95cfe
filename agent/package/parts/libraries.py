"""The native libraries, and their debug symbols."""

from dataclasses import replace
from fnmatch import fnmatchcase

from agent.config.fields import Some, SourcePath
from agent.errors import PackageError
from agent.model import Blob
from agent.package.archive import write_zip
from agent.package.compress import debug_files, deflated
from agent.package.parts.base import Assembly, Contents, Part, Stage
from agent.threads import in_thread


class Libraries(Part):
    stage = Stage.LIBRARIES
    reads = (("jni_libs", "folder"),)
    in_source_set = {"jni_libs": ("jniLibs",)}

    jni_libs: Some[SourcePath] | None = None
    """Folders of prebuilt libraries, as `<abi>/lib*.so`, to ship beside those that are built."""
    exclude_libraries: Some[str] = ()
    """Globs of the file names of libraries not to ship, such as `libc++_shared.so`."""

    async def make(self, assembly: Assembly, earlier: Contents) -> Contents:
        built = {
            f"jni/{result.abi}/{name}": blob
            for result in assembly.libraries
            for name, blob in result.libraries.items()
        }
        prebuilt, warnings = await in_thread(self._prebuilt, assembly, built)
        blobs = {
            path: blob
            for path, blob in (prebuilt | built).items()
            if not any(fnmatchcase(path.rpartition("/")[2], g) for g in self.exclude_libraries)
        }
        if built and not blobs:
            raise PackageError("`exclude_libraries` leaves no library to ship. Narrow it.")
        contents = earlier.with_entries(await deflated(blobs, assembly.cache, fresh=assembly.fresh))
        return replace(contents, native=blobs).with_warnings(*warnings)

    def _prebuilt(
        self, assembly: Assembly, built: dict[str, Blob]
    ) -> tuple[dict[str, Blob], list[str]]:
        abis = {result.abi for result in assembly.libraries}
        blobs, misplaced, replaced = {}, set(), set()
        for name, path in assembly.source.folders("jni_libs", self.jni_libs, ".so").items():
            if (abi := name.rpartition("/")[0]) not in abis:
                misplaced.add(abi or name)
                continue
            blobs[f"jni/{name}"] = blob = assembly.cache.add_blob(path)
            if built.get(f"jni/{name}", blob).sha256 != blob.sha256:
                replaced.add(path.name)
        warnings = {
            "`jni_libs` has {}, which is left out, since `build_abis` has no such ABI.": misplaced,
            "`jni_libs` has {}, which the build makes too. The build's is shipped.": replaced,
        }
        return blobs, [text.format(", ".join(sorted(s))) for text, s in warnings.items() if s]


class DebugSymbols(Part):
    stage = Stage.LIBRARIES

    async def make(self, assembly: Assembly, earlier: Contents) -> Contents:
        if not (entries := await deflated(debug_files(assembly.libraries), assembly.cache)):
            return earlier
        await in_thread(write_zip, path := assembly.out / "symbols.zip", entries)
        return earlier.with_attachment("debug-symbols.zip", path)
