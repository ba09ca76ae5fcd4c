"""The measures of each family of data sets."""
