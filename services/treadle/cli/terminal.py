"""Users' text on a terminal."""

import re

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str, *, lines: bool = False) -> str:
    """The text with its control characters spelled out, so that it cannot drive the terminal."""
    if lines:
        return "\n".join(map(printable, text.split("\n")))
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
