"""CSV and TSV with a header: a token, a span or a whole document in each row."""

import ast
import csv
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import regex

from oada_jax.data.character_records import TEXT_KEYS
from oada_jax.data.columns import Row, from_rows
from oada_jax.data.files import LONGEST_LINE, Lines, located, parse_json
from oada_jax.data.records import read_records
from oada_jax.data.spans import GivenSpan, from_character_spans
from oada_jax.data.token_records import TAG_KEYS, TOKEN_KEYS
from oada_jax.data.tokens import is_tag
from oada_jax.document import Document
from oada_jax.errors import OadaError

DELIMITERS = ",;\t|"
OUR_HEADER = ("document", "text", "start", "end", "label", "mention")
# What a spreadsheet would run, and so what we write after an apostrophe.
FORMULA = regex.compile(r"'*[=+\-@\t\r\n]")

_TITLE_ROWS = 10
# In order of preference. A column takes the first role that names it.
_ROLES = {
    "token": ("token", "word", "form", "tokens", "words"),
    "text": (*TEXT_KEYS, "description", "comment", "review", "ticket"),
    "start": ("start", "start_offset", "start_char", "char_start", "start_index", "begin"),
    "end": ("end", "end_offset", "end_char", "char_end", "end_index"),
    "label": (
        "label",
        "ner",
        "ner_tag",
        "tag",
        "entity_type",
        *TAG_KEYS,
        "type",
        "entity",
        "spans",
    ),
    "mention": ("mention", "entity_text", "span_text", "span", "entity", "surface"),
    "id": (
        *("sentence_id", "sent_id", "sentence_number", "sentence_idx", "sentence", "document"),
        *("doc_id", "document_id", "text_id", "ticket_id", "id"),
    ),
}


class Table(NamedTuple):
    delimiter: str
    header_line: int
    names: list[str]
    roles: dict[str, int]  # The column of each role that has one.
    spaced: bool  # The header has a space after each delimiter, and so will the rows.

    def rows(self, lines: Lines, name: object) -> Iterator[Row]:
        """Those below the header, as wide as it is. An empty row has no cells."""
        for number, cells in split_rows(lines, self.delimiter, name, spaced=self.spaced):
            if any(cell.strip() for cell in cells[len(self.names) :]) and number > self.header_line:
                raise OadaError(
                    f"{name}, line {number}: it has more cells than the header. Put quotes around "
                    f"a text that holds {self.delimiter!r}."
                )
            if number > self.header_line:
                yield number, cells and (cells + [""] * len(self.names))[: len(self.names)]

    def cell(self, cells: Sequence[str], role: str) -> str:
        value = cells[self.roles[role]] if role in self.roles else ""
        is_guarded = value.startswith("'") and FORMULA.match(value)
        is_ours = is_guarded and set(OUR_HEADER) <= set(map(simplified, self.names))
        return value[1:] if is_ours else value


def simplified(name: str) -> str:
    return "_".join(
        regex.findall(r"[^\W_]+", regex.sub(r"(?<=\p{Ll})(?=\p{Lu})", " ", name))
    ).lower()


def split_rows(
    lines: Lines, delimiter: str, name: object, *, spaced: bool = False
) -> Iterator[Row]:
    """Each row, with the line on which it starts."""
    csv.field_size_limit(LONGEST_LINE)
    number, reader = (
        1,
        csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=delimiter != "\t"),
    )
    try:
        for cells in reader:
            yield number, cells if any(cell.strip() for cell in cells) else []
            number = reader.line_num + 1
    except csv.Error as error:
        raise OadaError(f"{name}, line {number}: its quotes do not pair up ({error}).") from error


def find_table(head: Sequence[str], *needs: set[str], text: str | None = None) -> Table | None:
    """The first header, perhaps under a title, with a column for a role in each of `needs`."""
    wanted = _ROLES | ({"token": (), "text": (simplified(text),)} if text else {})
    for number, line in enumerate(islice(head, _TITLE_ROWS), start=1):
        for delimiter in sorted(DELIMITERS, key=line.count, reverse=True):
            names = [
                name.strip() for name in next(csv.reader([line[:10_000]], delimiter=delimiter))
            ]
            simple, roles = list(map(simplified, names)), dict[str, int]()
            for role, choices in wanted.items():
                free = (simple.index(c) for c in choices if c in simple)
                at = next((at for at in free if at not in roles.values()), None)
                if at is not None and not (role == "text" and "token" in roles):
                    roles[role] = at
            if all(roles.keys() & need for need in needs):
                spaced = line.count(f"{delimiter} ") == line.count(delimiter) > 0
                return Table(delimiter, number, names, roles, spaced)
    return None


def read_table(table: Table, lines: Sequence[str], path: Path) -> list[Document]:
    labels_at = table.roles["label"]
    is_token_tsv = table.delimiter == "\t" and "token" in table.roles
    if is_token_tsv:  # A bare quotation mark is a token there.
        lines = [regex.sub(r'(?<![^\t])"(?![^\t\r\n])', '""""', line) for line in lines]
    rows = list(table.rows(lines, path))
    labels = [cells[labels_at].strip() for _, cells in rows if cells]
    if any(label.startswith("[") for label in labels) or _are_tag_lists(labels):
        return _read_documents(table, rows, path)
    if "token" in table.roles or (
        labels and all(map(is_tag, labels)) and "start" not in table.roles
    ):
        return _read_tokens(table, rows, path)
    if not table.roles.keys() & {"start", "mention"}:
        raise OadaError(
            f"{path}, line {table.header_line}: nothing says where in the text a label belongs. "
            "Add the columns start and end, or mention."
        )
    return _read_spans(table, rows, path)


def _read_tokens(table: Table, rows: Sequence[Row], path: Path) -> list[Document]:
    """A sentence ends where its id changes or, if there are no ids, at an empty row."""
    token_role = "token" if "token" in table.roles else "text"
    has_ids = "id" in table.roles and not _numbers_the_rows(table, rows)
    picked: list[Row] = []
    sentence = None
    for number, cells in rows:
        roles = ("id", token_role, "label")
        identity, token, tag = (table.cell(cells, role).strip() if cells else "" for role in roles)
        if (identity not in ("", sentence)) if has_ids else not (token or tag):
            picked.append((number, []))
            sentence = identity
        if token:
            picked.append((number, [token, tag]))
        elif tag not in ("", "O"):
            raise OadaError(f"{path}, line {number}: the tag {tag!r:.40} has no token.")
    return from_rows(picked, path)


def _read_spans(table: Table, rows: Sequence[Row], path: Path) -> list[Document]:
    """Rows with the same id and text are one document. An empty text repeats the one above."""
    has_ids = not _numbers_the_rows(table, rows)
    first_rows: dict[tuple[str, str], tuple[int, str, str]] = {}
    spans: dict[tuple[str, str], list[GivenSpan]] = {}
    key = None
    for number, cells in rows:
        if cells:
            identity, text = table.cell(cells, "id").strip(), table.cell(cells, "text")
            if text or key is None or (has_ids and identity not in ("", key[0])):
                key = identity * has_ids, text.strip()
            *_, text = first_rows.setdefault(key, (number, identity, text))
            with located(path, f"line {number}"):
                span = _span_in(table, cells, text)
                from_character_spans(
                    text, span, {}, padded=True
                )  # So that a fault names its own line.
            spans.setdefault(key, []).extend(span)

    documents = []
    for key, (number, identity, text) in first_rows.items():
        with located(path, f"line {number}"):
            fields = {"id": identity} if identity else {}
            documents.append(from_character_spans(text, spans[key], fields, padded=True))
    return documents


def _numbers_the_rows(table: Table, rows: Sequence[Row]) -> bool:
    """Whether the id column is a plain "id" that never repeats."""
    ids = [table.cell(cells, "id").strip() for _, cells in rows if cells]
    is_plain = "id" in table.roles and simplified(table.names[table.roles["id"]]) == "id"
    return is_plain and len(set(ids)) == len(ids)


def _span_in(table: Table, cells: Sequence[str], text: str) -> list[GivenSpan]:
    start, end, label = (table.cell(cells, role).strip() for role in ("start", "end", "label"))
    mention = table.cell(cells, "mention")
    if not (start or end or mention.strip()) and label in ("", "O"):
        return []
    if start or end or not mention.strip():
        return [GivenSpan(start, end, label, mention or None)]
    pattern = regex.escape(mention.strip())
    places = list(regex.finditer(rf"(?<!\w){pattern}(?!\w)", text)) or list(
        regex.finditer(pattern, text)
    )
    if len(places) != 1:
        raise ValueError(
            f"{mention!r:.60} is in the text {len(places)} times. Give its start and end"
        )
    return [GivenSpan(places[0].start(), places[0].end(), label)]


def _read_documents(table: Table, rows: Sequence[Row], path: Path) -> list[Document]:
    """Lists in cells, as pandas and Label Studio write them."""
    role_keys = {at: role for role, at in table.roles.items() if role in ("text", "id")}
    keys = [role_keys.get(at, simplified(name)) for at, name in enumerate(table.names)]
    records = []
    for number, cells in rows:
        if cells:
            with located(path, f"line {number}"):
                record = {
                    key: _parsed(cell)
                    if at == table.roles["label"] or _lists_tokens(key, cell)
                    else cell
                    for at, (key, cell) in enumerate(zip(keys, cells, strict=True))
                }
            records.append((f"line {number}", record))
    return read_records(records, path)


def _lists_tokens(key: str, cell: str) -> bool:
    return (
        key in TOKEN_KEYS and regex.fullmatch(r"""(?s)\[\s*(['"].*['"])?\s*\]""", cell) is not None
    )


def _are_tag_lists(labels: Sequence[str]) -> bool:
    return any(len(tags := label.split()) > 1 and all(map(is_tag, tags)) for label in labels)


def _parsed(cell: str) -> Any:
    if not (cell := cell.strip()).startswith("["):
        return cell or []
    try:
        return parse_json(cell)
    except ValueError:
        pass
    try:
        value = ast.literal_eval(cell)
    except ValueError, SyntaxError, RecursionError, MemoryError:
        value = None
    # Python would join NumPy's ['a' 'b'] into one string.
    if not isinstance(value, list) or (len(value) == 1 and regex.search(r"""['"]\s+['"]""", cell)):
        raise ValueError(f"{cell!r:.40} is not a list with commas between its items")
    return value
