"""Progress of long work. The library reports it, and only a program that asks for it shows it."""

import contextlib
import contextvars
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

Item = TypeVar("Item")
Display = Callable[[Sequence[Any], str], Iterable[Any]]

_display: contextvars.ContextVar[Display | None] = contextvars.ContextVar("display", default=None)


def track(items: Sequence[Item], description: str) -> Iterable[Item]:
    """`items`, counted on the display if there is one."""
    display = _display.get()
    return display(items, description) if display and len(items) > 1 else items


@contextlib.contextmanager
def showing_progress(display: Display) -> Iterator[None]:
    """Pass all long loops through `display(items, description)`, such as `rich.progress.track` or `tqdm.tqdm`."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
