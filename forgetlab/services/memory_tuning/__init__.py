"""Tuning a memory: calibration, a search with the perfect reader, confirmation by the model and a held-out report."""
