def call_gist(arguments: str) -> str:
    """An alias of `dsh_transcript.call_gist`, which `--help` need not import."""
    import dsh_transcript

    return dsh_transcript.call_gist(arguments)
