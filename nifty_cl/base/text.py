"""Users' keys and names, in places that take only some characters."""

from urllib.parse import quote


def printable(text: str) -> str:
    """The text on one line, with Python's escapes for characters that cannot be shown."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def percent_encoded(text: str, safe: str = "") -> str:
    """The text as in a URL. No two texts have the same result."""
    return quote(text, safe, errors="surrogatepass")


def claim(wish: str, taken: set[str]) -> str:
    """Add to `taken`, and return, the first of ``wish``, ``wish_1``, … that is not yet there."""
    name, number = wish, 1
    while name in taken:
        name, number = f"{wish}_{number}", number + 1
    taken.add(name)
    return name
