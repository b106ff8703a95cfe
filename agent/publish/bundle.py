"""What Maven Central asks of a release, and the zip in which it takes one. Writing blocks."""

import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from agent.config.pom import Dependency, Pom, Scm
from agent.config.publish import Target
from agent.publish import checksums
from agent.publish.layout import File, Publication


def problems_for(target: Target, pom: Pom | None, dependencies: Sequence[Dependency]) -> list[str]:
    """Why this target would refuse the POM. Only Central has requirements."""
    if target.kind != "central":
        return []
    pom = pom or Pom()
    scm = pom.scm or Scm()
    required = {
        "name": pom.name,
        "description": pom.description,
        "url": pom.url,
        "licenses": pom.licenses and all(entry.name.strip() for entry in pom.licenses),
        "developers": any(entry.name or entry.id or entry.email for entry in pom.developers),
        "scm.url": scm.url,
        "scm.connection": scm.connection,
    }
    problems = [
        f"Maven Central needs `{key}` in the POM; add it to [project.pom]"
        for key, value in required.items()
        if not (value.strip() if isinstance(value, str) else value)
    ]
    return problems + [
        f"Maven Central refuses the snapshot dependency {dependency}; depend on a release"
        for dependency in dependencies
        if "-SNAPSHOT" in (dependency.version or "")
    ]


def with_placeholders(publication: Publication, scratch: Path) -> Publication:
    """Central wants sources and javadoc even of a library without Java, and takes stand-ins."""
    files = list(publication.files)
    for classifier in sorted({"sources", "javadoc"} - {file.classifier for file in files}):
        path = scratch / f"{publication.coordinates.artifact}-{classifier}.jar"
        with zipfile.ZipFile(path, "w") as jar:
            jar.writestr(zipfile.ZipInfo("README"), f"This artifact has no {classifier}.\n")
        files.append(File(path, "jar", classifier))
    return replace(publication, files=tuple(files))


def write_bundle(publications: Sequence[Publication], path: Path) -> None:
    """Uncompressed, as its files are zips. Optional checksums are left out to save quota."""
    with zipfile.ZipFile(path, "w", strict_timestamps=False) as bundle:
        for publication in publications:
            for file in publication.files:
                name = f"{publication.folder}/{publication.name(file)}"
                bundle.write(file.path, name)
                if not file.is_signature:
                    sums = checksums.of_file(file.path)
                    for kind in ("md5", "sha1"):
                        bundle.writestr(f"{name}.{kind}", sums[kind])
