"""Which variants a command line means."""

from collections.abc import Mapping, Sequence

from agent.errors import UsageError


def choose(names: Sequence[str], known: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Variants by project, from `[PROJECT/]VARIANT` or `PROJECT`. An empty list means all."""
    pairs = [(project, variant) for project in known for variant in known[project]]
    whole = [] if names else list(known)
    chosen: dict[str, list[str]] = {}
    for name in names:
        matches = [(p, v) for p, v in pairs if name in (v, f"{p}/{v}")]
        for project, variant in matches:
            chosen.setdefault(project, []).append(variant)
        if not matches and name in known:
            whole.append(name)
        elif not matches:
            choices = ", ".join(v if len(known) == 1 else f"{p}/{v}" for p, v in pairs)
            advice = f"Choose from: {choices}" if pairs else "See `aar-agent check`"
            raise UsageError(f"There is no variant {name!r}. {advice}.")
    return chosen | {project: [] for project in whole}
