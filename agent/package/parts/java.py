"""The classes, their sources and their documentation."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from posixpath import basename
from typing import Annotated, ClassVar, Self

from pydantic import Field, PrivateAttr

from agent.config.fields import LocalPath, Reads, Some, SourcePath
from agent.errors import PackageError
from agent.package import javac, omissions, sources
from agent.package.android_api import GET_ANDROID_JAR
from agent.package.kotlinc import STDLIB, compile_kotlin, find_kotlinc
from agent.package.parts.base import Assembly, Contents, Part, Stage
from agent.package.sources import Sources
from agent.threads import in_thread


class Java(Part):
    stage = Stage.CLASSES
    on_android: ClassVar[bool] = True
    is_shipped: ClassVar[bool] = True  # false where only the JNI headers are wanted
    reads: ClassVar[Reads] = (("java", "folder"), ("java_resources", "folder"))
    in_source_set = {"java": ("java", "kotlin"), "java_resources": ("resources",)}
    _module: str = PrivateAttr("")

    java: Some[SourcePath] | None = None
    """Roots of Java and Kotlin sources, inside the source."""
    java_resources: Some[SourcePath] | None = None
    """Folders whose files go into classes.jar as they are."""
    java_release: Annotated[int, Field(ge=8)] = 8
    """The bytecode level, whatever the host's JDK."""
    kotlinc: LocalPath | None = None
    """The Kotlin compiler, or its folder. Default: from `KOTLIN_HOME`, else `PATH`."""
    kotlin_options: tuple[str, ...] = ()
    """Further arguments for kotlinc, such as `-opt-in=kotlin.ExperimentalStdlibApi`."""
    loader: bool = False
    """Whether to generate `NativeLoader` and `NativeHandles` into the namespace."""

    def java_roots(self) -> Sequence[str]:
        return self.java or ()

    def within(self, module: str, holds: Callable[[str], bool]) -> Self:
        part = super().within(module, holds)
        part._module = basename(module).strip(".")
        return part

    async def make(self, assembly: Assembly, earlier: Contents) -> Contents:
        java, warnings = await in_thread(self.gather, assembly, earlier)
        if java.has(".kt"):
            java, earlier = await self._with_kotlin(java, assembly, earlier)
        made = await javac.compile_java(java, assembly)
        return replace(
            earlier.with_entries({"classes.jar": made / "classes.jar"}).with_warnings(*warnings),
            jars=(made / "classes.jar", *earlier.jars),
            java=java,
            jni_headers=made / "headers",
        ).with_attachment("sources.jar", made / "sources.jar")

    def gather(self, assembly: Assembly, earlier: Contents) -> tuple[Sources, list[str]]:
        """All that the compilers read, and warnings. Blocks."""
        source, namespace = assembly.source, assembly.identity.namespace
        roots = self.java_roots() if self.is_shipped else ()
        kotlin = sources.written_sources(source, roots, ".kt")
        prebuilt = omissions.prebuilt_kotlin(kotlin, earlier.jars)
        written = sources.written_sources(source, self.java or (), ".java")
        written |= {name: path for name, path in kotlin.items() if name not in prebuilt}
        if twice := sorted(written.keys() & earlier.generated.keys()):
            raise PackageError(
                f"The source has its own {twice[0]}, which is generated too. Remove the file, "
                "or turn off what generates it."
            )
        generated = dict(earlier.generated)
        visible = {name: text for name, text in earlier.visible.items() if name not in written}
        resources = source.folders("java_resources", self.java_resources)
        compiled = [*written, *generated]
        warnings = omissions.check_roots(source, roots, compiled, earlier.jars, resources)
        if self.loader:
            generated |= sources.from_template(namespace, "NativeLoader", written)
            if earlier.platform:
                # Shared sources may mention it in methods that only Android calls.
                handles = generated if self.on_android else visible
                handles |= sources.from_template(namespace, "NativeHandles", written)
            elif self.on_android:
                lack = "NativeHandles is left out: it needs android.jar."
                warnings.append(f"{lack} {GET_ANDROID_JAR}")
        gathered = Sources(
            *(source.tree.absolute(), self.java_release, written, generated, visible),
            jars=earlier.jars,
            libraries=tuple(jar for library in earlier.libraries for jar in library.jars),
            platform=earlier.platform,
            resources=resources,
            prebuilt=prebuilt,
            has_loader=self.loader,
        )
        return gathered, warnings

    async def _with_kotlin(
        self, java: Sources, assembly: Assembly, earlier: Contents
    ) -> tuple[Sources, Contents]:
        name = next(name for name in (*java.written, *java.generated) if name.endswith(".kt"))
        first = java.written[name].relative_to(java.tree) if name in java.written else Path(name)
        kotlinc = await in_thread(find_kotlinc, self.kotlinc, str(first))
        # The standard library that the POM names is the one to compile against.
        is_named = any((each.group, each.artifact) == STDLIB for each in assembly.dependencies)
        theirs, ours = java.libraries, await in_thread(lambda: kotlinc.jars)
        java = replace(java, libraries=(*theirs, *ours) if is_named else (*ours, *theirs))
        options = list(self.kotlin_options)
        if "-module-name" not in options:  # as in Gradle; the names of internal members hold it
            module = self._module or assembly.identity.coordinates.artifact
            options += ["-module-name", f"{module}_release"]
        java = replace(java, kotlin_classes=await compile_kotlin(kotlinc, options, java, assembly))
        return java, replace(earlier, dependencies=(*earlier.dependencies, kotlinc.stdlib))


class Javadoc(Part):
    """Only for releases."""

    async def make(self, assembly: Assembly, earlier: Contents) -> Contents:
        if assembly.identity.coordinates.is_snapshot or not earlier.java:
            return earlier
        return earlier.with_attachment(
            "javadoc.jar", await javac.javadoc_jar(earlier.java, assembly)
        )
