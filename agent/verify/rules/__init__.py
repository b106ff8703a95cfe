"""Every rule of the gate. Importing a module registers its rules."""

from agent.verify.rules import (
    binary,
    headers,
    java,
    java_api,
    layout,
    natives,
    needed,
    prefab,
    symbols,
)
from agent.verify.rules.registry import RULES, Rule

_MODULES = (layout, headers, binary, needed, symbols, java, natives, java_api, prefab)
_ORDER = [module.__name__ for module in _MODULES]


def all_rules() -> list[Rule]:
    """From the outside in, so that a cause is reported before what follows from it."""
    return sorted(RULES.values(), key=lambda rule: _ORDER.index(rule.check.__module__))


def rule_ids() -> tuple[str, ...]:
    return tuple(rule.id for rule in all_rules())
