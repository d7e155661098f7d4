"""What runs in the world, on Python 3.8's standard library. It is sent there, not imported here.

Git only stores objects and reads ignore rules. Its own way with a work tree would lose modes, empty
directories and nested repositories. A checkpoint is a commit of `files/`, and of `modes` for each
path that is not a plain file. Saving holds up a tool call, so it imports only built-in modules.
"""
