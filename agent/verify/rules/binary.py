"""Rules on one ELF file by itself."""

from collections.abc import Iterator

from agent.verify import elf_format as fmt
from agent.verify.aar import Library
from agent.verify.app import App
from agent.verify.elf import LfsPointerError
from agent.verify.elf_format import Elf, Tag
from agent.verify.rules.registry import Gate, Hit, dlopen_fails, older_than, rule
from agent.verify.system import MACHINES, TARGETS

PAGE = 16384
PAGE_RULES = ("PAGE-ALIGN", "PAGE-RELRO")
_DF_TEXTREL = 4
_RELOCATION_FORMATS = {
    Tag.ANDROID_REL: 23,
    Tag.ANDROID_RELA: 23,
    Tag.ANDROID_RELR: 28,
    Tag.RELR: 30,
}


def _refused(library: Library, devices: str, reason: str) -> Hit:
    return Hit(library.path, dlopen_fails(devices, f'"{library.name}" {reason}'))


def _refused_if_loaded(app: App, library: Library, reason: str) -> Hit:
    message = _refused(library, "every device", reason).message
    if app.is_loaded(library):
        return Hit(library.path, message)
    return Hit(library.path, f"Harmless if nothing loads it, as it seems. {message}", "warning")


@rule("ELF-HEADER", Gate.IF_LOADED, "Ship the real, complete shared library.")
def elf_header(app: App) -> Iterator[Hit]:
    """The file is not a whole little-endian ELF shared library. A Git LFS pointer is always an
    error."""
    for library in app.files():
        if isinstance(library.error, LfsPointerError):
            message = _refused(library, "every device", str(library.error)).message
            yield Hit(library.path, message, fix="Install Git LFS and run `git lfs pull`.")
        elif library.elf is None:
            yield _refused_if_loaded(app, library, str(library.error))
        elif library.elf.type != fmt.ET_DYN:
            yield _refused_if_loaded(app, library, f"has unexpected e_type: {library.elf.type}")
        elif not library.elf.tags:
            yield _refused_if_loaded(app, library, "has a missing PT_DYNAMIC")


@rule("ELF-ABI", Gate.IF_LOADED, "Build each ABI's folder with that ABI's toolchain.")
def elf_abi(app: App) -> Iterator[Hit]:
    """The library is for another CPU than its folder says."""
    for library in app.files():
        elf, target = library.elf, TARGETS[library.abi]
        if elf and elf.bits != target.bits:
            yield _refused_if_loaded(
                app, library, f"is {elf.bits}-bit instead of {target.bits}-bit"
            )
        elif elf and elf.machine != target.machine:
            has, wants = (
                f"{MACHINES.get(m, 'EM_???')} ({m})" for m in (elf.machine, target.machine)
            )
            yield _refused_if_loaded(app, library, f"is for {has} instead of {wants}")


def _dynamic_section(elf: Elf) -> fmt.Section | None:
    return next((section for section in elf.sections if section.type == fmt.SHT_DYNAMIC), None)


@rule("ELF-SHDR", Gate.ERROR, "Strip with llvm-strip; do not remove or pack the section headers.")
def elf_shdr(app: App) -> Iterator[Hit]:
    """The section headers are gone, or lack `.dynamic` and its string table."""
    for library, elf in app.libraries():
        dynamic, sections = _dynamic_section(elf), elf.sections
        if not sections:
            yield _refused(library, "API 24 and later", "has no section headers")
        elif dynamic is None:
            yield _refused(library, "API 24 and later", ".dynamic section header was not found")
        elif dynamic.link >= len(sections) or sections[dynamic.link].type != fmt.SHT_STRTAB:
            yield _refused(library, "API 24 and later", ".dynamic section has invalid sh_link")


@rule("ELF-SHDR-VALID", Gate.ERROR, "Drop the tool that rewrote the file after linking.")
def elf_shdr_valid(app: App) -> Iterator[Hit]:
    """The section headers contradict the format or the program headers."""
    for library, elf in app.libraries():
        if not elf.sections:
            continue
        if not elf.section_size_ok:
            yield _refused(library, "API 26 and later", "has unsupported e_shentsize")
        if not elf.section_names_index:
            yield _refused(library, "API 26 and later", "has invalid e_shstrndx")
        section, segment = _dynamic_section(elf), elf.segments_of(fmt.PT_DYNAMIC)[0]
        if section and section.offset != segment.offset:
            yield _refused(library, "API 26 and later", ".dynamic section has invalid offset")
        elif section and section.size != segment.file_size:
            yield _refused(library, "API 26 and later", ".dynamic section has invalid size")


@rule("TEXTREL", Gate.ERROR, "Compile with -fPIC, and fix or disable assembly that is not PIC.")
def textrel(app: App) -> Iterator[Hit]:
    """The library has text relocations."""
    for library, elf in app.libraries():
        if Tag.TEXTREL in elf.tags or elf.tags.get(Tag.FLAGS, 0) & _DF_TEXTREL:
            yield _refused(library, "64-bit devices, and API 23 and later", "has text relocations")


@rule("WX-SEGMENT", Gate.ERROR, "Relink without -N, and without sections flagged both w and x.")
def wx_segment(app: App) -> Iterator[Hit]:
    """A segment is both writable and executable."""
    for library, elf in app.libraries():
        if any(s.flags & fmt.PF_W and s.flags & fmt.PF_X for s in elf.segments_of(fmt.PT_LOAD)):
            reason = "has load segments that are both writable and executable"
            yield _refused(library, "API 26 and later", reason)


@rule("HASH-STYLE", Gate.ERROR, "Link with -Wl,--hash-style=both.")
def hash_style(app: App) -> Iterator[Hit]:
    """There is no symbol hash table, or only a GNU one below API 23."""
    for library, elf in app.libraries():
        if Tag.HASH in elf.tags:
            continue
        if Tag.GNU_HASH not in elf.tags:
            reason = f'empty/missing DT_HASH/DT_GNU_HASH in "{library.name}"'
            yield Hit(library.path, dlopen_fails("every device", reason))
        elif app.floor(library.abi) < 23:
            reason = f'empty/missing DT_HASH in "{library.name}" (built with --hash-style=gnu?)'
            yield Hit(library.path, dlopen_fails(older_than(23, app), reason))


@rule("RELOC-FORMAT", Gate.ERROR, "Link with -Wl,--pack-dyn-relocs=none, or raise minSdkVersion.")
def reloc_format(app: App) -> Iterator[Hit]:
    """Relocations are packed in a format that the oldest supported device does not know."""
    for library, elf in app.libraries():
        for tag, level in _RELOCATION_FORMATS.items():
            if tag in elf.tags and app.floor(library.abi) < level:
                message = (
                    f"On {older_than(level, app)} the linker logs `unused DT entry`, skips the "
                    f"DT_{tag.name} relocations, and the library crashes."
                )
                yield Hit(library.path, message)


@rule("ELF-TLS", Gate.ERROR, "Compile for the true minSdkVersion, with the dynamic TLS model.")
def elf_tls(app: App) -> Iterator[Hit]:
    """ELF thread-local storage is used below API 29, or with the initial-exec model."""
    for library, elf in app.libraries():
        if elf.uses_tls and app.floor(library.abi) < 29:
            failure = dlopen_fails(older_than(29, app), "unknown reloc type")
            yield Hit(library.path, f"It uses ELF thread-local storage. {failure}")
        for name in elf.initial_exec_tls:
            if not name or any(name in e.exports for e in app.scope(library).bundled.values()):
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
        if elf.api and elf.api > app.floor(library.abi):
            message = (
                f"It was compiled for API {elf.api} and may fail on {older_than(elf.api, app)}."
            )
            yield Hit(library.path, message)
