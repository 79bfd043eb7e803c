import gzip
import stat
from datetime import date, datetime, timedelta

import polars as pl
import pyreadstat
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from omoptwin.errors import InputError
from omoptwin.sources.table import numbers, pick, read_table, write_table

EXPECTED = pl.DataFrame(
    {
        "id": [1, 2, 3],
        "site": ["Zürich", "None", None],
        "dose": [1234.5, None, 0.25],
        "seen": [date(2020, 1, 2), date(2020, 1, 31), None],
    }
)
PLAIN = "id,site,dose,seen\n1,Zürich,1234.5,2020-01-02\n2,None,,2020-01-31\n3,,0.25,\n"
FORMS = {
    "plain": PLAIN,
    "excel utf-8": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "excel windows": PLAIN.replace("\n", "\r\n").encode("cp1252"),
    "excel unicode text": PLAIN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "old mac": PLAIN.replace("\n", "\r"),
    "split accents": PLAIN.replace("ü", "u\u0308"),
    "pipes": PLAIN.replace(",", "|").rstrip(),
    "title": "Trial export, final\n\n" + PLAIN,
    "padded title": "Export,,,\nDate:,2020-03-01,,\n,,,\n" + PLAIN + ",,,\n  \n",
    "groups": "Patient,,Visit,\n" + PLAIN,
    "trailing separator": PLAIN.replace("\n", ",\n"),
    "trailing separator in rows": PLAIN.replace("\n", ",\n").replace("seen,", "seen"),
    "german": "sep=;\nid;site;dose;seen\n1;Zürich;1.234,5;02.01.2020\n"
    "2;None;-;31.01.2020\n3;;0,25;\n",
    "american": 'id, site ,dose,seen\n1, Zürich,"1,234.50",1/2/20\n'
    "2.0,None,?,1/31/20\n3,N/A,.25,\n",
    "r": '"","id","site","dose","seen"\n"1",1,"Zürich",1234.5,2020-01-02\n'
    '"2",2,"None",NA,2020-01-31\n"3",3,NA,0.25,NA\n',
    "sas": "id,site,dose,seen\n1,Zürich,1234.5,02JAN2020\n2,None,.,31JAN2020\n3, ,0.25,.\n",
}


@pytest.fixture
def read(tmp_path):
    def from_content(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / name, **options)

    return from_content


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_text(read, form):
    assert_frame_equal(read(FORMS[form]), EXPECTED)


def test_other_formats(read, tmp_path):
    assert_frame_equal(read(gzip.compress(PLAIN.encode()), "table.tsv.GZ"), EXPECTED)
    (tmp_path / "parts").mkdir()
    EXPECTED[:2].write_parquet(tmp_path / "parts/0.parquet")
    EXPECTED[2:].with_columns(pl.col("id").cast(pl.Float32), seen=None).reverse().write_parquet(
        tmp_path / "parts/1.parquet"
    )
    assert_frame_equal(read_table(tmp_path / "parts"), EXPECTED)
    pyreadstat.write_xport(EXPECTED, str(tmp_path / "table.xpt"))
    assert_frame_equal(read_table(tmp_path / "table.xpt"), EXPECTED)


def test_a_workbook_with_a_cover_sheet_a_title_and_typed_over_cells(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "table.xlsx", {"default_date_format": "d/m/yyyy"}) as book:
        book.add_worksheet("Notes").write_column("A1", ["Read me", "first"])
        sheet = book.add_worksheet("Data")
        sheet.write("B2", "Trial export")
        rows = [EXPECTED.columns, *map(list, EXPECTED.rows())]
        rows[2][2], rows[3][3] = "?", "-"
        for i, row in enumerate(rows):
            sheet.write_row(3 + i, 1, row)
    assert_frame_equal(read_table(tmp_path / "table.xlsx"), EXPECTED)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["9007199254740993", "-1.0", "NA"], [2**53 + 1, -1, None]),
        (["9223372036854775808", "9223372036854775809"], None),
        (["007", "10"], None),
        (["250.01", "V57"], None),
        (["Na", "K"], None),
        (["+", "-"], None),
        (["None", "1", "2"], None),
        (["1.2.3", "1.2.4"], None),
        (["None", "1.5"], [None, 1.5]),
        (["1"] * 500 + ["1.25"], [1.0] * 500 + [1.25]),
        (["TRUE", "false", "?"], [True, False, None]),
        (["1,234", "12,345,678"], [1234, 12345678]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1\u00a0234,5", "\u22122"], [1234.5, -2.0]),
        (["Jan 5, 2020", "5 September 2020"], [date(2020, 1, 5), date(2020, 9, 5)]),
        (
            ["1/13/2020 12:05 AM", "1/13/2020 12:05 PM"],
            [datetime(2020, 1, 13, 0, 5), datetime(2020, 1, 13, 12, 5)],
        ),
    ],
)
def test_types(read, written, expected):
    column = read("id;x\n" + "".join(f"1;{value}\n" for value in written))["x"]
    assert column.equals(pl.Series(expected or written), check_dtypes=True)


def test_other_columns_settle_what_is_ambiguous(read):
    frame = read("a;b;c;d;e\n1,234;1.234;0,5;01/02/2020;13/02/2020\n")
    assert frame.row(0)[:4] == (1.234, 1234, 0.5, date(2020, 2, 1))


@pytest.mark.parametrize("value", ["1,234", "01/02/2020", "1/13/67", "13JAN67"])
def test_an_ambiguous_column_is_refused_only_when_used(read, value):
    frame = read(f"id;x\n1;{value}\n")
    assert pick(frame, ["id"], "table").item() == 1
    with pytest.raises(InputError, match=r"table: column 'x' has .* Save them"):
        pick(frame, ["x"], "table")


def test_text_columns_stay_as_written(read, tmp_path):
    assert read("Code,n\n250.00,1\nNA,2\n,3\n", text=["code"])["Code"].to_list() == [
        "250.00",
        "NA",
        None,
    ]
    pl.DataFrame({"id": [12.0], "long": [2.0**60], "t": [timedelta(hours=1)]}).write_parquet(
        tmp_path / "t.parquet"
    )
    assert read_table(tmp_path / "t.parquet", text=["id"]).select("id", "t").row(0) == (
        "12",
        timedelta(hours=1),
    )
    with pytest.raises(InputError, match="has rounded them"):
        read_table(tmp_path / "t.parquet", text=["long"])


def test_a_file_without_a_header_keeps_its_first_row(read):
    assert read("1,2.5\n0,3.5\n").to_dict(as_series=False) == {
        "column_1": [1, 0],
        "column_2": [2.5, 3.5],
    }


def test_a_first_patient_with_few_values_is_not_mistaken_for_a_header(read):
    assert read("id,a,b,\np1,,,\np2,x,y,note\np3,x,y,\n")["id"].to_list() == ["p1", "p2", "p3"]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "t.csv", "is empty"),
        ("a,a\n1,2\n", "t.csv", "two columns are named 'a'"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "t.csv", "row 3 has 3 fields"),
        ("a,b\n1,2,3\n4,5,6\n", "t.csv", "more fields than the header"),
        ("a,b\n1,2\n3,4\nTotal,6\n", "t.csv", "last row .* totals"),
        ("a,b\n1,2\n3,4\nSource: the ward,\n", "t.csv", "last row .* note"),
        ("a,b\nyears,kg\n1,2\n3,4\n", "t.csv", "first row .* units"),
        (bytes(range(256)) * 9, "t.csv", r"t\.csv"),
        ("text", "t.parquet", "as Parquet"),
        ("text", "t.xlsx", "as a workbook"),
        ("text", "t.xpt", "as a SAS"),
        ("text", "t.sas7bdat", "as a SAS"),
    ],
    ids=range(12),
)
def test_refusals(read, content, name, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


def test_pick_and_numbers(read):
    frame = read("AGE,Sex\n61,F\n> 89,M\n?,F\n")
    assert pick(frame, ["sex", "age"], "t").columns == ["sex", "age"]
    with pytest.raises(InputError, match=r"t has no column 'ages'\. Did you mean 'AGE'"):
        pick(frame, ["ages"], "t")
    with pytest.raises(InputError, match=r"'AGE' must hold numbers, but 1 of .* '> 99'"):
        numbers(frame["AGE"], "t")
    assert numbers(pl.Series(["01", "2.5", "NA"]), "t").to_list() == [1.0, 2.5, None]
    for wrong in ([float("inf")], [date(2020, 1, 1)]):
        with pytest.raises(InputError, match="must hold numbers"):
            numbers(pl.Series(wrong), "t")


@given(
    st.lists(
        st.tuples(
            st.integers(-(2**63), 2**63 - 1),
            st.none() | st.floats(allow_nan=False, allow_infinity=False),
            st.none() | st.dates(),
            st.text('ab,;"\n\t|é', max_size=8).map("x{}x".format),
        ),
        max_size=8,
    ),
    st.sampled_from([".csv", ".parquet"]),
)
def test_what_is_written_reads_back(tmp_path_factory, rows, suffix):
    frame = pl.DataFrame(
        [(0, 0.5, date(2020, 1, 1), "x"), *rows], ["id", "x", "day", "note"], orient="row"
    )
    path = tmp_path_factory.getbasetemp() / f"round{suffix}"
    write_table(frame.iter_slices(3), path)
    assert_frame_equal(read_table(path), frame, check_exact=True)


def test_csv_is_private_flat_and_runs_no_formula(tmp_path):
    frame = pl.DataFrame(
        {"=a": ["=1+1", "-2"], "b": [-1, 2], "drugs": [[-1, 2], []], "values": [[1.5, 2.0]] * 2},
        schema_overrides={"values": pl.Array(pl.Float64, 2)},
    )
    write_table(frame, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines() == [
        "'=a,b,drugs,values_1,values_2",
        "'=1+1,-1,-1;2,1.5,2.0",
        '-2,2,"",1.5,2.0',
    ]
    assert stat.S_IMODE((tmp_path / "out.csv").stat().st_mode) == 0o600
    with pytest.raises(InputError, match=r"\.parquet or \.csv"):
        write_table(frame, tmp_path / "out.xlsx")


def test_public_study_tables(public_data):
    for area in ("labs", "trials", "journeys", "treatments"):
        for path in sorted((public_data / area).glob("*/*.csv*")):
            with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as lines:
                rows = sum(1 for line in lines if line.strip(b",\r\n"))
            assert read_table(path).height == rows - (path.parent.name != "ihdp"), path.name
    diabetes = read_table(public_data / "treatments/diabetes130/diabetic_data.csv.gz")
    assert (diabetes["weight"].null_count(), diabetes["A1Cresult"].null_count()) == (98_569, 0)
    assert read_table(public_data / "trials/actg175/actg175.csv")["cd496"].null_count() == 797
    assert read_table(public_data / "journeys/cdisc_pilot/adsl.csv")["TRTSDT"].dtype == pl.Date


def test_none_beside_levels_survives_a_workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "table.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["stents", 1, "None", 2])
        sheet.write_column("B1", ["*", 1, 2, 3])
    assert read_table(tmp_path / "table.xlsx")["stents"].to_list() == ["1", "None", "2"]


def test_a_transport_file_from_sas_on_windows(read, tmp_path):
    pyreadstat.write_xport(EXPECTED, str(tmp_path / "table.xpt"), file_format_version=5)
    utf8 = (tmp_path / "table.xpt").read_bytes()
    windows = utf8.replace("Zürich".encode(), "Zürich ".encode("cp1252"))
    assert windows != utf8
    assert_frame_equal(read(windows, "windows.xpt"), EXPECTED)


def test_line_breaks_in_values_across_the_readers_blocks(tmp_path):
    frame = pl.select(id=pl.int_range(60_000), note=pl.lit('é, "b"\r\n' * 12 + "end"))
    frame.write_csv(tmp_path / "table.csv")
    assert_frame_equal(read_table(tmp_path / "table.csv"), frame)


def test_patients_on_a_second_sheet_are_not_left_out(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "table.xlsx") as book:
        EXPECTED.write_excel(book, "2023")
        book.add_worksheet("Empty")
        EXPECTED.write_excel(book, "2024")
    with pytest.raises(InputError, match="'2023' and '2024' have the same columns"):
        read_table(tmp_path / "table.xlsx")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_name_is_never_taken_for_a_pattern(tmp_path, suffix):
    rows, path = (
        pl.DataFrame({"^b$": [1, 2, 3], "b": [4, 5, 6], "*": [7, 8, 9]}),
        tmp_path / f"a.{suffix}",
    )
    getattr(rows, f"write_{suffix}")(path)
    assert read_table(path).select("^b$_", "*_").rows() == [(1, 7), (2, 8), (3, 9)]
