"""The human memory benchmark: ordinary runs on the studies of public data sets, and their scorecards."""
