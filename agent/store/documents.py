"""Writing the dataclasses of `agent.model` as JSON, and reading them back."""

import json
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar

from pydantic import TypeAdapter

T = TypeVar("T")
_built: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)
# `vars` gives what `dataclasses.asdict` would, without its deep copy of every run.
dumps = partial(json.dumps, default=vars)


def adapter(kind: type[T]) -> TypeAdapter[T]:
    """Built at its first use, so that a command pays only for the types that it reads."""
    return _built(kind)
