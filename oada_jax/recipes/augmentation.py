"""A run's augmented sentences: made once, kept in its workdir, and the same in every process."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import platformdirs

from oada_jax.atomic import write_atomically
from oada_jax.cluster import from_leader
from oada_jax.data.jsonl import to_jsonl
from oada_jax.data.reading import read
from oada_jax.document import Document
from oada_jax.preprocessing.augmenters import Job, augment


def augmented(documents: Sequence[Document], job: Job, workdir: Path | None) -> list[Document]:
    if not (job.settings.names and job.wanted):
        return []
    kept = workdir and workdir / "augmented.jsonl"
    earlier = from_leader(lambda: read(kept) if kept and kept.exists() else None)
    if earlier is not None:
        return earlier
    if workdir:  # Only an experiment's corpus goes to the cache, never the text given to `fit`.
        job = replace(job, cache=platformdirs.user_cache_path("oada_jax") / "paraphrases")
    variants = augment(documents, job)
    if kept:
        write_atomically(kept, to_jsonl(variants))
    return from_leader(lambda: variants)
