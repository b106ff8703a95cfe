"""What is remembered of a publication, and how the next one differs."""

from collections import defaultdict
from typing import Any

from agent.model import Change
from agent.verify.aar import Aar

Inventory = dict[str, Any]
SAMPLE = 20


def take_inventory(aar: Aar) -> Inventory:
    """`exports` is keyed by the ABIs that share the symbols, so each is written only once."""
    abis_of: dict[str, str] = {}
    for abi, folder in aar.abis.items():
        for name in {name for file in folder.values() if file.elf for name in file.elf.exports}:
            abis_of[name] = f"{abis_of[name]} {abi}" if name in abis_of else abi
    exports = defaultdict(list)
    for name in sorted(abis_of):
        exports[abis_of[name]].append(name)
    sizes = {abi: sum(file.size for file in folder.values()) for abi, folder in aar.abis.items()}
    return {"size": aar.size, "abi_sizes": sizes, "exports": dict(sorted(exports.items()))}


def _exports(inventory: Inventory, abi: str) -> set[str]:
    groups = inventory["exports"].items()
    return {name for abis, names in groups if abi in abis.split() for name in names}


def compare(previous: Inventory, current: Inventory) -> Change:
    """Sizes are differences. A dropped ABI shows in them, and not as lost symbols."""
    before, after = previous["abi_sizes"], current["abi_sizes"]
    removed: set[str] = set()
    for abi in before.keys() & after.keys():
        removed |= _exports(previous, abi) - _exports(current, abi)
    ordered = sorted(removed, key=lambda name: (not name.startswith(("Java_", "JNI_")), name))
    return Change(
        size=current["size"] - previous["size"],
        abi_sizes={abi: after.get(abi, 0) - before.get(abi, 0) for abi in after | before},
        removed_symbols=tuple(ordered[:SAMPLE]),
        removed_count=len(removed),
    )
