"""The package version, which is part of the key of every stored task result."""

__version__ = "0.2.0"
