"""The terminal chat: `dsh` and `dsh chat`."""
