"""A settings file: one variant of a project, in ONNX Runtime's format."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from agent.config.fields import LocalPath, Model, Name
from agent.config.problems import Reader, explain, nearest, read_text, syntax_advice
from agent.errors import ConfigError
from agent.model import ABIS


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("write an API level, such as 24")
    return value


ApiLevel = Annotated[int, Field(ge=1), BeforeValidator(_not_a_switch)]
Abi = Annotated[str, Field(json_schema_extra={"enum": list(ABIS)})]


class Settings(Model):
    model_config = ConfigDict(extra="ignore", coerce_numbers_to_str=True)

    build_params: tuple[str, ...]
    """Arguments for the recipe's build. May be empty."""
    build_abis: tuple[Abi, ...] = ABIS
    """The ABIs to build."""
    android_target_sdk_version: ApiLevel = 34
    """The manifest's targetSdkVersion."""
    android_min_sdk_version: ApiLevel = 24
    """The API level to compile for, and the manifest's minSdkVersion."""
    config: Literal["Debug", "MinSizeRel", "Release", "RelWithDebInfo"] = "Release"
    """The build type."""
    include_ops_by_config: LocalPath | None = None
    """ONNX Runtime's operator configuration, relative to this file. It is watched too."""
    artifact_id: Name | None = None
    """The variant's whole artifact id."""

    @field_validator("build_params")
    @classmethod
    def _fit_a_command_line(cls, params: tuple[str, ...]) -> tuple[str, ...]:
        if any("\0" in param for param in params):
            raise ValueError("holds a NUL character; remove it")
        return params

    @field_validator("build_abis")
    @classmethod
    def _known_abis(cls, abis: tuple[str, ...]) -> tuple[str, ...]:
        abis = tuple(dict.fromkeys(abi.strip() for abi in abis))
        choices = f"choose from {', '.join(ABIS)}"
        if not abis:
            raise ValueError(f"is empty; {choices}, or remove the key to build all four")
        if unknown := [abi for abi in abis if abi not in ABIS]:
            raise ValueError(f"unknown ABI {', '.join(map(repr, unknown))}; {choices}")
        return abis

    @field_validator("android_min_sdk_version")
    @classmethod
    def _not_above_target(cls, level: int, info: ValidationInfo) -> int:
        if level > (target := info.data.get("android_target_sdk_version", level)):
            raise ValueError(
                f"{level} is above android_target_sdk_version ({target}); "
                "lower the one or raise the other"
            )
        return level


def load_settings(path: Path, read: Reader = read_text) -> tuple[Settings, list[str]]:
    """The settings, and a warning for each key that nothing reads."""
    text = read(path)
    warnings: list[str] = []

    def table(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        twice = (key for key, count in Counter(key for key, _ in pairs).items() if count > 1)
        warnings.extend(f"{path}: {key}: given twice, and the last wins; keep one" for key in twice)
        return dict(pairs)

    try:
        # As text, an unquoted 1.10 in build_params keeps its zero.
        document = json.loads(text, parse_float=str, object_pairs_hook=table)
    except json.JSONDecodeError as error:
        usual = "fix the JSON (it allows no comments, single quotes or trailing commas)"
        advice = syntax_advice(text, error.lineno, error.colno, usual)
        place = f"line {error.lineno}, column {error.colno}"
        raise ConfigError([f"{path}: {place}: {error.msg}; {advice}"]) from None
    except RecursionError:
        document = None
    if not isinstance(document, dict):
        raise ConfigError([f'{path}: write one object, such as {{"build_params": []}}'])
    warnings += [
        f"{path}: {key}: unknown key, ignored{nearest(key, Settings.model_fields, cutoff=0.75)}"
        for key in document
        if key not in Settings.model_fields and key != "$schema"
    ]
    try:
        return Settings.model_validate(document, context={"folder": path.parent}), warnings
    except ValidationError as error:
        raise ConfigError([*explain(error, Settings, path), *warnings]) from None


def settings_files(folder: Path) -> list[Path]:
    """The variants in a folder: no hidden file, and nothing that an editor left."""
    return sorted(path for path in folder.iterdir() if is_variant(path) and not path.is_dir())


def is_variant(path: Path) -> bool:
    return path.suffix == ".json" and path.name[0] not in ".#~"
