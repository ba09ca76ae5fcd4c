"""The fair test: memories that are tuned on separate scripts, and compared at equal mean prompt tokens."""
