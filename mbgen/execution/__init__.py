"""Threads, seeds, hashing, progress, cancellation and atomic writes."""
