"""Opens, decodes and searches the files of one machine, as a sandbox policy allows.

Remote worlds run this too, so it keeps to the standard library of Python 3.8.
"""
