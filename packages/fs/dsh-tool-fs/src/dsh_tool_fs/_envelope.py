from dsh_kernel import well_formed


def envelope(path: str, content: str, kind: str = "file") -> str:
    opening = f"<path>{path}</path>\n<type>{kind}</type>"
    return well_formed(f"{opening}\n<content>\n{content}\n</content>")
