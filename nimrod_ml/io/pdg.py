"""PDG particle codes; a nucleus is 10LZZZAAAI."""

import numpy as np

from nimrod_ml.core.records import Array
from nimrod_ml.errors import InputError


def from_pdg(codes: Array) -> tuple[Array, Array]:
    """Z and A. Photons, leptons and mesons become Z = A = 0, and are dropped like gammas."""
    if codes.dtype == np.float32 and (np.abs(codes) > 2**24).any():
        raise InputError("Nuclear PDG codes do not fit a 32-bit float; store them as integers.")
    code = np.nan_to_num(codes).astype(np.int64)
    nucleus = code // 10**7 == 100
    z = np.where(nucleus, code // 10**4 % 1000, code == 2212)
    a = np.where(nucleus, code // 10 % 1000, (code == 2212) | (code == 2112))
    known = nucleus | ((np.abs(code) >= 11) & (np.abs(code) < 10**7))
    return np.where(known, z, -1), a
