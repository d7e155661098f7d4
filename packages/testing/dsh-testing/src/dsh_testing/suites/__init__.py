"""One pytest suite for each seam. A provider's author subclasses it."""
