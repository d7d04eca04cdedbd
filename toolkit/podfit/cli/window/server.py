"""Voilà, set up to serve the explorer on loopback, with a token, and with nothing from a network."""

import logging
import os
import pickle
import secrets
import signal
import tempfile
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from tornado.web import RequestHandler
from traitlets.config import Config
from voila.app import Voila

from podfit.cli.output import print_result, tell
from podfit.cli.window.page import INPUT_VARIABLE
from podfit.widgets.history import Study
from podfit.widgets.solving import Scope

_HERE = Path(__file__).resolve().parent


def serve(study: Study | None, scope: Scope, *, port: int, opens_browser: bool) -> None:
    """Serves the explorer until Ctrl-C. Each page gets its own kernel, which starts from `study`."""
    with tempfile.TemporaryDirectory(prefix="podfit-explore-") as folder:
        # Closing the terminal cleans up as Ctrl-C does.
        for name in {"SIGTERM", "SIGHUP"} & set(signal.Signals.__members__):
            signal.signal(signal.Signals[name], signal.default_int_handler)
        handed = Path(folder, "input.pickle")
        handed.write_bytes(pickle.dumps((Path.cwd(), study, scope)))
        # An empty IPYTHONDIR keeps the user's startup scripts and history out of the kernels.
        os.environ.update({INPUT_VARIABLE: str(handed), "IPYTHONDIR": folder, "JUPYTER_PATH": str(_HERE)})
        logging.getLogger("tornado").setLevel(logging.ERROR)
        server = _Server(Path(folder), port, opens_browser)
        server.initialize([str(_HERE / "explorer.ipynb")])
        server.start()


def _children(kernel: Any) -> list[psutil.Process]:
    """Returns the processes that a kernel has started. A kernel that is still starting has no process id."""
    pid = kernel.provisioner and kernel.provisioner.pid
    return list(psutil.Process(pid).children(recursive=True)) if pid else []


class _Refusal(RequestHandler):
    """Takes the place of Jupyter's login page, which loads fonts from a network."""

    def get(self) -> None:
        self.set_status(403)
        self.finish("Open the whole address that podfit explore printed, with its token.")


class _Server(Voila):  # type: ignore[misc]
    def __init__(self, folder: Path, port: int, opens_browser: bool) -> None:
        page = {
            "template": "podfit",
            "allow_template_override": "NO",
            "file_allowlist": [],
            "extension_allowlist": [
                "anywidget",
                "@jupyter-widgets/jupyterlab-manager",
                "@voila-dashboards/widgets-manager8",
            ],
        }
        super().__init__(
            config=Config(VoilaConfiguration=page),
            # By default Voilà runs any voila.py that lies in the current folder.
            config_file_paths=[],
            connection_dir_root=str(folder),
            ip="127.0.0.1",
            port=port,
            token=secrets.token_hex(24),
            tornado_settings={"allow_remote_access": False},
            log_level=logging.ERROR,
            open_browser=True,
        )
        self._folder, self._opens_browser = folder, opens_browser

    def init_handlers(self) -> list[Any]:
        return [("/login", _Refusal), *super().init_handlers()]

    def stop(self) -> None:
        # A kernel's helper, such as the one that bundles the charts' library, would outlive the kernel.
        for kernel in map(self.kernel_manager.get_kernel, self.kernel_manager.list_kernel_ids()):
            with suppress(psutil.NoSuchProcess):
                for helper in _children(kernel):
                    helper.kill()
        super().stop()

    def launch_browser(self) -> None:
        """Prints the address and opens it. Voilà calls this once it has a port."""
        address = f"{self.connection_url}?token={self.token}"
        tell("The explorer is at this address. Ctrl-C stops it.")
        print_result(f"{address}\n")
        if self._opens_browser:
            # Other users can read a browser's arguments, so the token goes through a private file.
            redirect = self._folder / "open.html"
            redirect.write_text(f'<meta http-equiv="refresh" content="0;url={address}">', encoding="utf-8")
            threading.Thread(target=webbrowser.open, args=[redirect.as_uri()], daemon=True).start()
