"""One ABI's private checkout and build folder, which last from build to build."""

import asyncio
import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from agent import files
from agent.logs import log
from agent.model import Blob
from agent.native.fingerprint import Setup
from agent.process.output import BuildLog
from agent.recipes.request import AbiRequest
from agent.source.checkout import check_out
from agent.source.mirror import Mirror
from agent.store.cache import Cache
from agent.tasks import uninterrupted


@dataclass(frozen=True)
class Workspace:
    root: Path
    request: AbiRequest

    @property
    def source(self) -> Path:
        return self.request.in_place or self.root / "source"

    @property
    def build_dir(self) -> Path:
        return self.request.build_dir or self.root / "build"

    @property
    def out(self) -> Path:
        return self.root / "out"

    @property
    def jni_headers(self) -> Path | None:
        return None if self.request.jni_headers is None else self.root / "jni-headers"

    async def prepare(self, mirror: Mirror, cache: Cache, setup: Setup, output: BuildLog) -> None:
        """CMake remembers old values, so a new `setup` starts from nothing."""
        stamp = self.root / "setup"
        setup = setup | {"the place of its folders": files.digest(self.source, self.build_dir)}
        reason = self._reason_to_wipe(stamp, setup)
        if reason:
            if self.build_dir.exists():
                output.note(f"aar-agent: emptying the build folder, because {reason}")
                log.info("emptying the build folder", because=reason)
            files.remove(stamp)
        if not self.request.in_place:
            await check_out(mirror, self.request.pinned, self.source, pristine=bool(reason))
        await uninterrupted(asyncio.to_thread(self._reset, cache, bool(reason)))
        files.write_atomically(stamp, json.dumps(setup).encode())

    def _reason_to_wipe(self, stamp: Path, setup: Setup) -> str | None:
        if self.request.clean:
            return "this is a clean build"
        try:
            known = dict(json.loads(stamp.read_bytes()))
        except FileNotFoundError:
            # In place, a folder that upstream's script left is as good as one of ours.
            return None if self.request.in_place else "there is no record of how it was set up"
        except (TypeError, ValueError):
            return "another version of aar-agent set it up"
        changed = [name for name in setup | known if setup.get(name) != known.get(name)]
        return f"{' and '.join(changed)} changed" if changed else None

    def _reset(self, cache: Cache, wipe: bool) -> None:
        if wipe:
            files.remove(self.build_dir)
        self.build_dir.mkdir(parents=True, exist_ok=True)
        files.empty_folder(self.out)
        if self.jni_headers:
            _mirror_blobs(self.request.jni_headers or {}, cache, self.jni_headers)


def _mirror_blobs(wanted: dict[str, Blob], cache: Cache, folder: Path) -> None:
    """Unchanged files keep their times, or everything that includes them would recompile."""
    folder.mkdir(exist_ok=True)
    for name in os.listdir(folder):
        if name not in wanted or files.file_digest(folder / name) != wanted[name].sha256:
            files.remove(folder / name)
    for name, blob in wanted.items():
        if not (folder / name).exists():
            shutil.copyfile(cache.blob_path(blob), folder / name)
