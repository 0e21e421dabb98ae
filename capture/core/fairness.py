"""Ordering work so that whoever has much of it does not keep the others waiting."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import TypeVar

T = TypeVar("T")


def in_turns(items: Iterable[T], owner_of: Callable[[T], str]) -> list[T]:
    """Each owner's first, then each one's second, and so on."""
    turns = defaultdict[str, Iterator[int]](count)
    return sorted(items, key=lambda item: next(turns[owner_of(item)]))
