"""Makes CMake compile through ccache or sccache."""

from pathlib import Path


def environment(launcher: Path | None, clean: bool, base: Path, folder: Path) -> dict[str, str]:
    env = {"CCACHE_DISABLE": "1", "SCCACHE_RECACHE": "1"} if clean else {}
    if launcher:
        env |= {f"CMAKE_{language}_COMPILER_LAUNCHER": str(launcher) for language in ("C", "CXX")}
        # Paths relative to the workspace are the same in every variant's, so they share hits.
        env |= {"CCACHE_BASEDIR": str(base), "CCACHE_NOHASHDIR": "1", "CCACHE_DIR": str(folder)}
        # Otherwise each miss runs the preprocessor as well, which adds a tenth to a cold build.
        env["CCACHE_DEPEND"] = "1"
    return env
