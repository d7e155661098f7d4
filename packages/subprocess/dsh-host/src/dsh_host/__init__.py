"""Files, processes and sandbox backends of one machine.

The local providers call this code directly, and remote worlds send it over the connection. So it
runs on Python 3.8, with only the standard library and the packages of dsh that keep to it.
"""
