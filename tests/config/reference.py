"""The key tables of docs/configuration.md, made from the schemas."""

import json
import re

from tests.config.schemas import REFERENCE, agent_schema, settings_schema

_WORDS = {"password": "secret", "path": "path", "integer": "whole number"}


def _choices(schema):
    if "anyOf" not in schema or "title" in schema:
        return [schema]
    options = (o for o in schema["anyOf"] if o not in (REFERENCE, {"type": "null"}))
    return [choice for option in options for choice in _choices(option)]


def _kind(schema):
    return " or ".join(map(_one_kind, _choices(schema)))


def _one_kind(schema):
    if "title" in schema:
        return schema["title"]
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    if "items" in schema:
        return "list of " + re.sub(r"\b(string|table)\b", r"\1s", _kind(schema["items"]))
    if "$ref" in schema or schema["type"] == "object":
        return "table"
    word = schema.get("format", schema["type"])
    return _WORDS.get(word, word)


def _table_in(schema):
    """The definition that a key's value refers to, and whether it is a list of them."""
    for choice in _choices(schema):
        if "$ref" in choice:
            return choice["$ref"].rpartition("/")[2], False
        if "items" in choice and (inner := _table_in(choice["items"])):
            return inner[0], True
    return None


def _sections(heading, prefix, table, definitions):
    yield f"\n### {heading}\n\n| Key | Value | Default | Meaning |\n|---|---|---|---|"
    inner = {key: _table_in(field) for key, field in table["properties"].items()}
    for key, field in table["properties"].items():
        meaning = " ".join(field.get("description", "").split()).replace("|", "\\|")
        assert meaning or inner[key], f"{prefix}{key} needs a docstring"
        if key in table.get("required", ()):
            default = "required"
        elif field.get("default") in (None, [], {}):
            default = ""
        else:
            default = f"`{json.dumps(field['default'])}`"
        if meaning:
            yield f"| `{key}` | {_kind(field)} | {default} | {meaning} |"
    for key, (name, is_list) in ((key, found) for key, found in inner.items() if found):
        header = f"`[[{prefix}{key}]]`" if is_list else f"`[{prefix}{key}]`"
        yield from _sections(header, f"{prefix}{key}.", definitions[name], definitions)


def key_tables():
    agent = agent_schema()
    lines = [
        "\n## Keys of agent.toml",
        *_sections("Top level", "", agent, agent["$defs"]),
        "\n## Keys of a settings file",
        *_sections("`<variant>.json`", "", settings_schema(), {}),
    ]
    return "\n".join(lines) + "\n"
