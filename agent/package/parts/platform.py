"""The android.jar that the later parts compile against."""

from dataclasses import replace
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from agent.config.fields import LocalPath
from agent.package.android_api import AndroidApi, find_android_jar, numbers_of
from agent.package.parts.base import Assembly, Contents, Identity, Part, Stage
from agent.package.sources import has_entry
from agent.threads import in_thread


class Platform(Part):
    stage = Stage.CLASSES
    on_android: ClassVar[bool] = True

    android_jar: LocalPath | None = None
    """The android.jar to compile against. Default: from the SDK."""
    compile_sdk: Annotated[int, Field(ge=1)] | None = None
    """Which of the SDK's platforms that is. Default: the target API level. If the SDK lacks it,
    its newest platform serves."""
    java_api: Literal["android", "jdk"] = "android"
    """Where `java.*` comes from: android.jar where there is one, as in Gradle, or the JDK."""

    async def make(self, assembly: Assembly, earlier: Contents) -> Contents:
        return replace(earlier, platform=await in_thread(self.find, assembly.identity))

    def find(self, identity: Identity) -> AndroidApi | None:
        """Blocks."""
        level = self.compile_sdk or identity.target_sdk
        if not (jar := find_android_jar(self.android_jar, identity.sdk, level)):
            return None
        is_wanted = self.on_android and self.java_api == "android"
        has_java = is_wanted and has_entry(jar, "java/lang/Object.class")
        if self.android_jar or numbers_of(jar) >= [level]:
            return AndroidApi(jar, has_java)
        advice = (
            f"The SDK lacks the platform of API {level}, so {jar.parent.name} was used. "
            f"Install it: sdkmanager 'platforms;android-{level}'."
        )
        return AndroidApi(jar, has_java, advice)
