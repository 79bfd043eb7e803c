"""Collects what happens to a chunk of people, as rows of CDM tables."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np
import polars as pl

from omoptwin.arrays import Floats
from omoptwin.demo import concepts as c
from omoptwin.demo.people import Ints, People
from omoptwin.demo.schema import SCHEMAS, conform
from omoptwin.demo.truth import MG_DL_PER_MMOL_L, Flags
from omoptwin.tables import Tables

MICROSECONDS_PER_DAY = 86_400_000_000


class Records:
    """In every method, `who` holds positions in `people`, and the other arrays go with it."""

    def __init__(self, rng: np.random.Generator, people: People, first_id: int) -> None:
        self.rng = rng
        self.people = people
        self._first_id = first_id
        self._written: Counter[str] = Counter()
        self._frames: dict[str, list[pl.DataFrame]] = defaultdict(list)

    def chance(self, count: int, probability: float | Floats) -> Flags:
        return self.rng.random(count) < probability

    def _lose(self, values: Ints | Floats, share: float) -> pl.Series:
        lost = pl.Series(self.chance(len(values), share))
        return pl.Series(values).set(lost, None)

    def _add(self, table: str, who: Ints, **columns: Any) -> Ints:
        ids = self._first_id + self._written[table] + np.arange(len(who))
        self._written[table] += len(who)
        keys = {"person_id": self.people.id[who]}
        if f"{table}_id" in SCHEMAS[table]:
            keys.setdefault(f"{table}_id", ids)
        types = {name: c.EHR for name in SCHEMAS[table] if name.endswith("_type_concept_id")}
        frame = pl.DataFrame(keys).with_columns(**types, **columns)
        self._frames[table].append(conform(table, frame))
        return ids

    def visit(self, who: Ints, concept: int | Ints, start: Ints, end: Ints) -> Ints:
        """Returns the visits' ids."""
        dates = {"visit_start_date": start, "visit_end_date": end}
        return self._add("visit_occurrence", who, visit_concept_id=concept, **dates)

    def diagnose(self, who: Ints, family: str, day: Ints, visit: Ints | None = None) -> None:
        """Records any one of the family's codes."""
        codes = c.CONDITIONS[family]
        pick = self.rng.integers(len(codes), size=len(who))
        standard = np.array([c.STANDARD_CONDITIONS[name] for name in codes.values()])
        self._add(
            "condition_occurrence",
            who,
            condition_concept_id=standard[pick],
            condition_source_concept_id=np.array([c.ICD10CM[code] for code in codes])[pick],
            condition_source_value=pl.Series(list(codes)).gather(pick),
            condition_start_date=day,
            visit_occurrence_id=visit,
        )

    def leave_unmapped(self, who: Ints, day: Ints) -> None:
        """A diagnosis and a drug that the site's ETL could not map."""
        self._add("condition_occurrence", who, condition_concept_id=0, condition_start_date=day)
        dates = {"drug_exposure_start_date": day, "drug_exposure_end_date": day}
        self._add("drug_exposure", who, drug_concept_id=0, **dates)

    def perform(self, who: Ints, code: str, day: Ints, visit: Ints) -> None:
        self._add(
            "procedure_occurrence",
            who,
            procedure_concept_id=c.EVENTS[code],
            procedure_date=day,
            visit_occurrence_id=visit,
        )

    def observe(self, who: Ints, code: str, day: Ints, value: Floats | None = None) -> None:
        self._add(
            "observation",
            who,
            observation_concept_id=c.EVENTS[code],
            observation_date=day,
            value_as_number=value,
        )

    def products(self, ingredient: str, count: int) -> Ints:
        """Products of one ingredient, in any strength."""
        ids = [c.PRODUCTS[f"{ingredient} {strength}"] for strength in c.STRENGTHS]
        return self.rng.choice(ids, count)

    def prescribe(
        self, who: Ints, product: Ints, start: Ints, end: Ints, visit: Ints | None = None
    ) -> None:
        self._add(
            "drug_exposure",
            who,
            drug_concept_id=product,
            drug_exposure_start_date=start,
            drug_exposure_end_date=self._lose(end, 0.05),
            days_supply=self._lose(end - start + 1, 0.2),
            visit_occurrence_id=visit,
        )

    def measure(self, who: Ints, name: str, day: Ints, value: Floats, visit: Ints) -> None:
        """Records values as a laboratory would: rounded, and now and then badly."""
        lab, count = c.LABS[name], len(who)
        value = value.round(lab.decimals)
        unit, divisor = np.full(count, c.UNITS[lab.unit]), np.ones(count)
        lost = 0.0
        if name == "Glucose":
            value = np.where(self.chance(count, 0.001), value * 10, value)
            molar = self.chance(count, 0.01)
            unit[molar], divisor[molar] = c.UNITS["mmol/L"], MG_DL_PER_MMOL_L
            lost = 0.004
        time_of_day = self.rng.integers(5 * 60, 23 * 60, count) * 60_000_000
        self._add(
            "measurement",
            who,
            measurement_concept_id=lab.concept_id,
            measurement_date=day,
            measurement_datetime=day * MICROSECONDS_PER_DAY + time_of_day,
            value_as_number=self._lose((value / divisor).round(2), lost),
            unit_concept_id=self._lose(unit, lost),
            range_low=(lab.low / divisor).round(1),
            range_high=(lab.high / divisor).round(1),
            visit_occurrence_id=self._lose(visit, 0.02),
        )

    def observe_between(self, who: Ints, start: Ints, end: Ints) -> None:
        dates = {"observation_period_start_date": start, "observation_period_end_date": end}
        self._add("observation_period", who, **dates)

    def close(self) -> Tables:
        """Adds the people themselves, now that their ends are settled, and gives the tables."""
        people = self.people
        everyone, dead = np.arange(len(people.id)), np.flatnonzero(people.dies)
        birth = pl.Series(people.birth).cast(pl.Date).dt
        self._add(
            "person",
            everyone,
            gender_concept_id=np.where(people.female, c.FEMALE, c.MALE),
            year_of_birth=birth.year(),
            month_of_birth=birth.month(),
            day_of_birth=birth.day(),
            race_concept_id=people.race,
            ethnicity_concept_id=0,
        )
        self.observe_between(everyone, people.start, people.end)
        self._add("death", dead, death_date=people.end[dead])
        return {table: pl.concat(frames) for table, frames in self._frames.items()}
