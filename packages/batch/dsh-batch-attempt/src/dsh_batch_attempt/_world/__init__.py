"""Runs where the workspace is, so it keeps to the standard library of Python 3.8."""
