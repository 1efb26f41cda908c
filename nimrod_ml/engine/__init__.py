"""Runs `reconstruct` over files, as tasks that can be split, lost and run again."""
