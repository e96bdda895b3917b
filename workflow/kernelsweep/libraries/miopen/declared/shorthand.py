"""Runs of declarations that differ only by name."""


def numbered(prefix: str, names: str, first: int = 0) -> dict[str, int]:
    return {prefix + name: number for number, name in enumerate(names.split(), first)}


def descriptors(*kinds: str) -> dict[str, str]:
    """For each, the function that creates an empty one and the one that destroys it."""
    created = {f"Create{kind}": f"{kind}*" for kind in kinds}
    return created | {f"Destroy{kind}": kind for kind in kinds}
