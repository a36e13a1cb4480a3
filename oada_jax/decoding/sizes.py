"""Batches that are full, in sizes that are few, since each size is a compilation."""

from collections import deque

_SHORTEST_ROW = 32


def length_bucket(length: int) -> int:
    return max(_SHORTEST_ROW, power_of_two(length))


def power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()


def power_of_four(at_least: int) -> int:
    return 4 ** (((at_least - 1).bit_length() + 1) // 2)


def take(queue: deque[tuple[int, int]], rows: int, tokens: int) -> list[int]:
    """From both ends of a queue of (index, size), sorted by size, to fill both rows and tokens."""
    taken: list[int] = []
    while queue and len(taken) < rows and queue[0][1] <= tokens:
        others = (rows - len(taken) - 1) * queue[0][1]
        index, size = queue.pop() if queue[-1][1] + others <= tokens else queue.popleft()
        taken.append(index)
        tokens -= size
    return taken
