"""A worker's descendants inherit a mark in their environment, which finds those that have left its group."""

import os
from contextlib import suppress

MARK = "STREAMCORPUS_WORKER"


def kill(mark: str) -> None:
    import psutil

    for pid in set(psutil.pids()) - {os.getpid()}:
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if process.environ().get(MARK) == mark:
                process.kill()
