"""Placing a model on a Dask cluster."""

from collections.abc import Callable
from typing import Any

from riata.data.dask_rows import large_graphs


def sent_once(client: Any, task: Callable[..., Any]) -> Any:
    """A future that stands for `task` and the data that it holds, so that each job need not carry them."""
    with large_graphs():
        return client.submit(_unchanged, task, pure=False)


def _unchanged(task: Callable[..., Any]) -> Callable[..., Any]:
    return task
