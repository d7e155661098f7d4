"""The helper: it serves this package's operations to a harness on another machine.

`frames` is the wire format, which both ends use. `helper` runs only on the far side.
"""
