"""Starting, awaiting and stopping programs. Every wait has a limit."""

import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import psutil

from tests.support.needs import program


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in sockets]


def wait_for(condition, what, timeout=60):
    """The first true value of `condition()`."""
    deadline, pause = time.monotonic() + timeout, 0.01
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.3, 0.1)
    return value


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Process:
    def __init__(self, popen, log):
        self.popen, self.log = popen, log

    def wait_for(self, condition, what, timeout=60):
        """As `wait_for`, but fails at once, with the end of the log, if the program exits."""

        def while_alive():
            if self.popen.poll() is not None:
                raise ChildProcessError(f"{self.popen.args[0]} exited:\n{self.log.read_text()[-3000:]}")
            return condition()

        return wait_for(while_alive, what, timeout)


@contextmanager
def started(command, log, **options):
    """Runs a program for the length of the block, and then kills it with all that it started."""
    with log.open("w") as output:
        popen = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options)
    try:
        yield Process(popen, log)
    finally:
        # JupyterLab can ignore a request to end, and its kernels are in process groups of their own.
        descendants = psutil.Process(popen.pid).children(recursive=True) if popen.poll() is None else []
        for process in (popen, *descendants):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        popen.wait(60)


def running(name, flags, log):
    """Runs a program of the control plane."""
    return started([program(name), *(f"--{flag}={value}" for flag, value in flags.items())], log)
