"""Reading the dataclasses of `agent.model` back from JSON."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter

T = TypeVar("T")
_built: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def adapter(kind: type[T]) -> TypeAdapter[T]:
    """Built at its first use, so that a command pays only for the types that it reads."""
    return _built(kind)
