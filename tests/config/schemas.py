"""The JSON Schemas of both file formats: what a person may write, not what the models hold."""

from pydantic.json_schema import GenerateJsonSchema

from agent.config.settings import Settings
from agent.plan.configuration import Config

REFERENCE = {"type": "string", "pattern": r"\$\{"}
_BOUNDS = {"gt": "exclusiveMinimum", "ge": "minimum"}


class _AsWritten(GenerateJsonSchema):
    def field_title_should_be_set(self, schema):
        return False

    def sort(self, value, parent_key=None):
        """Keeps the models' order, and renames the bounds that pydantic leaves on a union."""
        if not isinstance(value, dict):
            return [self.sort(item) for item in value] if isinstance(value, list) else value
        return {_BOUNDS.get(key, key): self.sort(item) for key, item in value.items()}

    def function_before_schema(self, schema):
        """Our `before` validators take a lone string for a list, or for a table."""
        result = super().function_before_schema(schema)
        inner = schema["schema"]["type"]
        if inner in ("tuple", "model-fields") and "json_schema_input_schema" not in schema:
            return result | {"type": [result["type"], "string"]}
        return result


class _AsToml(_AsWritten):
    """TOML has no null, and `${NAME}` may stand for any single value."""

    def nullable_schema(self, schema):
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema):
        result = super().default_schema(schema)
        if result.get("default") is None:
            result.pop("default", None)
        return result

    def bool_schema(self, schema):
        return {"anyOf": [super().bool_schema(schema), REFERENCE]}

    def int_schema(self, schema):
        return {"anyOf": [super().int_schema(schema), REFERENCE]}

    def literal_schema(self, schema):
        return {"anyOf": [super().literal_schema(schema), REFERENCE]}


def _schema(model, generator, title):
    schema = model.model_json_schema(schema_generator=generator)
    return {"$schema": generator.schema_dialect} | schema | {"title": title}


def agent_schema():
    return _schema(Config, _AsToml, "aar-agent: agent.toml")


def settings_schema():
    return _schema(Settings, _AsWritten, "aar-agent: a settings file")
