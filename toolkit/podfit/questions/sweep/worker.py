"""A local worker. It reads a job and then scenarios from standard input, and answers on standard output."""

import os
import pickle
import sys
import threading
from queue import SimpleQueue
from typing import BinaryIO


def serve() -> None:
    # The scenarios' own input and output must stay off the pipes.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    inbox: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()

    def reply(message: object) -> None:
        pickle.dump(message, replies)
        replies.flush()

    from podfit.questions.sweep.job import Job, failure

    try:
        job = Job.unpacked(inbox.get())
    except Exception as error:  # noqa: BLE001
        reply(f"The worker could not load the question. {failure(error)}")
        return
    reply(None)
    while True:
        reply(job.run_packed(inbox.get()))


def _listen(requests: BinaryIO, inbox: SimpleQueue[bytes]) -> None:
    """The pipe closes when the sweep's process ends, however it ends, and this one goes with it."""
    try:
        while True:
            inbox.put(pickle.load(requests))
    finally:
        os._exit(0)


if __name__ == "__main__":
    serve()
