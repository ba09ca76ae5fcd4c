"""The statistics of the human memory benchmark. docs/scorecard.md defines each of them."""
