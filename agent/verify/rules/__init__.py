"""Every rule of the gate. Importing a module registers its rules."""

from agent.verify.rules import binary, java, layout, needed, prefab, symbols
from agent.verify.rules.registry import RULES, Rule

_ORDER = [module.__name__ for module in (layout, binary, needed, symbols, java, prefab)]


def all_rules() -> list[Rule]:
    """From the outside in, so that a cause is reported before what follows from it."""
    return sorted(RULES.values(), key=lambda rule: _ORDER.index(rule.check.__module__))


def rule_ids() -> tuple[str, ...]:
    return tuple(rule.id for rule in all_rules())
