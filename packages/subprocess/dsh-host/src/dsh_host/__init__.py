"""Files, processes and sandbox backends of one machine.

The local providers call this code directly, and remote worlds send it over the connection. So it
uses only the standard library and runs on Python 3.8.
"""
