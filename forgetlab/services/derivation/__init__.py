"""Deriving a study's responses from its records, at a cost that follows what changed.

`scoring` derives all that depends on one subject alone, `cache` stores that, and `assembly` adds on each read what
depends on several subjects.
"""
