"""The program's side. It travels to the world, and keeps to Python 3.8's standard library."""
