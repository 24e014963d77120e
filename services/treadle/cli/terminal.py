"""Users' text on a terminal."""

import re

_BEYOND_JSON = r"\x7f-\x9f\u202a-\u202e\u2066-\u2069"
_CONTROL = re.compile(rf"[\x00-\x1f{_BEYOND_JSON}]")


def printable(text: str, *, lines: bool = False) -> str:
    """The text with its control characters spelled out, so that it cannot drive the terminal."""
    if lines:
        return "\n".join(map(printable, text.split("\n")))
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def inert_json(text: str) -> str:
    """JSON leaves the C1 and the bidirectional controls as they are, and terminals obey them."""
    return re.sub(f"[{_BEYOND_JSON}]", lambda match: f"\\u{ord(match[0]):04x}", text)
