"""A progress bar that shows only once work has taken a while."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from threading import current_thread, main_thread
from typing import Any

PATIENCE = 2.0  # seconds

_wanted = ContextVar("wanted", default=True)


@contextmanager
def progress_bar(total: int | None, label: str, shown: bool | None = None) -> Iterator[Callable[[int], None]]:
    """Yields `advance(count)`. Quick work never pays for importing or drawing a bar.

    By default it is shown on the main thread, unless it lies within a bar that is not.
    """
    if shown is None:
        shown = _wanted.get() and current_thread() is main_thread()
    start = time.monotonic()
    done = 0
    bar: Any = None
    with ExitStack() as cleanup:
        cleanup.callback(_wanted.reset, _wanted.set(shown))

        def advance(count: int) -> None:
            nonlocal bar, done
            done += count
            if bar is not None:
                bar.update(count)
            elif shown and time.monotonic() - start > PATIENCE:
                from tqdm import tqdm

                bar = cleanup.enter_context(
                    tqdm(total=total, initial=done, desc=label, leave=False, file=sys.stderr)
                )

        yield advance
