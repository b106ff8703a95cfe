"""Damage as a disk does it: the size and the time stay."""

import os


def flip_a_byte(path):
    data, before = bytearray(path.read_bytes()), path.stat()
    data[len(data) // 2] ^= 0x55
    path.unlink()  # it may be read-only, or a hard link
    path.write_bytes(data)
    path.chmod(before.st_mode)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def flip_every_file(folder):
    paths = [
        p for p in folder.rglob("*") if p.is_file() and not p.is_symlink() and p.stat().st_size
    ]
    assert paths
    for path in paths:
        flip_a_byte(path)
