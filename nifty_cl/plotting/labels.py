"""Keys and names in figures, where they must show as they are."""

from ..base.text import printable

_FOR_TEX = str.maketrans(
    {c: f"\\{c}" for c in "$%&#_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def literal(name: str) -> str:
    """The text that matplotlib shows as `name`, also beside a formula."""
    from matplotlib import rcParams

    name = printable(name)
    if rcParams["text.usetex"]:
        return name.translate(_FOR_TEX)
    return name.replace("$", r"\$") if rcParams["text.parse_math"] else name
