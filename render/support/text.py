"""Decoding users' text files."""

from bs4.dammit import UnicodeDammit


def decode(data: bytes) -> str:
    """Text as editors and spreadsheets save it: with a byte order mark, in UTF-8, or in Windows-1252."""
    return UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
