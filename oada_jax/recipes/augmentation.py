"""A run's augmented sentences: made once, kept in its workdir, and the same in every process."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import platformdirs

from oada_jax.document import Document
from oada_jax.preprocessing.augmenters import Job, augment
from oada_jax.recipes.kept import made_once


def augmented(documents: Sequence[Document], job: Job, workdir: Path | None) -> list[Document]:
    if not (job.settings.names and job.wanted):
        return []
    if workdir:  # Only an experiment's corpus goes to the cache, never the text given to `fit`.
        job = replace(job, cache=platformdirs.user_cache_path("oada_jax") / "paraphrases")
    return made_once(workdir and workdir / "augmented.jsonl", lambda: augment(documents, job))
