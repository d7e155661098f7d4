from dsh_kernel import well_formed


def envelope(path: str, content: str) -> str:
    return well_formed(f"<path>{path}</path>\n<type>file</type>\n<content>\n{content}\n</content>")
