"""Makes CMake compile through ccache or sccache."""

from pathlib import Path

from agent.recipes.base import Workspace


def environment(launcher: Path | None, space: Workspace, folder: Path) -> dict[str, str]:
    request = space.request
    env = {"CCACHE_DISABLE": "1", "SCCACHE_RECACHE": "1"} if request.clean else {}
    if launcher:
        env |= {f"CMAKE_{language}_COMPILER_LAUNCHER": str(launcher) for language in ("C", "CXX")}
        # Paths relative to the workspace are the same in every variant's, so they share hits.
        env |= {"CCACHE_BASEDIR": str(space.root), "CCACHE_NOHASHDIR": "1"}
        # Otherwise each miss runs the preprocessor as well, which adds a tenth to a cold build.
        env |= {"CCACHE_DEPEND": "1", "CCACHE_DIR": str(folder)}
        if request.pull_request is not None:
            env |= {"CCACHE_READONLY": "1", "CCACHE_NOSTATS": "1", "CCACHE_TEMPDIR": "/tmp"}
    # Like the build tool, a compiler cache sees only the files that a compiler reports reading.
    (surroundings := space.root / "surroundings").write_text(request.surroundings)
    env["CCACHE_EXTRAFILES"] = str(surroundings)
    return env | {"SCCACHE_C_CUSTOM_CACHE_BUSTER": request.surroundings}
