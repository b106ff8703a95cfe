"""The classes, their sources and their documentation."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import Field

from agent.config.fields import LocalPath, Reads, Some, SourcePath
from agent.package import javac, omissions, sources
from agent.package.parts.base import Assembly, Contents, Part, Stage
from agent.package.sources import Sources
from agent.threads import in_thread


class Java(Part):
    stage = Stage.CLASSES
    on_android: ClassVar[bool] = True
    is_shipped: ClassVar[bool] = True  # false where only the JNI headers are wanted
    reads: ClassVar[Reads] = (("java", "folder"),)

    java: Some[SourcePath] | None = None
    """Java source roots, inside the source."""
    java_release: Annotated[int, Field(ge=8)] = 8
    """The bytecode level, whatever the host's JDK."""
    android_jar: LocalPath | None = None
    """The android.jar to compile against. Default: from the SDK, when the sources need one."""
    loader: bool = False
    """Whether to generate `NativeLoader` and `NativeHandles` into the namespace."""

    def java_roots(self) -> Sequence[str]:
        return self.java or ()

    async def make(self, assembly: Assembly, earlier: Contents) -> Contents:
        java, warnings = await in_thread(self.gather, assembly, earlier.jars)
        made = await javac.compile_java(java, assembly)
        return replace(
            earlier.with_entries({"classes.jar": made / "classes.jar"}),
            jars=(made / "classes.jar", *earlier.jars),
            java=java,
            jni_headers=made / "headers",
            warnings=(*earlier.warnings, *warnings),
        ).with_attachment("sources.jar", made / "sources.jar")

    def gather(self, assembly: Assembly, jars: tuple[Path, ...]) -> tuple[Sources, list[str]]:
        """All that javac reads, and warnings. Blocks."""
        identity, namespace = assembly.identity, assembly.identity.namespace
        written = sources.written_sources(assembly.source, self.java or ())
        android_jar = sources.find_android_jar(self.android_jar, identity.sdk, identity.target_sdk)
        generated: dict[str, bytes] = {}
        visible: dict[str, bytes] = {}
        roots = self.java_roots() if self.is_shipped else ()
        warnings = omissions.check_roots(assembly.source, roots, written, jars)
        if self.loader:
            generated |= sources.from_template(namespace, "NativeLoader", written)
            if android_jar:
                # Shared sources may mention it in methods that only Android calls.
                handles = generated if self.on_android else visible
                handles |= sources.from_template(namespace, "NativeHandles", written)
            elif self.on_android:
                lack = "NativeHandles is left out: it needs android.jar."
                warnings.append(f"{lack} {sources.GET_ANDROID_JAR}")
        texts = (path.read_bytes() for path in written.values())
        if android_jar and (self.loader or any(map(sources.USES_ANDROID.search, texts))):
            jars = (*jars, android_jar)
        tree = assembly.source.tree.absolute()
        return Sources(tree, self.java_release, written, generated, visible, jars), warnings


class Javadoc(Part):
    """Only for releases."""

    async def make(self, assembly: Assembly, earlier: Contents) -> Contents:
        if assembly.identity.coordinates.is_snapshot or not earlier.java:
            return earlier
        return earlier.with_attachment(
            "javadoc.jar", await javac.javadoc_jar(earlier.java, assembly)
        )
