"""Delimited text as frames of text: the separator and the header are found, and no row is lost."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.csv
from bs4 import UnicodeDammit

from omoptwin.errors import InputError
from omoptwin.sources.header import SAMPLE_ROWS, find_header

SEPARATORS = ",\t;|"
_ENCODINGS = ["utf-8", "cp1252", "latin-1"]  # Unless a byte-order mark names another.
_SAMPLE_BYTES = 1 << 20
_BLOCK_BYTES = 1 << 22

csv.field_size_limit(_BLOCK_BYTES)


class Delimited:
    """One file, compressed or not. With `athena`, tab-separated text is taken as unquoted."""

    def __init__(self, path: Path, *, athena: bool = False) -> None:
        self.path = path
        with self._errors(), self._bytes() as stream:
            head = stream.read(_SAMPLE_BYTES)
        if len(head) == _SAMPLE_BYTES and b"\0" not in head:
            head = head[: head.rfind(b"\n") + 1 or None]
        self._encoding = encoding_of(head)
        with self._errors(), self._text() as text:
            lines = [line.removeprefix("\ufeff") for line in islice(text, SAMPLE_ROWS)]
            self._separator = max(SEPARATORS, key=lambda mark: _regularity(lines, mark))
            self._quoted = not (athena and self._separator == "\t")
            quote = '"' if self._quoted else None
            reader = csv.reader(lines, delimiter=self._separator, quotechar=quote)
            rows = [(row, reader.line_num) for row in reader]
        skipped, self._names = find_header([self._unquote(row) for row, _ in rows], str(path))
        self._skipped_lines = rows[skipped - 1][1] if skipped else 0
        self._has_rows = skipped < len(rows)
        # Some writers end every row but the header with a separator, or only the header.
        widths = Counter(len(row) for row, _ in rows[skipped:] if any(map(str.strip, row)))
        width = widths.most_common(1)[0][0] if widths else 0
        while len(self._names) > width and not self._names[-1]:
            self._names.pop()
        self._surplus = width == len(self._names) + 1
        self._names += [""] * self._surplus
        self._quotes_checked = False

    @property
    def columns(self) -> list[str]:
        return [name for name in self._names if name]

    def batches(self, columns: Collection[str]) -> Iterator[pl.DataFrame]:
        """At least one frame. Only an empty field is null, and empty rows are left out."""
        yield pl.DataFrame(schema=dict.fromkeys(columns, pl.String))
        if not self._has_rows:
            return
        keys = [str(i) for i in range(len(self._names))]
        wanted = {name: str(self._names.index(name)) for name in columns}
        ragged: list[pyarrow.csv.InvalidRow] = []

        def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
            if not row.text.strip(f"{self._separator} \t\x1a"):
                return "skip"
            ragged.append(row)
            return "error"

        with self._errors(ragged), self._bytes() as stream:
            for batch in pyarrow.csv.open_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    column_names=keys,
                    skip_rows=self._skipped_lines,
                    block_size=_BLOCK_BYTES,
                    encoding=self._encoding,
                    use_threads=False,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self._separator,
                    quote_char='"' if self._quoted else False,
                    newlines_in_values=self._quoted,
                    invalid_row_handler=on_ragged,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types={
                        k: pa.string() if k in wanted.values() else pa.binary() for k in keys
                    },
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            ):
                self._check(batch)
                frame = pl.DataFrame({name: pl.Series(batch[key]) for name, key in wanted.items()})
                if all(column.null_count for column in batch.columns):
                    frame = frame.filter(
                        pl.DataFrame(batch)
                        .select(pl.any_horizontal(pl.all().is_not_null()))
                        .to_series()
                    )
                yield frame if self._quoted else frame.select(_without_quotes(pl.all()))

    def _check(self, batch: pa.RecordBatch) -> None:
        if self._surplus and batch.columns[-1].null_count < batch.num_rows:
            raise InputError(f"{self.path}: rows have more fields than the header has names.")
        # A value with a line break may be rows that a stray quote swallowed.
        values = (column.buffers()[2] for column in batch.columns)
        if not self._quotes_checked and any(v and b"\n" in v.to_pybytes() for v in values):
            self._check_quotes()

    def _check_quotes(self) -> None:
        with self._text() as text:
            reader = csv.reader(text, delimiter=self._separator, strict=True)
            line = 0
            try:
                for _ in reader:
                    line = reader.line_num
            except csv.Error:
                raise InputError(
                    f"{self.path}: a quote on line {line + 1} is never closed. "
                    "Remove it, or quote the field and double the quotes inside."
                ) from None
        self._quotes_checked = True

    def _bytes(self) -> pa.NativeFile:
        return pa.input_stream(
            str(self.path), "gzip" if self.path.suffix.lower() == ".gz" else None
        )

    def _text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(self._bytes(), self._encoding, errors="replace", newline="")

    def _unquote(self, row: list[str]) -> list[str]:
        return row if self._quoted else [cell.strip('"') for cell in row]

    @contextmanager
    def _errors(self, ragged: Sequence[pyarrow.csv.InvalidRow] = ()) -> Iterator[None]:
        """The library's messages quote the row, which is a patient's."""
        try:
            yield
        except (pa.ArrowInvalid, UnicodeError, csv.Error):
            if not ragged:
                raise InputError(
                    f"{self.path} is not readable as text. Save it as CSV UTF-8."
                ) from None
            row = ragged[0]
            raise InputError(
                f"{self.path}: row {row.number} has {row.actual_columns} fields where "
                f"{row.expected_columns} are expected. Look there for a footer, a cut-off line, "
                "a stray quote or an unquoted separator."
            ) from None
        except OSError as error:
            raise InputError(f"{self.path} cannot be read: {error}") from None


def encoding_of(sample: bytes) -> str:
    # The library warns of an empty sample.
    return UnicodeDammit(sample or b" ", user_encodings=_ENCODINGS).original_encoding or "utf-8"


def _regularity(lines: list[str], separator: str) -> tuple[int, int]:
    """How many lines the separator splits into the same number of fields, and that number."""
    widths = Counter(
        len(next(csv.reader([line], delimiter=separator))) for line in lines if line.strip()
    )
    return max(((n, width) for width, n in widths.items() if width > 1), default=(0, 0))


def _without_quotes(text: pl.Expr) -> pl.Expr:
    """Older Athena downloads, and R, wrap some values in quotes. Any other quote is text."""
    inside = text.str.slice(1).str.strip_suffix('"').str.replace_all('""', '"', literal=True)
    return pl.when(text.str.contains('^"([^"]|"")*"$')).then(inside).otherwise(text)
