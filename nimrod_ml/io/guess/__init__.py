"""`nimrod-ml init`: recognising the branches and units of a file."""
