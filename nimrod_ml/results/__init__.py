"""What is stored: the records behind ``events.root`` and ``results.json``."""
