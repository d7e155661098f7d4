import gc

_YOUNG_OBJECTS = 100_000


def collect_rarely() -> None:
    """For a process that exists to run attempts, once its imports are done."""
    gc.freeze()
    gc.collect(0)  # The command resets the threshold at its first collection.
    gc.set_threshold(_YOUNG_OBJECTS)
    gc.enable()
