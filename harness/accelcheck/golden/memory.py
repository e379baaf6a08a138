"""Keeps the C library from handing each freed tensor back to the system."""

from functools import cache

import numpy as np

# glibc adapts to blocks of up to 32 MB; see M_MMAP_THRESHOLD in mallopt(3).
_LARGE_BLOCK = 30 << 20


@cache
def reuse_freed_memory() -> None:
    """Fresh pages for every tensor can take a third of golden's time.

    Once glibc has freed a large block, it keeps up to twice that much for reuse. The block itself is never touched.
    """
    np.empty(_LARGE_BLOCK, np.uint8)
