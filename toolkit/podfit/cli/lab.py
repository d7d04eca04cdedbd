"""`podfit lab`."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path
from typing import Annotated

import typer

from podfit.cli.options import Browser
from podfit.cli.output import tell
from podfit.model.errors import InputError
from podfit.read.shipped import shipped_folder

NOTEBOOKS = shipped_folder("notebooks")
_TOUR = "01-tour.ipynb"


def lab(
    folder: Annotated[Path, typer.Argument(help="Where the notebooks go.")] = Path("podfit-notebooks"),
    port: Annotated[int, typer.Option(min=0, max=65535, help="The first port to try.")] = 8888,
    browser: Browser = True,
    start: Annotated[bool, typer.Option(help="Start JupyterLab, after copying.")] = True,
) -> None:
    """Open the notebooks in JupyterLab.

    They are copied to a folder first. Those that are there already are left as they are.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        missing = [
            file for file in sorted(NOTEBOOKS.glob("*.ipynb")) if not os.path.lexists(folder / file.name)
        ]
        for file in missing:
            shutil.copyfile(file, folder / file.name)
    except OSError as error:
        raise InputError(f"cannot hold the notebooks: {error.strerror}.", file=str(folder)) from error
    tell(f"The notebooks are in {folder} ({len(missing)} new).")
    if start:
        options = [f"--ServerApp.root_dir={folder.resolve()}", f"--LabApp.default_url=/lab/tree/{_TOUR}"]
        options += [
            "--ip=127.0.0.1",
            "--allow-root",
            f"--port={port}",
            *([] if browser else ["--no-browser"]),
        ]
        if os.name == "posix" and not sys.stdout.isatty():
            # JupyterLab would then start login shells, which reset PATH.
            options.append(f"--ServerApp.terminado_settings=shell_command={os.environ.get('SHELL') or 'sh'}")
        # JupyterLab's terminals and `!` cells then find `podfit`, also if its environment is not activated.
        os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
        # JupyterLab takes this process's place, so that it gets Ctrl-C itself.
        os.execv(sys.executable, [sys.executable, "-m", "jupyterlab", *options])
