"""Placing a model on a Dask cluster."""

from collections.abc import Callable
from typing import Any

import dask


def sent_once(client: Any, task: Callable[..., Any]) -> Any:
    """A future that stands for `task` and the data that it holds, so that each job need not carry them.

    It is submitted rather than scattered: the scheduler keeps a copy, to replace one that a worker loses.
    """
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
        return client.submit(_unchanged, task, pure=False)


def _unchanged(task: Callable[..., Any]) -> Callable[..., Any]:
    return task
