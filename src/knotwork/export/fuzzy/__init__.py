"""The formats of fuzzy tools, written from the rule blocks."""
