"""Chooses the driver for a database server's URL."""

import sqlalchemy as sa

from omoptwin.errors import InputError
from omoptwin.sources.database import Database
from omoptwin.sources.password import NOT_A_URL, split_password


def connect(address: str) -> Database:
    address, password = split_password(address)
    try:
        url = sa.make_url(address).set(password=password)
    except (sa.exc.ArgumentError, ValueError):
        raise InputError(NOT_A_URL) from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        from omoptwin.sources.postgres import Postgres

        return Postgres(url)
    from omoptwin.sources.generic import Generic

    try:
        return Generic(sa.create_engine(url, hide_parameters=True), address.split("?")[0])
    except (sa.exc.ArgumentError, ImportError) as error:
        raise InputError(
            f"source.url: no driver for '{url.drivername}' is installed ({error}). "
            "Install the one that SQLAlchemy's documentation names for this database."
        ) from None
