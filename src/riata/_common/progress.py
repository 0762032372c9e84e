"""A progress bar that shows only once work has taken a while."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

PATIENCE = 2.0  # seconds


@contextmanager
def progress_bar(total: int, label: str, shown: bool = True) -> Iterator[Callable[[int], None]]:
    """Yields `advance(count)`. Quick work never pays for importing or drawing a bar."""
    start = time.monotonic()
    done = 0
    bar: Any = None
    with ExitStack() as cleanup:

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
