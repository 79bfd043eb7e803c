"""PostgreSQL through ADBC, which streams binary COPY into Arrow."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast
from urllib.parse import quote, urlencode

import adbc_driver_postgresql.dbapi as adbc  # type: ignore[import-untyped]
import polars as pl
import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY

from omoptwin.errors import InputError
from omoptwin.sources.database import Column, Database, Kind, Query, SqlTable, compiled, kind_of
from omoptwin.sources.password import VARIABLE, scrub
from omoptwin.sources.schema import column_type

_RELATIONS = """pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    AND c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname <> 'pg_catalog'
    AND (n.nspname = $1 OR $1 = '' AND pg_catalog.pg_table_is_visible(c.oid))"""


class Postgres(Database):
    def __init__(self, url: sa.URL) -> None:
        self.origin = url._replace(password=None, query=sa.util.EMPTY_DICT).render_as_string()
        self._password = url.password
        given = url.translate_connect_args(username="user", database="dbname")
        # Keepalives turn a silently dropped connection into an error instead of a wait.
        defaults = {"connect_timeout": 20, "keepalives_idle": 60, "application_name": "omoptwin"}
        settings = defaults | given | dict(url.query) | {"client_encoding": "UTF8"}
        self._address = "postgresql://?" + urlencode(settings, doseq=True, quote_via=quote)
        self._idle: list[adbc.Connection] = []

    def schemas(self) -> list[str]:
        sql = "SELECT nspname::text FROM pg_catalog.pg_namespace WHERE nspname !~ '^pg_'"
        return [name for (name,) in self._rows(sql)]

    def tables(self, schema: str | None) -> list[str]:
        return [n for (n,) in self._rows(f"SELECT relname::text FROM {_RELATIONS}", schema or "")]

    def columns(self, schema: str | None, table: str) -> dict[str, Kind]:
        sql = f"""SELECT attname::text, format_type(atttypid, NULL) FROM {_RELATIONS}
            JOIN pg_catalog.pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
            WHERE relname = $2 ORDER BY attnum"""
        return {name: kind_of(sql_type) for name, sql_type in self._rows(sql, schema or "", table)}

    def selected(self, column: Column, kind: Kind, name: str) -> Column:
        wanted = column_type(name)
        if kind == "zoned":  # By the server's clock, as its own `::date` would be.
            return sa.cast(column, sa.DateTime)
        if kind == "decimal" and wanted == pl.Float64:
            return sa.cast(column, sa.Double)
        if kind == "decimal" or (kind == "other" and wanted == pl.String):
            return sa.cast(column, sa.Text)
        return column

    def within(self, column: Column, values: pl.Series) -> Column:
        is_text = values.dtype == pl.String
        items = values.cast(pl.String).str.replace_all(r'(["\\])', r"\$1")
        array = "{" + ('"' + items + '"').str.join(",").item() + "}"
        listed = sa.cast(sa.literal(array), ARRAY(sa.Text if is_text else sa.BigInteger))
        # `= ANY` would parse the list again for every row.
        return column.in_(sa.select(sa.func.unnest(listed)))

    def fetch(self, query: Query) -> Iterator[pl.DataFrame]:
        # COPY takes no parameters, and with them the driver holds the whole result in memory.
        # So values are bound to settings of the transaction, which the query reads.
        values: list[str] = []

        def as_setting(element: Any, **_: Any) -> Any:
            if not isinstance(element, sa.BindParameter):
                return None
            values.append(str(element.value))
            return sa.literal_column(f"current_setting('omoptwin.v{len(values)}')")

        sql, _ = compiled(cast(Query, sa.sql.visitors.replacement_traverse(query, {}, as_setting)))
        with self._cursor() as cursor:
            for i, value in enumerate(values, start=1):
                cursor.execute("SELECT set_config($1, $2, true) IS NULL", (f"omoptwin.v{i}", value))
                cursor.fetchall()
            cursor.execute(sql)
            for batch in cursor.fetch_record_batch():
                yield pl.DataFrame(batch)

    def stamp(self, table: SqlTable) -> object:
        """Any write gives a row a later transaction id. A view has none, so its rows are hashed."""
        sql = f"SELECT relkind::text, c.oid || ' ' || relnatts FROM {_RELATIONS} WHERE relname = $2"
        ((kind, identity),) = self._rows(sql, table.relation.schema or "", table.relation.name)
        version = "xmin::text::bigint" if kind in "rpm" else "hashtextextended(whole_row::text, 0)"
        totals = sa.literal_column(f"count(*) || ' ' || coalesce(sum({version}), 0)", sa.Text)
        query = sa.select(totals.label("totals")).select_from(table.relation.alias("whole_row"))
        return identity, table.kinds, pl.concat(self.fetch(query)).item()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _rows(self, sql: str, *values: str) -> list[Any]:
        with self._cursor() as cursor:
            cursor.execute(sql, values or None)
            return list(cursor.fetchall())

    @contextmanager
    def _cursor(self) -> Iterator[adbc.Cursor]:
        """A read-only transaction. A connection is used again only after a query that ended."""
        try:
            connection = self._idle.pop() if self._idle else adbc.connect(self._address)
            try:
                with connection.cursor() as cursor:
                    cursor.adbc_statement.set_sql_query("SET TRANSACTION READ ONLY")
                    cursor.adbc_statement.execute_update()
                    yield cursor
                connection.rollback()
            except BaseException:
                connection.close()
                raise
            self._idle.append(connection)
        except (adbc.Error, pa.ArrowException, OSError) as error:
            reason = " ".join(scrub(str(error), self._password).split("Query was:")[0].split())
            hint = f" Set {VARIABLE}, or use ~/.pgpass." if "password" in reason else ""
            raise InputError(f"Cannot read {self.origin}: {reason}{hint}") from None
