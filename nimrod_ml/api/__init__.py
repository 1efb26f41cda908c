"""The functions that `nimrod_ml` offers: on output folders, and on arrays in memory."""
