class HostError(Exception):
    """A failure with a stable code, which a provider raises again as its seam's error."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
