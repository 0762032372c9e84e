"""Running one case at a time in a process of its own."""

import multiprocessing
import time
import warnings
from collections.abc import Callable
from typing import Any

Judge = Callable[[Any], tuple[str, str]]  # from a case to the kind of outcome, and a detail


def serve(pipe: Any) -> None:
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", UserWarning)  # riata's own; the fits are inspected
    pipe.send("ready")
    while job := pipe.recv():
        judge, case = job
        start = time.process_time()
        pipe.send((*judge(case), time.process_time() - start))


class Worker:
    """A process that can be killed when a model hangs."""

    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs,), daemon=True)
        self.process.start()
        theirs.close()
        self.pipe.recv()

    def run(self, judge: Judge, case: Any, limit: float) -> tuple[str, str, float]:
        self.pipe.send((judge, case))
        try:
            if self.pipe.poll(limit):
                return self.pipe.recv()
            kind = f"took over {limit:g} s"
        except EOFError:
            kind = "the process died"
        self.process.kill()
        self.process.join()
        return kind, "", limit
