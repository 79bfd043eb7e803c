"""A vocabulary table with the rows of an extract, such as the ATC concepts, added to it."""

from collections.abc import Iterator, Sequence

import polars as pl

from omoptwin.sources.convert import Where
from omoptwin.sources.files import count_rows
from omoptwin.sources.stored import Table

_KEYS = {
    "concept": ["concept_id"],
    "concept_ancestor": ["ancestor_concept_id", "descendant_concept_id"],
    "concept_relationship": ["concept_id_1", "concept_id_2", "relationship_id"],
    "concept_synonym": ["concept_id", "concept_synonym_name"],
    "drug_strength": ["drug_concept_id", "ingredient_concept_id"],
    "source_to_concept_map": ["source_code", "source_vocabulary_id", "target_concept_id"],
}


class Supplemented:
    """Where both have a row with the same key, the extract's is taken."""

    def __init__(self, name: str, own: Table, extract: Table) -> None:
        self.origin = f"{own.origin} with {extract.origin}"
        self._key = _KEYS.get(name, [f"{name}_id"])
        self._own = own
        self._extract = extract

    def columns(self) -> list[str]:
        shared = {name.lower() for name in self._extract.columns()}
        return [name for name in self._own.columns() if name.lower() in shared]

    def is_empty(self) -> bool:
        return self._own.is_empty() and self._extract.is_empty()

    def scan(self, columns: Sequence[str], where: Where) -> Iterator[pl.DataFrame]:
        yield from self._extract.scan(columns, where)
        taken = [] if self._extract.is_empty() else list(self._extract.scan(self._key, {}))
        for batch in self._own.scan(list(dict.fromkeys([*columns, *self._key])), where):
            yield batch.join(pl.concat(taken), on=self._key, how="anti") if taken else batch

    def tally(self, by: Sequence[str], where: Where) -> Iterator[pl.DataFrame]:
        for batch in self.scan(list(dict.fromkeys([*by, *where, *self._key])), where):
            yield count_rows(batch, by)
