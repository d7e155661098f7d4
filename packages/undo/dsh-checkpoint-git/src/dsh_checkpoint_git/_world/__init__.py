"""What runs in the world, on Python 3.8's standard library. It is sent there, not imported here.

Git only stores objects, walks commits and reads ignore rules, always in a repository of the store's
own. One in the workspace is read and written as plain files, so nothing in it can start a program.
Git's own way with a work tree would also lose modes, empty directories and nested repositories.

A checkpoint is a commit of:

    files/     the workspace
    modes      each path that is not a plain file
    git/       each repository's files, but for its objects
    held/      the names of its object files, which lie in the store's `pool`
    facts      where those repositories are, and the stamps of what was left out
    turn       what happened to that since the turn began

Saving holds up a tool call, so it imports only built-in modules.
"""
