"""The error that users see as a short message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

INPUT = "The input"
"""What a message calls the rows given to `simulate` or `predict`."""


class InputError(Exception):
    """The user's data or settings are at fault. The message names the cause and the remedy."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence to follow "unknown NAME": the likely spelling, or else the choices."""
    by_folded = {choice.casefold(): choice for choice in known}
    if close := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean '{by_folded[close[0]]}'?"
    choices = list(by_folded.values())
    more = f" and {len(choices) - 20} more" if len(choices) > 20 else ""
    return f"Choose from: {', '.join(choices[:20])}{more}." if choices else "There are none."
