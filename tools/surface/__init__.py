"""What other programs rely on: the reference of it, and its changes. This needs .venv."""
