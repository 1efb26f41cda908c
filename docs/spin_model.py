"""A worked example outside nuclear physics: the 2D Ising model, which it generates itself.

    python docs/spin_model.py

Onsager's critical temperature is 2.269. The finder sees it; the V's minimum does not.
"""

import numpy as np

import nimrod_ml

SIZE, SAMPLES, SWEEPS = 16, 16_000, 300
rng = np.random.default_rng(0)

# Each lattice gets its own temperature. The population need not be flat, or centred on anything.
temperature = rng.triangular(1.0, 3.0, 4.0, SAMPLES)
spins = np.ones((SIZE, SIZE, SAMPLES), np.int8)
black = (np.indices((SIZE, SIZE)).sum(axis=0) % 2 == 0)[..., None]
for _ in range(SWEEPS):  # Metropolis updates of all lattices at once, one colour at a time
    allowed = -temperature.astype("f4") / 2 * np.log1p(-rng.random(spins.shape, "f4"))
    for colour in (black, ~black):
        neighbours = sum(np.roll(spins, step, axis) for step in (1, -1) for axis in (0, 1))
        spins = np.where(colour & (spins * neighbours < allowed), -spins, spins)

bonds = sum(spins * np.roll(spins, 1, axis) for axis in (0, 1)).mean(axis=(0, 1))
features = np.column_stack([bonds, np.abs(spins.mean(axis=(0, 1)))])

found = nimrod_ml.locate_transition(features, temperature)
scan = nimrod_ml.confusion_scan(features, temperature)
print("Finder:", found)
print("Confusion scan:", scan)
