"""Escaping of characters that stdout cannot encode, such as Greek letters in a Windows pipe."""

import sys


def escape_for_stdout(text: str) -> str:
    r"""Return `text` with an escape such as \u03b8 for each character that stdout cannot encode."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)
