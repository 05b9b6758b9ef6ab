"""The files in a folder."""

import re
from pathlib import Path
from typing import Any


def files_in(folder: Path, hidden: bool = False) -> list[Path]:
    """At any depth and in the order of their names, where 9 comes before 10. Gives the hidden ones or the others."""

    def is_hidden(path: Path) -> bool:
        return any(part.startswith(("_", ".", "~$")) for part in path.relative_to(folder).parts)

    def natural(path: Path) -> list[Any]:
        return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", str(path)))]

    return sorted((path for path in folder.rglob("*") if not path.is_dir() and is_hidden(path) == hidden), key=natural)
