import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from omoptwin.cdm import extract
from omoptwin.cdm.extract import BUCKETS, bucket_groups, write_buckets


@given(st.integers(0, 10**11), st.integers(1, 64))
def test_the_groups_of_all_jobs_cover_each_bucket_once(rows, parts):
    ranges = [group for part in range(parts) for group in bucket_groups(rows, part, parts)]
    assert all(ranges)
    assert [bucket for group in ranges for bucket in group] == list(range(BUCKETS))


def test_groups_are_bounded_and_keep_a_person_together(tmp_path, monkeypatch):
    monkeypatch.setattr(extract, "ROWS_IN_MEMORY", 1000)
    monkeypatch.setattr(extract, "ROW_GROUP", 100)
    # Ids that share their low bits would all meet in one bucket of a plain remainder.
    people = pl.select(person_id=pl.int_range(-1000, 1000) * 2**40)
    write_buckets(people.iter_slices(300), tmp_path, "person")
    write_buckets([people, people.reverse()], tmp_path, "visit")
    write_buckets([people.clear()], tmp_path, "death")
    names = ["person", "visit", "death"]
    rows = sum(extract.count_rows(tmp_path, name) for name in names)
    found = [
        {name: extract.scan(tmp_path, name, buckets).collect() for name in names}
        for part in range(2)
        for buckets in extract.bucket_groups(rows, part, 2)
    ]
    assert pl.concat(group["person"] for group in found).sort("person_id").equals(people)
    for group in found:
        assert group["person"].height + group["visit"].height < 1200
        assert sorted(group["visit"]["person_id"]) == sorted([*group["person"]["person_id"]] * 2)
        assert group["death"].schema == people.schema
