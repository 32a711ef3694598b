"""The baseline controllers that mbgen is benchmarked against."""
