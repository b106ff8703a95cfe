"""What is remembered of a publication, and how another one differs."""

import base64
import json
import zlib
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from agent.model import Change, Removal
from agent.verify.aar import Aar
from agent.verify.offers import survey
from agent.verify.offers.difference import Difference, Verdict
from agent.verify.text import printable

Inventory = dict[str, Any]
SAMPLE = 20
_SAMPLE_OF_A_KIND = 10
_LONGEST_NAME = 200


def take_inventory(aar: Aar) -> Inventory:
    """`exports` is keyed by the ABIs that share the symbols, so each is written only once.

    `offers` is compressed, since each branch has an inventory stored. Older ones lack it.
    """
    abis_of: dict[str, str] = {}
    for abi, folder in aar.abis.items():
        for name in {name for file in folder.values() if file.elf for name in file.elf.exports}:
            abis_of[name] = f"{abis_of[name]} {abi}" if name in abis_of else abi
    exports = defaultdict(list)
    for name in sorted(abis_of):
        exports[abis_of[name]].append(name)
    sizes = {abi: sum(file.size for file in folder.values()) for abi, folder in aar.abis.items()}
    offers = zlib.compress(json.dumps(survey.offers_of(aar)).encode())
    return {
        "size": aar.size,
        "abi_sizes": sizes,
        "exports": dict(sorted(exports.items())),
        "offers": base64.b64encode(offers).decode(),
    }


def differences(previous: Inventory, current: Inventory) -> list[Difference]:
    """By kind, and then by name, with JNI functions before other exports."""
    found = list(_of_exports(previous, current))
    packed = [each.get("offers") for each in (previous, current)]
    if all(packed) and packed[0] != packed[1]:
        old, new = (json.loads(zlib.decompress(base64.b64decode(each or ""))) for each in packed)
        found += survey.compare(old, new)

    def place(each: Difference) -> tuple[int, bool, Difference]:
        return survey.KINDS.index(each.kind), not each.name.startswith(("Java_", "JNI_")), each

    return sorted(found, key=place)


def _exports(inventory: Inventory, abi: str) -> set[str]:
    groups = inventory["exports"].items()
    return {name for abis, names in groups if abi in abis.split() for name in names}


def _of_exports(previous: Inventory, current: Inventory) -> Iterator[Difference]:
    """A dropped ABI shows in the libraries and the sizes, and not as lost symbols."""
    shared = [abi for abi in previous["abi_sizes"] if abi in current["abi_sizes"]]
    abis_of: dict[tuple[Verdict, str], list[str]] = defaultdict(list)
    for abi in shared:
        before, after = _exports(previous, abi), _exports(current, abi)
        for name in before ^ after:
            abis_of["missing" if name in before else "added", name].append(abi)
    for (verdict, name), abis in abis_of.items():
        yield Difference(verdict, "exports", name, "" if abis == shared else ", ".join(abis))


def compare(previous: Inventory, current: Inventory) -> Change:
    """Sizes are differences."""
    before, after = previous["abi_sizes"], current["abi_sizes"]
    missing = (each for each in differences(previous, current) if each.verdict == "missing")
    by_kind = {kind: list(group) for kind, group in groupby(missing, lambda each: each.kind)}
    symbols = [each.name for each in by_kind.pop("exports", ())]
    return Change(
        size=current["size"] - previous["size"],
        abi_sizes={abi: after.get(abi, 0) - before.get(abi, 0) for abi in after | before},
        removed_symbols=tuple(symbols[:SAMPLE]),
        removed_count=len(symbols),
        removed=tuple(Removal(kind, len(lost), _sample(lost)) for kind, lost in by_kind.items()),
    )


def _sample(lost: list[Difference]) -> tuple[str, ...]:
    return tuple(printable(str(each), _LONGEST_NAME) for each in lost[:_SAMPLE_OF_A_KIND])
