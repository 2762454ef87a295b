"""Decoding users' text files."""

import ftfy


def decode(data: bytes) -> str:
    """Decode text as editors and spreadsheets save it: in UTF-8, UTF-16 or Windows-1252, with or without a mark."""
    text, _ = ftfy.guess_bytes(data)
    return text.removeprefix("\N{BYTE ORDER MARK}")
