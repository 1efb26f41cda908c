"""Stored results in; figures, tables, ROOT objects and the report out."""
