"""Plain text for people: tables, counts, and names that are safe to print."""

from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """Names come from models and tools, and must not steer the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)


def counted(count: int, one: str, many: str = "") -> str:
    """Such as "1 pass" and "6 passes". `many` is needed where the plural is not an added s."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [list(header), *([printable("-" if cell is None else str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells)
