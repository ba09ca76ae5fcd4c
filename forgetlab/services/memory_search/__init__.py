"""Searching the parameters of a memory with a fast stand-in for the perfect reader."""
