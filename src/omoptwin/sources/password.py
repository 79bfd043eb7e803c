"""Keeps a database's password out of settings, logs, process lists and Snakemake's metadata."""

import os
import re
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from omoptwin.errors import InputError

VARIABLE = "OMOPTWIN_PASSWORD"
NOT_A_URL = (
    "source.url is not a database URL. Write it like postgresql://me@host:5432/omop or "
    "duckdb:///cdm.duckdb, or give a folder as source.path."
)

# People paste passwords unescaped, so one runs to the last `@` that a host follows.
_AFTER_USER = re.compile(r"(?P<user>[\w+]+://[^:/?]*):(?!\d+[/?][^@]*=)(?P<secret>.*)(?=@)", re.S)
_IN_QUERY = re.compile(r"(?<=[?&])(?:password|passwd|pwd)=([^&]*)&?", re.I)
_ELSEWHERE = re.compile(r"(?:password|pwd)\s*=", re.I)


def hide_password(url: str) -> str:
    """The URL without its password, which moves to the environment that jobs inherit."""
    url, password = split_password(url)
    if password:
        os.environ[VARIABLE] = password
    return url


def split_password(url: str) -> tuple[str, str | None]:
    """The URL without its password, and that password or else the environment's."""
    password = os.environ.get(VARIABLE)
    if found := _IN_QUERY.search(url):
        password = unquote_plus(found[1]) or password
        url = _IN_QUERY.sub("", url).rstrip("?&")
    if found := _AFTER_USER.match(url):
        password = unquote(found["secret"]) or password
        url = found["user"] + url[found.end() :]
    if not re.match(r"[\w+]+://", url):
        raise InputError(NOT_A_URL)
    if _ELSEWHERE.search(unquote(url)):
        raise InputError(
            "source.url holds a password in a form that cannot be kept out of logs. "
            f"Write the URL as dialect://user@host/database and set {VARIABLE}."
        )
    return url, password or None


def scrub(message: str, password: str | None) -> str:
    """A driver's message, safe to show."""
    if password:
        for form in (password, quote(password, safe=""), quote_plus(password)):
            message = message.replace(form, "***")
    return message
