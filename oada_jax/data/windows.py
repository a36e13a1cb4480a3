"""Overlapping windows over a text of any length."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple


class Window(NamedTuple):
    """Word indices. The cores of a text's windows tile it, meeting in the middle of overlaps."""

    words: range
    core: range

    def owns(self, first_word: int, last_word: int) -> bool:
        """Whether this window, of all that may see the span, is the one to report it."""
        return (first_word + last_word) // 2 in self.core


def split_windows(word_sizes: Sequence[int], *, size: int, overlap: int) -> list[Window]:
    """Windows of at most `size` tokens, unless one word is longer, sharing up to `overlap`."""
    edges = [0, *accumulate(word_sizes)]
    spans: list[range] = []
    start = 0
    while start < len(word_sizes):
        stop = max(bisect_right(edges, edges[start] + size) - 1, start + 1)
        spans.append(range(start, stop))
        if stop == len(word_sizes):
            break
        start = max(bisect_left(edges, edges[stop] - overlap), start + 1)
    if not spans:
        return []
    seams = [0, *((left.stop + right.start) // 2 for left, right in pairwise(spans)), stop]
    return [Window(span, range(*core)) for span, core in zip(spans, pairwise(seams), strict=True)]
