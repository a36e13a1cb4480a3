"""Tags beside tokens: CoNLL columns, `word|tag` lines, and `seq.in` with `seq.out`."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import regex

from oada_jax.data.files import Lines, located, read_lines
from oada_jax.data.tokens import from_tags, from_token_spans, is_tag, spans_of_tags, with_prefixes
from oada_jax.document import Document
from oada_jax.errors import OadaError

type Row = tuple[int, list[str]]  # A line's number and its cells. A row with none ends a sentence.

# CoNLL-2003 has a column of these, which is no level of nesting.
_CHUNK = regex.compile(r"O|.-(NP|VP|PP|ADJP|ADVP|SBAR|PRT|CONJP|INTJ|LST|UCP|NC|VC|PC)")
_HEADER = regex.compile(r"(?i)(word|token)s?\b.*\b(tag|label|ner)s?")


def split_columns(lines: Lines) -> list[Row]:
    """Tokens may hold spaces only in a line that has tabs."""
    rows = []
    for number, line in enumerate(lines, start=1):
        cells = [cell.strip(" \r\n") for cell in line.split("\t" if "\t" in line else " ")]
        if not (number == 1 and _HEADER.fullmatch(line.strip())):
            rows.append(
                (number, [] if line.startswith("-DOCSTART-") else list(filter(None, cells)))
            )
    plain = [row for row in rows if row[1] and not row[1][0].startswith("#")]
    width, tags = _usual_width(plain or rows), {cells[-1] for _, cells in plain}

    def is_comment(cells: list[str]) -> bool:  # A hashtag with a tag is a token like any other.
        has_tag = cells[-1] in tags or any(map(is_tag, cells[1:]))
        return cells[0].startswith("#") and not (len(cells) == width and has_tag)

    return [(number, cells) for number, cells in rows if not (cells and is_comment(cells))]


def tagged_share(rows: Sequence[Row]) -> float:
    """How much rows look like tokens with tags: 0 unless most have the same number of cells."""
    filled = [cells for _, cells in rows if cells]
    width = _usual_width(rows)
    regular = [cells for cells in filled if len(cells) == width > 1]
    if 2 * len(regular) < len(filled) or not regular:
        return 0
    return max(sum(map(is_tag, column)) for column in zip(*regular, strict=True)) / len(filled)


def read_columns(rows: Sequence[Row], name: object) -> list[Document]:
    """Finds the token's column and the tags'. Each column of tags is a level of nesting."""
    width, filled = _usual_width(rows), [row for row in rows if row[1]]
    columns = list(zip(*(cells for _, cells in filled if len(cells) == width), strict=True))
    shares = [sum(map(is_tag, column)) / len(column) for column in columns]
    tagged = [at for at, share in enumerate(shares) if share > 0.5]
    if len(tagged) == width:  # A short file, whose tokens happen to look like tags.
        tagged = tagged[1:]
    elif not tagged:
        tagged = [max(reversed(range(width)), key=shares.__getitem__)]
    words = [at for at in range(width) if at not in tagged]
    token_at = next((at for at in words if not all(map(str.isdigit, columns[at]))), words[-1])
    levels = [at for at in tagged if not _holds_chunks(columns[at])] or tagged

    for number, cells in filled:
        if len(cells) != width:
            raise OadaError(
                f"{name}, line {number}: expected a token and a tag in {width} columns, as in "
                f"the other lines, and found {' '.join(cells)!r:.60}."
            )
    picked = [(n, cells and [cells[at] for at in (token_at, *levels)]) for n, cells in rows]
    return from_rows(picked, name)


def from_rows(rows: Sequence[Row], name: object) -> list[Document]:
    """Each row is a token, and then its tag at each level."""
    filled = [row for row in rows if row[1]]
    with located(name):
        levels = list(
            map(with_prefixes, list(zip(*(cells for _, cells in filled), strict=True))[1:])
        )
    for (number, _), *tags in zip(filled, *levels, strict=True):
        if wrong := [tag for tag in tags if not is_tag(tag)]:
            raise OadaError(f"{name}, line {number}: {wrong[0]!r:.60} is not a tag such as B-PER.")

    documents, start = [], 0
    for is_sentence, group in groupby((cells for _, cells in rows), key=bool):
        if is_sentence:
            tokens = [cells[0] for cells in group]
            tagged = slice(start, start := start + len(tokens))
            with located(name, f"line {filled[tagged.start][0]}"):
                spans = [span for tags in levels for span in spans_of_tags(tags[tagged])]
                documents.append(from_token_spans(tokens, spans))
    return documents


def split_piped(lines: Lines) -> list[Row]:
    """spaCy's `.iob`: a sentence a line, of `word|tag` or `word|POS|tag`."""
    rows: list[Row] = []
    for number, line in enumerate(lines, start=1):
        items = line.split()
        bars = min((item.count("|") for item in items), default=0)
        rows += [*((number, item.rsplit("|", max(bars, 1))) for item in items), (number, [])]
    return rows


def read_seq_folder(folder: Path) -> list[Document]:
    """Line-aligned files of tokens, tags and, if there is one, the intent."""
    tokens, tags = (_stripped(folder / name) for name in ("seq.in", "seq.out"))
    if len(tokens) != len(tags):
        raise OadaError(f"{folder}: seq.in has {len(tokens)} lines, and seq.out {len(tags)}.")
    intents = _stripped(folder / "label") if (folder / "label").is_file() else []
    documents = []
    for index, (words, marks) in enumerate(zip(tokens, tags, strict=True)):
        fields = {"intent": intents[index]} if len(intents) == len(tokens) else {}
        with located(folder / "seq.out", f"line {index + 1}"):
            documents.append(from_tags(words.split(), marks.split(), **fields))
    return [document for document in documents if document.text]


def _stripped(path: Path) -> list[str]:
    lines = [line.strip() for line in read_lines(path)]
    while lines and not lines[-1]:
        lines.pop()
    return lines


def _usual_width(rows: Sequence[Row]) -> int:
    widths = Counter(len(cells) for _, cells in rows if cells)
    return max(widths, key=lambda width: (widths[width], width > 1), default=0)


def _holds_chunks(column: Sequence[str]) -> bool:
    return all(map(_CHUNK.fullmatch, set(column))) and set(column) != {"O"}
