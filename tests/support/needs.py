"""Things that a user's machine may lack. A test skips without them, except in CI, where it fails."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def lacking(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def shared_folder():
    folder = Path(os.environ.get("PODFIT_SHARED", ROOT.parent / "shared"))
    if not (folder / "conformance").is_dir():
        lacking(f"the reference data is not in {folder}; set PODFIT_SHARED")
    return folder


def program(name):
    """A program of the control plane, from `.control-plane/bin` or else the PATH."""
    found = shutil.which(name, path=ROOT / ".control-plane" / "bin") or shutil.which(name)
    return found or lacking(f"{name} is not installed; `make control-plane` installs it")


def chromium():
    return (
        shutil.which("chromium") or shutil.which("chromium-browser") or lacking("Chromium is not on the PATH")
    )
