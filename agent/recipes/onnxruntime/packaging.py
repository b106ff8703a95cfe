"""Which parts make ONNX Runtime's publications: the usual ones, or upstream's Gradle build."""

from agent.errors import PackageError
from agent.package.parts.base import Part
from agent.package.parts.jars import Jars
from agent.package.parts.java import Java
from agent.package.parts.libraries import DebugSymbols
from agent.package.parts.platform import Platform
from agent.recipes.base import Planning
from agent.recipes.onnxruntime import gradle, preflight, upstream
from agent.recipes.onnxruntime.invocation import Caller
from agent.recipes.onnxruntime.params import Params


class JavaBesideGradle(Java):
    """Gradle makes the classes that are shipped, whatever their language."""

    is_shipped = False


def choose_parts(
    usual: tuple[Part, ...], planning: Planning, packager: str, caller: Caller | None
) -> tuple[Part, ...]:
    java = next(part for part in usual if isinstance(part, Java))
    rooted = java.model_copy(update={"java": _java_roots(java.java, planning)})
    project, words = planning.project, planning.settings.build_params
    if not (planning.is_aar and gradle.is_needed(packager, Params(words), planning.holds)):
        return tuple(rooted if part is java else part for part in usual)
    if packager == "auto":
        planning.warn("Runs are packaging with Gradle, since this tree builds with telemetry.")
    if unused := [key for part in usual for key in part.model_dump(exclude_defaults=True)]:
        planning.warn(f"{', '.join(unused)}: no effect on an AAR that Gradle packages")
    if problem := preflight.sdk_problem(project.sdk, Params(words)):
        raise PackageError(problem)
    qnn = upstream.qnn_version(planning.dependencies) if upstream.uses_qnn(words) else None
    archive = gradle.GradleArchive(
        params=words, qnn_version=qnn, sdk=project.sdk, ndk=project.ndk, caller=caller
    )
    headers = (gradle.JniHeaders if packager == "gradle" else JavaBesideGradle).of(rooted)
    return Platform.of(project), Jars.of(project), headers, archive, DebugSymbols()


def _java_roots(own: tuple[str, ...] | None, planning: Planning) -> tuple[str, ...]:
    """Older releases have no root for each platform."""
    platform = upstream.ANDROID_JAVA if planning.is_aar else upstream.DESKTOP_JAVA
    is_older = planning.holds(upstream.COMMON_JAVA) and not planning.holds(platform)
    if planning.is_aar and own:
        return own
    if planning.is_aar and is_older:
        planning.warn(
            f"This tree has no {platform}, so only {upstream.COMMON_JAVA} is compiled. "
            "If it keeps Java elsewhere, choose the packager `gradle`."
        )
    common = tuple(root for root in own or [upstream.COMMON_JAVA] if root != upstream.ANDROID_JAVA)
    return common if is_older else (*common, platform)
