"""The source as jobs are told of it."""

from pathlib import Path

from omoptwin.config.source import Source
from omoptwin.sources.password import hide_password

DEMO_DATABASE = Path("results/demo/hospital.duckdb")


def locate(source: Source) -> Source:
    """The demo becomes the URL of its database, and a URL loses its password."""
    if source.demo:
        return source.model_copy(update={"demo": None, "url": f"duckdb:///{DEMO_DATABASE}"})
    return source.model_copy(update={"url": source.url and hide_password(source.url)})
