"""Every file that is made from the code. `python -m tests.generated` rewrites them."""

import json
from pathlib import Path

from agent.web.openapi import document
from tests.config import reference, schemas
from tests.verify import rule_list

ROOT = Path(__file__).parent.parent
MARK = "<!-- The rest is generated: make docs -->\n"


def _page(path, mark, tail):
    written, found, _ = path.read_text().partition(mark)
    assert found, f"{path} has lost its line {mark}"
    return written + mark + tail()


def _json(document):
    return json.dumps(document, indent=2) + "\n"


# For each file, how to make its whole text from its path.
FILES = {
    "agent/config/schemas/agent.schema.json": lambda _: _json(schemas.agent_schema()),
    "agent/config/schemas/settings.schema.json": lambda _: _json(schemas.settings_schema()),
    "docs/configuration.md": lambda path: _page(path, MARK, reference.key_tables),
    "docs/openapi.json": lambda _: json.dumps(document(), indent=1) + "\n",
    "docs/gate.md": lambda path: _page(path, MARK, rule_list.generated),
}

if __name__ == "__main__":
    for name, make in FILES.items():
        (ROOT / name).write_text(make(ROOT / name))
