"""A chat in the browser: `dsh web`."""
