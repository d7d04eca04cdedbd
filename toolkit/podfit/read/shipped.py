"""The folders that come with podfit: `data`, with the example clusters, and `notebooks`."""

from pathlib import Path
from typing import Literal


def shipped_folder(name: Literal["data", "notebooks"]) -> Path:
    """Returns the folder's path. A wheel has it inside the package, and a checkout has it at its root."""
    package = Path(__file__).resolve().parents[1]
    return package / name if (package / name).is_dir() else package.parents[1] / name
