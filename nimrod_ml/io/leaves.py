"""How the numbers of a TTree branch are stored."""

import math
import re
from typing import Any

import numpy as np
import uproot
from uproot.interpretation.numerical import AsDouble32, AsDtype, AsFloat16

_PACKED_LEAVES = {"TLeafD32": False, "TLeafF16": True}
_PACKED_MEMBERS = {"Double32_t": False, "Float16_t": True}


def interpretation_of(branch: Any) -> Any:
    """uproot's interpretation, corrected for the packed floats and leaf lists that it misreads."""
    leaves = branch.member("fLeaves")
    if len(leaves) != 1:
        return _leaf_list(branch, leaves) if leaves else branch.interpretation
    leaf = leaves[0]
    member = branch.streamer if leaf.classname == "TLeafElement" else None
    member_type = member.typename.rstrip("*") if member is not None else ""
    if leaf.classname in _PACKED_LEAVES:
        half, title = _PACKED_LEAVES[leaf.classname], leaf.member("fTitle")
        shape = _shape(branch.title)
    elif member is not None and member_type in _PACKED_MEMBERS:
        half, title = _PACKED_MEMBERS[member_type], member.title
        shape = _shape(branch.name)
    else:
        return branch.interpretation
    content = _packed(title, half, shape)
    if leaf.member("fLeafCount") is None:
        return content
    # A class's pointer to an array is stored behind one byte that says whether it is null.
    return uproot.AsJagged(
        content, header_bytes=int(bool(member and member.typename.endswith("*")))
    )


def _shape(title: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\[(\d+)\]", title.partition("/")[0])))


def _leaf_list(branch: Any, leaves: Any) -> Any:
    """uproot keeps only the last dimension of an array in a leaf list."""
    if any(leaf.classname in _PACKED_LEAVES for leaf in leaves):
        raise TypeError("a leaf list that holds packed floats cannot be read")
    seen = branch.interpretation.from_dtype
    shapes = (_shape(leaf.member("fTitle")) for leaf in leaves)
    return AsDtype([(n, seen[n].base, shape) for n, shape in zip(seen.names, shapes, strict=True)])


def _range_limit(text: str) -> float:
    """ROOT knows only these multiples of pi, and reads any other as pi itself."""
    text = text.lower().replace(" ", "")
    if "pi" not in text:
        return float(text)
    multiples = {"2pi": 2, "2*pi": 2, "twopi": 2, "pi/2": 0.5, "pi/4": 0.25, "pi": 1}
    size = next(factor for name, factor in multiples.items() if name in text) * math.pi
    return -size if "-" in text else size


def _packed(title: str, half: bool, shape: tuple[int, ...]) -> Any:
    """Follow TStreamerElement::GetRange for a title such as ``px[n]/d[-2000,2000,20]``."""
    low, high, bits = 0.0, 0.0, 32
    if match := re.search(r"\[([^\[\],]+),([^\[\],]+)(?:,\s*(\d+)\s*)?\]", title):
        low, high = map(_range_limit, match.group(1, 2))
        bits = int(match[3]) if match[3] and 2 <= int(match[3]) <= 32 else 32
    if low < high:
        return AsDouble32(low, high, bits, shape)
    if bits < 15 or half:
        return AsFloat16(0, 0, bits if bits < 15 else 12, shape)
    return AsDtype(np.dtype((">f4", shape)))
