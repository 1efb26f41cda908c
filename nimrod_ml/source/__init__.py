"""From the detected particles to the source and its excitation energy."""
