"""Columns that do not fit the responses, or each other."""
