"""Rules on the headers of an ELF file, which the linker checks before it maps anything."""

from collections.abc import Iterator

from agent.verify import elf_format as fmt
from agent.verify.aar import Library
from agent.verify.app import App
from agent.verify.elf import LfsPointerError
from agent.verify.elf_format import Elf, Tag
from agent.verify.rules.registry import Gate, Hit, refused, rule
from agent.verify.system import MACHINES, TARGETS


def _refused_if_loaded(app: App, library: Library, reason: str) -> Hit:
    message = refused(library, "every device", reason).message
    if app.is_loaded(library):
        return Hit(library.path, message)
    return Hit(library.path, f"Harmless if nothing loads it, as it seems. {message}", "warning")


@rule("ELF-HEADER", Gate.IF_LOADED, "Ship the real, complete shared library.")
def elf_header(app: App) -> Iterator[Hit]:
    """The file is not a whole little-endian ELF shared library of the one known version, or its
    program headers or dynamic tables are misplaced. A Git LFS pointer is always an error."""
    for library in app.files():
        if isinstance(library.error, LfsPointerError):
            message = refused(library, "every device", str(library.error)).message
            yield Hit(library.path, message, fix="Install Git LFS and run `git lfs pull`.")
        elif library.elf is None:
            yield _refused_if_loaded(app, library, str(library.error))
        elif reason := next(_header_faults(library.elf), None):
            yield _refused_if_loaded(app, library, reason)


def _is_placed(elf: Elf, offset: int, size: int, alignment: int) -> bool:
    return 0 < offset <= elf.size - size and offset % alignment == 0


def _header_faults(elf: Elf) -> Iterator[str]:
    word = elf.bits // 8
    table_size = len(elf.segments) * (56 if word == 8 else 32)
    if elf.type != fmt.ET_DYN:
        yield f"has unexpected e_type: {elf.type}"
    if elf.version != 1:
        yield f"has unexpected e_version: {elf.version}"
    if not _is_placed(elf, elf.segments_offset, table_size, word):
        yield f"has invalid phdr offset/size: {elf.segments_offset}/{table_size}"
    yield from _loaded_header_faults(elf, table_size)
    if not elf.tags:
        yield "has a missing PT_DYNAMIC"
    for tag, size in ((Tag.SYMENT, 8 + 2 * word), (Tag.RELAENT, 3 * word), (Tag.RELENT, 2 * word)):
        if elf.tags.get(tag, size) != size:
            yield f"has invalid DT_{tag.name}: {elf.tags[tag]}"
    if (elf.bloom_words or 0).bit_count() > 1:
        yield f"has invalid maskwords for gnu_hash: {elf.bloom_words}"
    for form in elf.version_formats - {1}:
        yield f"has an unsupported vn_version or vd_version: {form}"


def _loaded_header_faults(elf: Elf, table_size: int) -> Iterator[str]:
    """The linker goes on reading the program headers from memory, so a segment must load them."""
    loads = elf.segments_of(fmt.PT_LOAD)
    addresses = [segment.address for segment in elf.segments_of(fmt.PT_PHDR)]
    addresses += (first.address + elf.segments_offset for first in loads[:1] if not first.offset)
    if not addresses:
        yield "is refused: can't find loaded phdr"
    elif not any(0 <= addresses[0] - each.address <= each.file_size - table_size for each in loads):
        yield "loaded phdr not in loadable segment"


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
    """The section headers are gone or misplaced, or lack `.dynamic` and its string table."""
    for library, elf in app.libraries():
        if reason := _section_fault(elf):
            yield refused(library, "API 24 and later", reason)


def _section_fault(elf: Elf) -> str | None:
    dynamic, sections, word = _dynamic_section(elf), elf.sections, elf.bits // 8
    if not sections:
        return "has no section headers"
    if elf.sections_offset % word:
        return f"has invalid shdr offset/size: {elf.sections_offset}"
    if dynamic is None:
        return ".dynamic section header was not found"
    if dynamic.link >= len(sections) or (names := sections[dynamic.link]).type != fmt.SHT_STRTAB:
        return ".dynamic section has invalid sh_link"
    if not _is_placed(elf, dynamic.offset, dynamic.size, word):
        return "has invalid offset/size of .dynamic section"
    if not _is_placed(elf, names.offset, names.size, 1):
        return "has invalid offset/size of the .strtab section linked from .dynamic section"
    return None


@rule("ELF-SHDR-VALID", Gate.ERROR, "Drop the tool that rewrote the file after linking.")
def elf_shdr_valid(app: App) -> Iterator[Hit]:
    """The section headers contradict the format or the program headers."""
    for library, elf in app.libraries():
        if not elf.sections:
            continue
        if not elf.section_size_ok:
            yield refused(library, "API 26 and later", "has unsupported e_shentsize")
        if not elf.section_names_index:
            yield refused(library, "API 26 and later", "has invalid e_shstrndx")
        section, segment = _dynamic_section(elf), elf.segments_of(fmt.PT_DYNAMIC)[0]
        if section and section.offset != segment.offset:
            yield refused(library, "API 26 and later", ".dynamic section has invalid offset")
        elif section and section.size != segment.file_size:
            yield refused(library, "API 26 and later", ".dynamic section has invalid size")
