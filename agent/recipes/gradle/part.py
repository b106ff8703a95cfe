"""The one part of a publication whose AAR Gradle has made."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from agent.config.settings import Settings
from agent.model import NamedPath, named
from agent.package.archive import write_zip
from agent.package.compress import debug_files, deflated
from agent.package.parts.base import Assembly, Contents, Part, Stage
from agent.recipes.gradle.dependencies import for_pom
from agent.recipes.gradle.report import Report
from agent.threads import in_thread
from agent.verify import manifest
from agent.verify.archive import Archive, ArchiveError, Budget

AAR, SOURCES, REPORT = "library.aar", "sources.jar", "report.json"


class GradleAar(Part):
    stage: ClassVar[Stage] = Stage.LIBRARIES

    wrapper: str
    settings: Settings
    namespace: str | None

    def paths(self) -> Iterable[NamedPath]:
        return named("module", "program", self.wrapper)

    async def make(self, assembly: Assembly, earlier: Contents) -> Contents:
        contents = await in_thread(self._take, assembly)
        if symbols := await deflated(debug_files(assembly.libraries), assembly.cache):
            await in_thread(write_zip, path := assembly.out / "symbols.zip", symbols)
            return contents.with_attachment("debug-symbols.zip", path)
        return contents

    def _take(self, assembly: Assembly) -> Contents:
        made = assembly.cache.paths(assembly.libraries[0].products)
        # A copy, since `check_command` gets it and a refused one is moved.
        aar = Path(shutil.copyfile(made[AAR], assembly.out / AAR))
        assembly.cache.require(made.values())
        declared = Report.model_validate_json(made[REPORT].read_bytes()).dependencies or ()
        found, warnings = for_pom(declared, assembly.dependencies, assembly.identity.coordinates)
        with suppress(ArchiveError):  # the gate says what is wrong with it
            warnings += self._surprises(aar)
        return Contents(
            archive=aar,
            attachments={SOURCES: made[SOURCES]},
            dependencies=tuple(found),
            warnings=tuple(warnings),
        )

    def _surprises(self, aar: Path) -> Iterator[str]:
        """The module decides all of these. Settings that name any are expectations."""
        with Archive.open(aar, aar.name, Budget()) as archive:
            entries = {entry.filename: entry for entry in archive.entries}
            text = archive.read(entries[manifest.NAME]) if manifest.NAME in entries else None
        abis = {name.split("/")[1] for name in entries if name.startswith("jni/")}
        stated, settings = manifest.parse_manifest(text), self.settings
        pairs = {
            "build_abis": (_listed(settings.build_abis), _listed(abis) or "no library"),
            "android_min_sdk_version": (settings.android_min_sdk_version, stated.min_sdk),
            "android_target_sdk_version": (settings.android_target_sdk_version, stated.target_sdk),
            "namespace": (self.namespace, stated.package),
        }
        given = settings.model_fields_set | ({"namespace"} if self.namespace else set())
        for key, (expected, actual) in pairs.items():
            if key in given and actual not in (expected, None):
                yield (
                    f"{key} says {expected}, but Gradle's AAR has {actual}. Under the gradle "
                    "recipe the module decides: change its build script, or the setting."
                )


def _listed(abis: Iterable[str]) -> str:
    return ", ".join(sorted(abis))
