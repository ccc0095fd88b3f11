"""Hints to glibc's allocator, which otherwise maps new pages for every file, at a tenth of the
time, and yet keeps the memory of the largest minute for good.

Under another C library they do nothing.
"""

import ctypes

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # from malloc.h

_libc = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_libc, "malloc_trim")


def share_and_reuse_memory() -> None:
    """Have all threads draw on one heap, which keeps what is freed until `give_back_memory`."""
    if _IS_GLIBC:
        _libc.mallopt(_ARENA_MAX, 1)
        _libc.mallopt(_MMAP_THRESHOLD, 16 * 2**20)
        _libc.mallopt(_TRIM_THRESHOLD, 64 * 2**20)


def give_back_memory() -> None:
    if _IS_GLIBC:
        _libc.malloc_trim(0)
