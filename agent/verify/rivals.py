"""What breaks when the app picks one copy of a library that several of its AARs have."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from agent.verify.aar import Library
from agent.verify.imports import Cause, Miss, misses_of
from agent.verify.linker import Linker

if TYPE_CHECKING:
    from agent.verify.app import App

_FAILURES = (Cause.UNDEFINED, Cause.NOT_NEEDED, Cause.VERSION, Cause.TOO_NEW)


def misses_by_pick(app: "App") -> Iterator[tuple[Miss, Library]]:
    """Each import that fails with one copy and not with another, and the copy that it fails with.

    This AAR's libraries are tried with the others' copies, and the others' with this AAR's.
    """
    for abi in app.abis if app.others else ():
        for name in app.folder(abi):
            copies = {(each.size, each.checksum): each for each in reversed(app.copies(abi, name))}
            if len(copies) > 1:
                yield from _compared(app, abi, [*reversed(copies.values())])


def _compared(app: "App", abi: str, copies: list[Library]) -> Iterator[tuple[Miss, Library]]:
    linkers = {copy: app.linker_with(abi, {copy.name: copy}) for copy in copies}
    for user in app.folder(abi).values():
        if user.name == copies[0].name or not user.loadable:
            continue
        results = {copy: _failures(app, linker, user, copy) for copy, linker in linkers.items()}
        for copy, failures in results.items():
            is_ours, is_our_copy = (each in app.abis[abi].values() for each in (user, copy))
            is_checked_already = is_ours and copy is app.folder(abi)[copy.name]
            # pickFirst takes both from the same AAR, where that has both.
            goes_with_it = any(e.origin == copy.origin for e in app.copies(abi, user.name)[1:])
            if (is_ours or is_our_copy) and not is_checked_already and not goes_with_it:
                for name, miss in failures.items():
                    if any(name not in other for other in results.values()):
                        yield miss, copy


def _failures(app: "App", linker: Linker, user: Library, copy: Library) -> dict[str, Miss]:
    if not any(copy in scope.bundled for scope in linker.scopes(user)):
        return {}
    misses = misses_of(linker, user, app.floor(user.abi))
    return {m.symbol.name: m for m in misses if m.cause in _FAILURES and not m.unless_first}


def misses_of_users(app: "App") -> Iterator[Miss]:
    """The other AARs' imports for which this AAR, which has the only copy, has another version."""
    for abi, ours in app.abis.items():
        for user in app.folder(abi).values():
            needed = ours.keys() & user.elf.needed if user.elf and user.loadable else set()
            only_ours = {name for name in needed if not app.copies(abi, name)[1:]}
            if only_ours and user.name not in ours:
                misses = misses_of(app.linkers[abi], user, app.floor(abi))
                yield from (m for m in misses if m.cause is Cause.VERSION and m.other in only_ours)
