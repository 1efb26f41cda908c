"""An event generator, and a detector filter for any model's events."""
