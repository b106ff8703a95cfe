"""What report.gradle says of a build. Reading it blocks."""

import os
from pathlib import Path

from pydantic import BaseModel, ValidationError

from agent.errors import BuildError


class Declared(BaseModel):
    """A dependency, as Gradle has it."""

    project: str | None = None  # its path, if it is another module of the build
    group: str | None = None
    artifact: str
    version: str | None = None  # a module that is versioned along with ours has none
    type: str | None = None
    classifier: str | None = None
    scope: str
    exclusions: tuple[str, ...] = ()


class Report(BaseModel):
    gradle: str  # its version
    java: str | None = None  # that of the JDK that ran it
    variants: list[str]
    libraries: list[Path] = []  # the library modules' folders, if the wanted one is none
    variant: str | None = None  # the one that was built
    aars: list[Path]
    sources: list[Path]
    dependencies: list[Declared] | None = None
    build_dir: Path = Path()

    @property
    def aar(self) -> Path | None:
        return next((path for path in self.aars if path.suffix == ".aar" and path.is_file()), None)


def read_report(path: Path, source: Path, module: str, wanted: str) -> Report:
    """Raises unless the wanted variant was built."""
    try:
        report = Report.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        raise BuildError(
            "The Gradle wrapper succeeded, but the task :aarAgent did not run. Check that the "
            "wrapper passes its arguments on to Gradle, and that build_params skip no task."
        ) from None
    if not report.variants:
        others = ", ".join(os.path.relpath(each, source.resolve()) for each in report.libraries)
        fix = (
            f"Name one of these: {others}." if others else "Check settings.gradle, and correct it."
        )
        raise BuildError(
            f"`module` names {module}, which is no Android library of the build. {fix}"
        )
    if not report.variant:
        is_ambiguous = any(
            each.endswith(wanted[0].upper() + wanted[1:]) for each in report.variants
        )
        lack = f"several {wanted} variants" if is_ambiguous else f"no variant {wanted}"
        raise BuildError(
            f"The module {module} has {lack}. "
            f"Set `gradle_variant` to one of these: {', '.join(report.variants)}."
        )
    if not report.aar:
        raise BuildError(
            f"Gradle succeeded, but made no AAR of the variant {report.variant}. Check that "
            "neither build_params nor the build scripts switch off its bundle task."
        )
    if report.dependencies is None:
        raise BuildError(
            f"This Android Gradle plugin does not tell the dependencies of {report.variant} in a "
            "way that aar-agent knows, so the POM would lack them. Please report its version."
        )
    return report
