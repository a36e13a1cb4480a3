"""One self-contained HTML page about a tagger's predictions. It has no scripts."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from itertools import pairwise
from pathlib import Path

from oada_jax.document import Document, Entity
from oada_jax.evaluation.mistakes import CORRECT, KINDS, Outcome, outcomes
from oada_jax.evaluation.scores import Scores

_OPENING = (
    '<!doctype html>\n<meta charset="utf-8">\n<meta name="generator" content="oada evaluate">'
)
_DOCUMENTS_SHOWN, _CASES_SHOWN = 300, 50


def is_report(path: Path) -> bool:
    """Whether it is an earlier report, which may be replaced."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_OPENING)) == _OPENING.encode()


def report_page(
    title: str,
    gold: Sequence[Document],
    predicted: Sequence[Document],
    scores: Scores,
    losses: Sequence[float],
) -> str:
    pairs = list(zip(gold, predicted, strict=True))
    found = [(truth, outcome) for truth, guess in pairs for outcome in outcomes(truth, guess)]
    style = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")
    return f"""{_OPENING}
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)}</title>
<style>{style}</style>
<h1>F1 {scores.micro.f1:.1f} on {escape(title)}</h1>
<p class="note">{len(gold)} documents. An entity is correct if its start, end and label all are.</p>
{_table(scores.rows())}
<h2>Errors by kind</h2>
{_errors(found)}
<h2>Confusion</h2>
<p class="note">Gold labels down, predicted labels across, for spans that overlap.</p>
{_confusion([outcome for _, outcome in found], list(scores.per_label))}
<h2>Training loss</h2>
{_curve(losses)}
<h2>Documents</h2>
{_documents(pairs, list(scores.per_label))}
"""


def highlighted(document: Document, right: Iterable[Entity], hues: Mapping[str, int]) -> str:
    """Marks nest as the entities do. One that crosses another is closed and opened again."""
    right = set(right)
    edges = {0, len(document.text)} | {at for e in document.entities for at in (e.start, e.end)}
    ahead, opened, parts = list(reversed(document.entities)), list[Entity](), []
    for start, end in pairwise(sorted(edges)):
        while ahead and ahead[-1].start == start:
            opened.append(ahead.pop())
            parts.append(_mark(opened[-1], right, hues))
        parts.append(escape(document.text[start:end]))
        interrupted = []
        while any(entity.end == end for entity in opened):
            entity = opened.pop()
            parts.append(f"<small>{escape(entity.label)}</small>" * (entity.end == end) + "</mark>")
            interrupted += [entity] * (entity.end > end)
        for entity in reversed(interrupted):
            opened.append(entity)
            parts.append(_mark(entity, right, hues))
    return "".join(parts)


def _mark(entity: Entity, right: set[Entity], hues: Mapping[str, int]) -> str:
    wrong = "" if entity in right else ' class="wrong"'
    score = "" if entity.score is None else f' title="score {entity.score:.2f}"'
    return f'<mark style="--hue:{hues[entity.label]}"{wrong}{score}>'


def _table(rows: Sequence[Sequence[str]], classes: Mapping[tuple[int, int], str] = {}) -> str:
    def cell(row: int, column: int) -> str:
        tag = "td" if row and column else "th"
        style = f' class="{classes[row, column]}"' if (row, column) in classes else ""
        return f"<{tag}{style}>{escape(rows[row][column])}</{tag}>"

    lines = ("".join(cell(r, c) for c in range(len(row))) for r, row in enumerate(rows))
    return f'<div class="scroll"><table><tr>{"</tr><tr>".join(lines)}</tr></table></div>'


def _errors(found: Sequence[tuple[Document, Outcome]]) -> str:
    def case(document: Document, outcome: Outcome) -> str:
        sides = {"gold": outcome.gold, "predicted": outcome.predicted}
        return ", ".join(
            f"{side} <q>{escape(document.mention(entity))}</q> {escape(entity.label)}"
            for side, entity in sides.items()
            if entity
        )

    blocks = []
    for kind in (kind for kind in KINDS if kind != CORRECT):
        cases = [case(*pair) for pair in found if pair[1].kind == kind]
        items = "".join(f"<li>{text}</li>" for text in cases[:_CASES_SHOWN])
        items += "<li>…</li>" * (len(cases) > _CASES_SHOWN)
        blocks.append(f"<details><summary>{kind}: {len(cases)}</summary><ul>{items}</ul></details>")
    return "\n".join(blocks)


def _confusion(found: Sequence[Outcome], labels: Sequence[str]) -> str:
    counts = Counter(tuple(e and e.label for e in (o.gold, o.predicted)) for o in found)
    sides = [*labels, None]
    rows, classes = [["", *labels, "(missed)"]], {}
    for row, truth in enumerate(sides, start=1):
        rows.append([truth or "(spurious)", *(str(counts[truth, guess] or "") for guess in sides)])
        for column, guess in enumerate(sides, start=1):
            if counts[truth, guess]:
                classes[row, column] = "agree" if truth == guess else "confused"
    return _table(rows, classes)


def _curve(losses: Sequence[float]) -> str:
    if len(losses) < 2:
        return '<p class="note">This model has no record of its training.</p>'
    top = max(*losses, 1e-6)
    points = " ".join(
        f"{50 + 540 * step / (len(losses) - 1):.1f},{170 - 160 * loss / top:.1f}"
        for step, loss in enumerate(losses)
    )
    return f"""<svg viewBox="0 0 600 195" role="img" aria-label="The loss at each step">
<path d="M50 10V170H590" fill="none" stroke="#8c959f"/>
<polyline points="{points}" fill="none" stroke="#1f62c4" stroke-width="1.5"/>
<text x="44" y="16" text-anchor="end">{top:.2f}</text>
<text x="44" y="172" text-anchor="end">0</text>
<text x="50" y="188">step 1</text>
<text x="590" y="188" text-anchor="end">{len(losses)}</text></svg>"""


def _documents(pairs: Sequence[tuple[Document, Document]], labels: Sequence[str]) -> str:
    hues = {label: (200 + 137 * number) % 360 for number, label in enumerate(labels)}
    shown = sorted(pairs, key=lambda pair: pair[0].entities == pair[1].entities)[:_DOCUMENTS_SHOWN]
    blocks = [
        f'<p class="note">{len(shown)} of {len(pairs)}, those with errors first. '
        "A dashed line marks an entity that the other side lacks.</p>"
    ]
    for truth, guess in shown:
        sides = {"gold": (truth, guess), "predicted": (guess, truth)}
        if truth.entities == guess.entities:
            sides = {"correct": (guess, truth)}
        rows = (
            f"<dt>{side}</dt><dd>{highlighted(own, other.entities, hues)}</dd>"
            for side, (own, other) in sides.items()
        )
        blocks.append(f"<dl>{''.join(rows)}</dl>")
    return "\n".join(blocks)
