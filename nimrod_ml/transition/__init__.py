"""Arrays in, results out: the confusion scan, its controls and the transition finder."""
