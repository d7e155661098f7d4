"""Conformance suites for every seam, and a strict scripted model server."""
