"""Logs, replay and parameter fitting."""
