"""Damages one of the files that the daemon keeps in order to reuse them."""

import os

# One is chosen first, so that the many files of one kind do not crowd out the rest.
KINDS = (
    *("cache/**/*", "cache/blobs/**/*", "cache/**/assets/*", "ccache/**/*"),
    *("mirrors/**/*", "mirrors/*/objects/**/*"),
    *("work/**/*", "work/**/include/*.h", "work/**/*.o", "work/**/*.so", "work/**/*ninja*"),
)


def damage_a_file(state, chance):
    """Says what it did. As when a disk fails, the file keeps its time."""
    paths = sorted(state.glob(chance.choice(KINDS)))
    if not (files := [path for path in paths if path.is_file() and not path.is_symlink()]):
        return "find no file to damage"
    if chance.random() < 0.5:  # the newest files are the likeliest to be used again
        files = sorted(files, key=os.path.getmtime)[-5:]
    path, how = chance.choice(files), chance.choice(("flip a byte of", "truncate", "delete"))
    data, before = bytearray(path.read_bytes()), path.stat()
    # A new file takes its place, since the old may be read-only, or a hard link to the source's.
    path.unlink()
    if how == "delete" or not data:
        return f"delete {path.relative_to(state)}"
    position = chance.randrange(len(data))
    if how == "truncate":
        del data[position:]
    else:
        data[position] ^= 0xFF
    path.write_bytes(data)
    path.chmod(before.st_mode)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    return f"{how} {path.relative_to(state)} at byte {position}"
