"""What the gate could not check, so that a report without findings means what it says."""

from collections.abc import Iterator

from agent.verify.app import App
from agent.verify.imports import Cause
from agent.verify.java import jna
from agent.verify.text import first_few


def unchecked_in(app: App) -> Iterator[str]:
    if strays := [f"jni/{abi}" for abi in app.aar.abis if abi not in app.abis]:
        yield f"The libraries in {first_few(sorted(strays))}, since the folder is incomplete."
    misses = [miss for miss in app.misses if miss.cause is Cause.UNCHECKED]
    if count := len({miss.symbol.name for miss in misses}):
        absent = first_few(sorted({name for miss in misses for name in miss.scope.absent}))
        symbols = f"{count:,} imported symbols" if count > 1 else "One imported symbol"
        yield f"{symbols} that {absent} may supply, if another AAR brings that."
    if names := app.loading.computed_in:
        yield f"The libraries that {first_few(names)} load, since their names are computed."
    if lacks_jna_library(app):
        yield f"Whether the app has {jna.OWN_LIBRARY}, which JNA's AAR brings and its JAR does not."
    if app.aar.classes and app.api_levels is None:
        yield "The API levels that the classes use, for lack of an SDK with api-versions.xml."
    elif app.aar.classes and app.api_levels and app.api_levels.newest < app.aar.manifest.min_sdk:
        yield (
            "The API levels that the classes use, since the SDK's newest platform, "
            f"API {app.api_levels.newest}, is older than minSdkVersion."
        )
    if app.class_path.is_exhausted:
        yield "Some of the classes' code, of which there is too much to follow."


def lacks_jna_library(app: App) -> bool:
    is_there = any(jna.OWN_LIBRARY in app.folder(abi) for abi in app.devices)
    return not is_there and jna.is_used(app.class_path, app.aar.classes)
