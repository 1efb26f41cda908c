"""From the detector back to the nucleus: a reference sample, folded and fitted to the data."""
