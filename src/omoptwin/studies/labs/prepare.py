"""From a lab's series to training data: a split by person, bounds, and ranked drugs.

Test people's values reach neither the percentile bounds nor the choice of drugs.
"""

import numpy as np
import polars as pl

from omoptwin.attrition import Attrition, combine
from omoptwin.cdm.atc import MAPPING
from omoptwin.cdm.exposure import as_lists, available_levels, exposures, within_patient_changes
from omoptwin.cdm.windows import STAY
from omoptwin.config.base import Run
from omoptwin.config.labs import Drugs, Labs
from omoptwin.errors import InputError
from omoptwin.metrics.ranking import ks_ranking, ks_statistics, with_ranks
from omoptwin.splits import split
from omoptwin.studies.steps import Prepared
from omoptwin.tables import Tables

VALIDATION_SHARE = 0.15
# The paper's variants take five and ten drugs, whatever the study itself takes.
MOST_IN_PAPER = 10
MOST_DECIMALS = 6
# A length is suggested if it would leave this many series.
WORTH_TRYING = 30
PUBLISHED = ["concept_id", "name", "exposed", "ks_statistic", "p_adjusted", "rank", "selected"]
TEST = pl.col("split") == "test"
VALUES = pl.col("values")


def _too_few(problem: str, settings: Labs, tables: Tables) -> InputError:
    """An error that says which settings would give series."""
    options = []
    for (sampling,), lengths in tables["lengths"].group_by("sampling", maintain_order=True):
        reaching = lengths.with_columns(pl.col("stays").cum_sum(reverse=True))
        enough = reaching.filter(pl.col("stays") >= WORTH_TRYING, pl.col("length") >= 3)
        if enough.height and (
            sampling != settings.sampling or enough["length"][-1] < settings.length
        ):
            options.append(f"length {enough['length'][-1]} or less with sampling: {sampling}")
    remedy = f"At least {WORTH_TRYING} visits have enough values for {'; or '.join(options)}."
    longest = tables["lengths"].filter(sampling=settings.sampling)["length"].to_list()
    otherwise = (
        f"The longest series would have length {max(longest, default=0)}. "
        "Try a shorter length, sampling: each, or a more frequent lab."
    )
    parts = [problem, remedy if options else otherwise, tables["lab"]["advice"].item()]
    return InputError(" ".join(filter(None, parts)))


def _with_split(series: pl.DataFrame, settings: Labs, run: Run) -> pl.DataFrame:
    test = settings.test_share
    validation = VALIDATION_SHARE * (1 - test)
    return series.with_columns(
        split(series["person_id"], run.seed, validation=validation, test=test)
    )


def _matrix(series: pl.DataFrame, length: int) -> np.ndarray:
    return series["values"].list.to_array(length).to_numpy()


def _decimals(raw: np.ndarray) -> int:
    """The fewest decimals that spell three in four of the recorded values."""
    for decimals in range(MOST_DECIMALS):
        # The tolerance is that of values which were once stored in single precision.
        if np.isclose(raw.round(decimals), raw, rtol=2e-7, atol=0).mean() >= 0.75:
            return decimals
    return MOST_DECIMALS


def _eligible(
    settings: Labs, tables: Tables, run: Run, flow: Attrition
) -> tuple[pl.DataFrame, ...]:
    """The series to use and the regular ones, with non-test people first, and their scale."""
    series = _with_split(tables["series"], settings, run)
    if series.is_empty():
        problem = f"No visit has a series of length {settings.length} ({settings.sampling})."
        raise _too_few(problem, settings, tables)
    for name in sorted(set(settings.demographics)):
        series = flow.keep(series, f"With a known {name}", pl.col(name).is_not_null())
        if series.is_empty():
            raise InputError(
                f"No series' person has a known {name}. Remove it from 'demographics'."
            )
    too_few = _too_few(
        "Too few people have a series to split them for training, validation and testing.",
        settings,
        tables,
    )
    seen = series.filter(~TEST)
    if seen.is_empty():
        raise too_few
    low, high = np.percentile(_matrix(seen, settings.length), settings.percentiles).tolist()
    if low == high:
        raise InputError("Nearly all values of this lab are the same. Choose another lab.")
    within = (VALUES.list.min() >= low) & (VALUES.list.max() <= high)
    series = flow.keep(series, "With every value within the percentile bounds", within)
    if series["split"].n_unique() < 3:
        raise too_few
    for part, people in {"train": "training", "validation": "validation", "test": "test"}.items():
        flow.note(f"Of {people} people", int((series["split"] == part).sum()))
    regular = _with_split(tables["regular"], settings, run).filter(within)
    scale = tables["lab"].select(
        "name",
        "unit",
        low=low,
        high=high,
        decimals=pl.lit(_decimals(seen["raw"].to_numpy()), pl.Int64),
    )
    return series.sort(TEST, *STAY), regular.sort(STAY), scale


def _levels(drugs: Drugs | None, tables: Tables) -> list[str]:
    levels = available_levels(tables) if drugs else []
    if drugs and "drug_concepts" in tables and drugs.level not in (*levels, "rxnorm"):
        raise InputError(
            f"drugs.level is {drugs.level}, but the vocabulary places none of the site's drugs in "
            "such an ATC class. Set source.vocabulary_path to an Athena download that includes "
            "ATC, or use level: rxnorm."
        )
    return levels


def _ranking(
    seen: pl.DataFrame, exposed: pl.DataFrame, names: pl.DataFrame, drugs: Drugs
) -> pl.DataFrame:
    """One level's ranking. `seen` has the person and mean of the first rows: those not test."""
    exposed = exposed.filter(pl.col("row") < seen.height)
    # One person's stays are alike. Counted apart, they make drugs significant by chance far more
    # often than Holm's correction allows, so the test takes one series per person.
    firsts = seen.with_row_index("row").filter(pl.col("person_id").is_first_distinct())
    once = exposed.join(firsts.select("row").with_row_index("first"), on="row")
    tested = ks_ranking(
        firsts["mean"].to_numpy(), once.select("concept_id", row="first"), drugs.min_exposed
    )
    people = pl.min_horizontal("exposed", firsts.height - pl.col("exposed"))
    tests = tested.select("concept_id", "p_adjusted", "significant", people=people)
    described = ks_statistics(
        seen["mean"].to_numpy(), exposed.join(tests, on="concept_id", how="semi")
    )
    ranked = with_ranks(described.join(tests, on="concept_id"))
    return (
        ranked.join(names.unique(), on="concept_id")
        .with_columns(selected=pl.col("significant") & (pl.col("rank") <= drugs.top))
        .sort("rank")
    )


def _note_drugs(exposed: pl.DataFrame, ranking: pl.DataFrame, flow: Attrition) -> None:
    flow.remaining("Overlapping a series", exposed["concept_id"].n_unique())
    flow.remaining("With enough exposed people and unexposed series", ranking.height)
    flow.remaining("Significant after Holm's correction", int(ranking["significant"].sum()))
    flow.remaining("Selected", int(ranking["selected"].sum()))


def _drug_tables(settings: Labs, tables: Tables, series: pl.DataFrame) -> Tables:
    """`vectors` and `early` (a column per level), `drugs`, `ranking`, `attrition`, `exposed`."""
    drugs = settings.drugs or Drugs()
    seen = series.select("person_id", "values", "split").filter(~TEST)
    seen = seen.select("person_id", mean=_matrix(seen, settings.length).mean(axis=1))
    is_top = pl.col("significant") & (pl.col("rank") <= max(drugs.top, MOST_IN_PAPER))
    own = pl.DataFrame(schema={"row": pl.UInt32, "concept_id": pl.Int64, "start": pl.Int32})
    names = pl.DataFrame(schema={"level": pl.String, "concept_id": pl.Int64, "name": pl.String})
    rankings, flow = [_ranking(seen, own, names, drugs)], Attrition("drugs")
    vectors, early = {}, {}
    for level in _levels(settings.drugs, tables):
        concepts = tables["drug_concepts"]
        exposed = exposures(series, concepts, level)
        named = concepts.filter(level=level).select(names.columns)
        ranking = _ranking(seen, exposed, named, drugs)
        rankings.append(ranking)
        top = exposed.join(ranking.filter(is_top), on="concept_id", how="semi")
        vectors[f"conditions_{level}"] = as_lists(top, series.height)
        known = top.filter(pl.col("start") < series["days"].list.last().gather(top["row"]))
        early[f"conditions_{level}"] = as_lists(known, series.height)
        if level == drugs.level:
            own = exposed
            _note_drugs(exposed, ranking, flow)
    ranking = pl.concat(rankings)
    return {
        "vectors": series.select("split", "values", **vectors),
        "early": pl.DataFrame(early),
        "drugs": ranking.filter(is_top).select("level", "concept_id", "name", "rank"),
        "ranking": ranking.select("level", *PUBLISHED, "mean_exposed", "mean_unexposed", "people"),
        "exposed": own,
        "attrition": flow.frame(),
    }


def _changes(series: pl.DataFrame, exposed: pl.DataFrame, ranking: pl.DataFrame) -> pl.DataFrame:
    """A row for every selected drug, also one that nobody started during a series."""
    selected = ranking.filter("selected").select("concept_id")
    changes = within_patient_changes(series, exposed.join(selected, on="concept_id"))
    joined = selected.join(changes, on="concept_id", how="left", maintain_order="left")
    return joined.with_columns(pl.col("people").fill_null(0))


def prepare(settings: Labs, tables: Tables, run: Run) -> Prepared:
    flow = Attrition("series")
    series, regular, scale = _eligible(settings, tables, run, flow)
    found = _drug_tables(settings, tables, series)
    of_level = pl.col("level") == (settings.drugs or Drugs()).level
    ranking, exposed = found["ranking"].filter(of_level), found["exposed"]

    further = settings.further()
    inputs = found["vectors"].with_columns(series[name] for name in further)
    people = Attrition("people")
    people.remaining("With a series", tables["series"]["person_id"].n_unique())
    people.remaining("With a series that is used", series["person_id"].n_unique())
    flows = [tables["attrition"], flow.frame(), people.frame(), found["attrition"]]
    training = {
        "series": inputs.filter(~TEST),
        "regular": regular.filter(~TEST).select("split", "values"),
        "drugs": found["drugs"],
        "scale": scale,
    }
    context = {
        "test": inputs.with_columns(series["person_id"]).filter(TEST),
        "test_regular": regular.filter(TEST).select("split", "values", "person_id"),
        "early": found["early"],
        "people": series.select("person_id"),
        "ranking": found["ranking"],
        "changes": _changes(series, exposed, ranking),
        "clinical_range": tables["clinical_range"],
        "facts": tables["facts"],
        "attrition": combine(flows),
    }
    everyone = series.select(*STAY, "split", "values", drugs=as_lists(exposed, series.height))
    published = {
        "series": everyone.sort(STAY),
        "drug_ranking": ranking.select(PUBLISHED),
        "drug_classes": tables.get("drug_classes", pl.DataFrame(schema=MAPPING)),
    }
    return Prepared(training, context, published)
