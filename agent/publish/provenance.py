"""An in-toto statement with SLSA provenance v1.

It has no time, run or host, which SLSA leaves optional, so a rebuild gives the same bytes.
"""

from urllib.parse import quote

from agent import __version__
from agent.publish.facts import Facts, SourceFacts, as_json

BUILD_TYPE = "urn:aar-agent:build:v1"  # docs/tracing.md defines it
BUILDER = "urn:aar-agent:builder"


def render_provenance(facts: Facts) -> bytes:
    source = facts.source
    submodules = (
        {"name": path, "digest": {"gitCommit": commit}}
        for path, commit in source.submodules.items()
    )
    downloads = (
        {"uri": each.purl, "digest": {"sha256": each.sha256}}
        for each in facts.dependencies
        if each.sha256
    )
    definition = {
        "buildType": BUILD_TYPE,
        "externalParameters": {"repository": source.url, "ref": source.ref, **facts.parameters},
        "internalParameters": {"toolchain": [str(tool) for tool in facts.tools]},
        "resolvedDependencies": [_source(source), *submodules, *downloads],
    }
    builder = {"id": BUILDER, "version": {"aar-agent": __version__}}
    subjects = [{"name": name, "digest": {"sha256": sum}} for name, sum in facts.files.items()]
    return as_json(
        {
            "_type": "https://in-toto.io/Statement/v1",
            "subject": subjects,
            "predicateType": "https://slsa.dev/provenance/v1",
            "predicate": {"buildDefinition": definition, "runDetails": {"builder": builder}},
        }
    )


def _source(source: SourceFacts) -> dict[str, object]:
    url, ref = source.url, quote(source.ref, errors="replace")
    return {
        "name": "source",
        "uri": url and f"{'' if url.startswith('git') else 'git+'}{url}@{ref}",
        "digest": {"gitCommit": source.commit},
        "annotations": {"uncommitted": True} if source.uncommitted else None,
    }
