"""Runs in the agent's world, outside the sandbox, on Python 3.8 and its standard library."""
