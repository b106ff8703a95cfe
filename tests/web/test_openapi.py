"""`make docs` writes docs/openapi.json anew."""

import json
import re
from pathlib import Path

import jsonschema

from agent.web.server import ROUTES
from tests.web.conftest import BEARER

FILE = Path(__file__).parents[2] / "docs/openapi.json"
FOR_BROWSERS = re.compile(r"/|/maven|/(runs|releases|trends|static|sign-).*")


def test_it_describes_exactly_the_routes():
    routes = {
        (route.method.lower(), re.sub(r"{(\w+):(?:[^{}]|{[^}]*})*}", r"{\1}", route.path))
        for route in ROUTES
        if not FOR_BROWSERS.fullmatch(route.path)
    }
    paths = json.loads(FILE.read_text())["paths"]
    assert {(method, path) for path in paths for method in paths[path]} == routes


async def test_the_file_is_what_is_served_and_replies_keep_to_it(site):
    described = await site.get("/api/openapi.json")
    assert described == json.loads(FILE.read_text()), __doc__
    await site.ended(await site.trigger())
    values = {"id": 1, "project": "tiny", "variant": "default", "abi": "x86_64"}
    values["path"] = "org/example/tiny/maven-metadata.xml"
    values["build_id"] = "00" * 20
    refused = set()
    for path, methods in described["paths"].items():
        for method, operation in methods.items():
            async with site.http.request(method, path.format(**values), headers=BEARER) as reply:
                responses = operation["responses"]
                content = responses.get(str(reply.status), responses["default"])["content"]
                assert reply.content_type in content or path.startswith("/maven"), path
                if reply.content_type == "application/json":
                    schema = content[reply.content_type]["schema"]
                    whole = schema | {"components": described["components"]}
                    jsonschema.validate(await reply.json(), whole)
                if not reply.ok:
                    refused.add(path.rpartition("/")[2])
    assert refused == {"refused.aar", "cancel", "{project}", "debuginfo", "dismiss", "search"}
