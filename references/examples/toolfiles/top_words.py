from collections import Counter
from pathlib import Path

description = "Find the commonest words in a file."


def execute(path: Path, count: int = 3) -> dict[str, int]:
    """
    Args:
        path: a text file in the workspace
        count: how many words to give
    """
    return dict(Counter(path.read_text().lower().split()).most_common(count))
