"""Plain-word names for labels."""

from collections.abc import Mapping, Sequence

import regex


def label_names(labels: Sequence[str], given: Mapping[str, str]) -> dict[str, str]:
    """The given name of each label, or else one derived from it.

    >>> label_names(["PER", "RATINGS_AVERAGE", "cellLine"], {"PER": "person"})
    {'PER': 'person', 'RATINGS_AVERAGE': 'ratings average', 'cellLine': 'cell line'}
    """
    return {label: " ".join(given.get(label, "").split()) or _derive(label) for label in labels}


def _derive(label: str) -> str:
    spaced = regex.sub(r"(?<=\p{Ll})(?=\p{Lu})", " ", label)
    return " ".join(regex.findall(r"[\p{L}\p{M}\p{N}]+", spaced)).lower() or label.strip()
