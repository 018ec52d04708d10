"""Distribute work over threads, and keep long native calls interruptible."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import copy_context
from functools import cache

from inducer._util.progress import cancel_event_var, raise_if_cancelled

MIN_PARALLEL_ROW_COUNT = 20_000


def get_thread_count() -> int:
    """Return `INDUCER_THREADS` if it is a positive integer, or else the number of usable CPUs."""
    configured_count = os.environ.get("INDUCER_THREADS", "")
    if configured_count.isdecimal() and int(configured_count) > 0:
        return int(configured_count)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _get_thread_pool(thread_count: int, process_id: int) -> ThreadPoolExecutor:
    """Return a pool that is cached per `process_id`, because a forked child inherits no threads."""
    return ThreadPoolExecutor(thread_count, thread_name_prefix="inducer")


def split_into_blocks(item_count: int, min_block_size: int, max_block_size: int) -> list[slice]:
    """Split `range(item_count)` into near-equal slices of at most `max_block_size` items.

    The number of slices is rounded up to a multiple of the thread count, as far as that leaves
    `min_block_size` items in each.
    """
    min_block_count = -(-item_count // max_block_size)
    thread_count = get_thread_count()
    balanced_block_count = -(-min_block_count // thread_count) * thread_count
    block_count = max(min_block_count, min(balanced_block_count, item_count // min_block_size))
    return [
        slice(item_count * index // block_count, item_count * (index + 1) // block_count)
        for index in range(block_count)
    ]


def map_in_parallel[T, R](
    function: Callable[[T], R], items: Iterable[T], use_threads: bool
) -> list[R]:
    """Return the results of `function` for `items` in order, computed on threads if `use_threads`.

    No result may depend on how the items are assigned to threads. A nested call runs serially.
    If several items fail, the exception of the earliest one is raised.
    """
    items = list(items)
    thread_count = get_thread_count()
    is_nested = cancel_event_var.get() is not None
    if len(items) < 2 or thread_count < 2 or is_nested or not use_threads:
        return [function(item) for item in items]
    cancel_event = threading.Event()
    pending_items = enumerate(items)  # shared by all threads
    results: dict[int, R] = {}
    errors: dict[int, Exception] = {}

    def run_parallel_map_worker_loop() -> None:
        cancel_event_var.set(cancel_event)
        for index, item in pending_items:
            try:
                results[index] = function(item)
            except Exception as error:
                errors[index] = error
            if errors or cancel_event.is_set():
                return

    # The calling thread processes items too: waking a worker takes as long as a small item does.
    pool = _get_thread_pool(thread_count - 1, os.getpid())
    worker_count = min(thread_count, len(items)) - 1
    try:
        futures = [
            pool.submit(copy_context().run, run_parallel_map_worker_loop)
            for _ in range(worker_count)
        ]
        copy_context().run(run_parallel_map_worker_loop)
        for future in futures:
            if not future.cancel():
                future.result()
    finally:
        cancel_event.set()
    if errors:
        raise errors[min(errors)]
    return [results[index] for index in range(len(items))]


@cache
def _get_background_executor(process_id: int, caller_thread_id: int) -> ThreadPoolExecutor:
    """Return a single-thread executor that is cached per process and calling thread."""
    return ThreadPoolExecutor(1)


def run_interruptibly[R](function: Callable[[], R], abort: Callable[[], None]) -> R:
    """Run `function` on a background thread and return its result; call `abort` if interrupted.

    Python handles a signal only between bytecodes, so a long native call would block Ctrl-C.
    """
    future = _get_background_executor(os.getpid(), threading.get_ident()).submit(function)
    try:
        while True:  # poll: a signal does not end a wait on Windows, nor once polars is loaded
            raise_if_cancelled()
            with suppress(TimeoutError):
                return future.result(0.1)
    finally:
        while not future.done():  # repeat: an abort before `function` starts has no effect
            abort()
            wait([future], 0.01)
