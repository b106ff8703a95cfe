"""The rule on the API of Android that the classes use."""

from collections.abc import Iterator
from dataclasses import replace

from agent.verify.aar import METADATA
from agent.verify.app import App
from agent.verify.java.api_levels import ApiLevels
from agent.verify.java.api_uses import MAX_USERS, ApiUses, Use
from agent.verify.java.blockers import Blockers
from agent.verify.java.classfile import Ref
from agent.verify.rules.registry import SYMBOL, Gate, Hit, older_than, rule


@rule("JAVA-API", Gate.ON_THE_WAY, "Check Build.VERSION.SDK_INT first, or raise minSdkVersion.")
def java_api(app: App) -> Iterator[Hit]:
    """A class, method or field is used that the oldest supported device lacks, with no check of
    `SDK_INT` before it. It needs an SDK."""
    if not app.aar.classes or (levels := app.api_levels) is None:
        return
    metadata = app.aar.documents.get(METADATA, b"").replace(b" ", b"")
    desugars = b"coreLibraryDesugaringEnabled=true" in metadata
    uses = ApiUses(app.loading, levels, app.aar.manifest.min_sdk, with_core_library=desugars)
    reachable = uses.reachable(app.aar.classes)
    devices = {app.aar.manifest.min_sdk, *reachable.values()}
    files = {name for abi in app.devices for name in app.folder(abi)}
    fatal = {use for level in devices for use in Blockers(app.loading, uses, level).find(files)}
    for use in sorted(each for each in fatal if each.method.owner in app.aar.classes):
        place = f"{use.method.name} of {app.class_path.place_of(use.method.owner)}"
        hit = _hit(app, levels, use, f"On the way to loading a library, {place} uses {SYMBOL}.")
        # Android has hidden classes and members of its own, which its SDK does not list.
        may_be_hidden = use.level > levels.newest and not use.used.owner.startswith("java")
        yield replace(hit, severity="warning") if may_be_hidden else hit
    by_api: dict[tuple[str, int], list[Use]] = {}
    said = {(use.method.owner, use.used) for use in fatal}
    for use in sorted(each for each in reachable if (each.method.owner, each.used) not in said):
        by_api.setdefault((use.used.owner, use.level), []).append(use)
    for group in by_api.values():
        owners = [*dict.fromkeys(use.method.owner for use in group)]
        places = ", ".join(map(app.class_path.place_of, owners[:MAX_USERS]))
        others = " and perhaps elsewhere" if len(owners) >= MAX_USERS else ""
        for use in group:
            hit = _hit(app, levels, use, f"{SYMBOL} is used in {places}{others}.")
            yield replace(hit, severity="warning")


def _hit(app: App, levels: ApiLevels, use: Use, fact: str) -> Hit:
    devices, fix = older_than(use.level, app), None
    if use.level > levels.newest:
        devices = f"every device up to API {levels.newest}, the SDK's newest"
        fix = (
            "Compile against android.jar: a JDK has more, and for some methods other return types."
        )
    kind = "Method" if use.used.descriptor.startswith("(") else "Field"
    is_class_absent = levels.level_of(Ref(use.used.owner)) == use.level
    failure = "NoClassDefFoundError" if is_class_absent else f"NoSuch{kind}Error"
    jar = app.aar.classes[use.method.owner].jar
    return Hit(jar, f"{fact} On {devices}: {failure}", symbol=str(use.used), fix=fix)
