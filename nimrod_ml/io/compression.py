"""Faster libraries behind uproot's ZLIB and ZSTD. The formats are the same."""

from functools import partial
from typing import Any

import uproot
import zstandard


def fast_zstd() -> Any:
    """python-zstandard works on whole buffers, at twice the speed of uproot's default."""
    codec = uproot.ZSTD(1)
    codec.compress, codec.decompress = partial(zstandard.compress, level=1), zstandard.decompress
    return codec


def use_fast_decompression() -> None:
    """For a process of our own only: uproot's settings for this are process-wide."""
    uproot.compression._DecompressZLIB.library = "deflate"
    uproot.compression._decompress_ZSTD = fast_zstd()
