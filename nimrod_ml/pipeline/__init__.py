"""The stages in order, and the output folder that they share."""
