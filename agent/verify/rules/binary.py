"""Rules on how one library was compiled and linked."""

from collections.abc import Iterator

from agent.verify import elf_format as fmt
from agent.verify import relocations
from agent.verify.aar import Library
from agent.verify.app import App
from agent.verify.elf_format import Elf, Tag
from agent.verify.rules.registry import Gate, Hit, dlopen_fails, older_than, refused, rule

PAGE = 16384
PAGE_RULES = ("PAGE-ALIGN", "PAGE-RELRO")
_RELOCATION_FORMATS = {
    Tag.ANDROID_REL: 23,
    Tag.ANDROID_RELA: 23,
    Tag.ANDROID_RELR: 28,
    Tag.RELR: 30,
}


@rule("TEXTREL", Gate.ERROR, "Compile with -fPIC, and fix or disable assembly that is not PIC.")
def textrel(app: App) -> Iterator[Hit]:
    """The library has text relocations."""
    for library, elf in app.libraries():
        if Tag.TEXTREL in elf.tags or elf.tags.get(Tag.FLAGS, 0) & fmt.DF_TEXTREL:
            yield refused(library, "64-bit devices, and API 23 and later", "has text relocations")


@rule("WX-SEGMENT", Gate.ERROR, "Relink without -N, and without sections flagged both w and x.")
def wx_segment(app: App) -> Iterator[Hit]:
    """A segment is both writable and executable."""
    for library, elf in app.libraries():
        if any(s.flags & fmt.PF_W and s.flags & fmt.PF_X for s in elf.segments_of(fmt.PT_LOAD)):
            reason = "has load segments that are both writable and executable"
            yield refused(library, "API 26 and later", reason)


@rule("HASH-STYLE", Gate.ERROR, "Link with -Wl,--hash-style=both.")
def hash_style(app: App) -> Iterator[Hit]:
    """There is no symbol hash table, or only a GNU one below API 23."""
    for library, elf in app.libraries():
        if Tag.HASH in elf.tags:
            continue
        if Tag.GNU_HASH not in elf.tags:
            reason = f'empty/missing DT_HASH/DT_GNU_HASH in "{library.name}"'
            yield Hit(library.path, dlopen_fails("every device", reason))
        elif app.must_load_before(23, library):
            reason = f'empty/missing DT_HASH in "{library.name}" (built with --hash-style=gnu?)'
            yield Hit(library.path, dlopen_fails(older_than(23, app), reason))


def _refused_relocations(elf: Elf) -> Iterator[str]:
    """64-bit libraries have addends in their relocations, and 32-bit ones do not."""
    without, having = (Tag.REL, Tag.ANDROID_REL), (Tag.RELA, Tag.ANDROID_RELA)
    right, wrong = (having, without) if elf.bits == 64 else (without, having)
    yield from (f"unsupported DT_{tag.name}" for tag in wrong if tag in elf.tags)
    if elf.tags.get(Tag.PLTREL, right[0]) != right[0]:
        yield f"unsupported DT_PLTREL; expected DT_{right[0].name}"
    types = relocations.TYPES[elf.machine]
    for kind in sorted(elf.relocation_types.difference(types.plain, types.tls)):
        is_copy = kind == types.copy
        yield "COPY relocations are not supported" if is_copy else f"unknown reloc type {kind}"


@rule("RELOC-FORMAT", Gate.ERROR, "Link with -Wl,--pack-dyn-relocs=none, or raise minSdkVersion.")
def reloc_format(app: App) -> Iterator[Hit]:
    """Relocations are of a kind that the linker refuses on this ABI, or are packed in a format
    that the oldest supported device does not know."""
    for library, elf in app.libraries():
        if reason := next(_refused_relocations(elf), None):
            fix = (
                "Compile all of it with -fPIC, and link with the NDK's defaults: no -z rel or rela."
            )
            yield Hit(library.path, dlopen_fails("every device", reason), fix=fix)
        for tag, level in _RELOCATION_FORMATS.items():
            if tag in elf.tags and app.must_load_before(level, library):
                message = (
                    f"On {older_than(level, app)} the linker logs `unused DT entry`, skips the "
                    f"DT_{tag.name} relocations, and the library crashes."
                )
                yield Hit(library.path, message)


@rule("ELF-TLS", Gate.ERROR, "Compile for the true minSdkVersion, with the dynamic TLS model.")
def elf_tls(app: App) -> Iterator[Hit]:
    """ELF thread-local storage is used below API 29, or with the initial-exec model."""
    for library, elf in app.libraries():
        uses_tls = not elf.relocation_types.isdisjoint(relocations.TYPES[elf.machine].tls)
        if uses_tls and app.must_load_before(29, library):
            failure = dlopen_fails(older_than(29, app), "unknown reloc type")
            yield Hit(library.path, f"It uses ELF thread-local storage. {failure}")
        for name in elf.initial_exec_tls:
            bundled = app.linkers[library.abi].scopes(library)[0].bundled.values()
            if not name or any(name in each.exports for each in bundled):
                reason = (
                    f'TLS symbol "{name or "(null)"}" in a dlopened library using IE access model'
                )
                yield Hit(library.path, dlopen_fails("every device", reason), symbol=name or None)


def _on_large_pages(app: App) -> Iterator[tuple[Library, Elf]]:
    return (pair for pair in app.libraries() if pair[0].abi in ("arm64-v8a", "x86_64"))


@rule("PAGE-ALIGN", Gate.ERROR, "Use NDK r28 or later, or link with -Wl,-z,max-page-size=16384.")
def page_align(app: App) -> Iterator[Hit]:
    """An arm64-v8a or x86_64 library is not aligned for 16 KB pages."""
    devices = "devices with 16 KB pages (API 35 and later; Google Play requires them to work)"
    for library, elf in _on_large_pages(app):
        loads = elf.segments_of(fmt.PT_LOAD)
        if (align := min(load.align for load in loads)) < PAGE:
            reason = f"program alignment ({align}) cannot be smaller than system page size ({PAGE})"
            yield Hit(library.path, dlopen_fails(devices, reason))
        elif any((load.offset - load.address) % PAGE for load in loads):
            message = (
                f"A segment's offset and address differ modulo {PAGE}, so {devices} misplace it."
            )
            yield Hit(library.path, message)


@rule("PAGE-RELRO", Gate.ERROR, "Link with -Wl,-z,max-page-size=16384,-z,common-page-size=16384.")
def page_relro(app: App) -> Iterator[Hit]:
    """Writable data shares a 16 KB page with the end of the region that is made read-only."""
    for library, elf in _on_large_pages(app):
        writable = [load for load in elf.segments_of(fmt.PT_LOAD) if load.flags & fmt.PF_W]
        for relro in elf.segments_of(fmt.PT_GNU_RELRO):
            end = relro.address + relro.memory_size
            page_end = end + -end % PAGE
            if any(
                max(s.address, end) < min(s.address + s.memory_size, page_end) for s in writable
            ):
                message = (
                    "Writable data shares a page with RELRO. On devices with 16 KB pages: SIGSEGV "
                    "(SEGV_ACCERR), or the dialog `RELRO alignment check failed`"
                )
                yield Hit(library.path, message)


@rule("NOTE-API", Gate.WARNING, "Set ANDROID_PLATFORM to the minSdkVersion.")
def note_api(app: App) -> Iterator[Hit]:
    """The library was compiled for a newer API level than the manifest promises."""
    for library, elf in app.libraries():
        if elf.api and app.must_load_before(elf.api, library):
            message = (
                f"It was compiled for API {elf.api} and may fail on {older_than(elf.api, app)}."
            )
            yield Hit(library.path, message)
