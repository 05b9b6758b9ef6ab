"""Noticing a last number that was cut short, as when a file is copied while its logger is still writing."""

import re
from collections.abc import Iterable, Iterator

from xpcluster.tables.dialect import split_lines
from xpcluster.tables.layout import Layout
from xpcluster.tables.skipped import SkippedLines

CUT_SHORT = "ends the file in the middle of a number (end it with a newline if the number is whole)"
_NUMBER = re.compile(r"[-+−]?(?P<whole>\d*)(?P<fraction>[.,]\d*)?(?P<exponent>[eE][-+]?\d*)?")
_TAIL_CHARACTERS = 1 << 16
_LEAST_EARLIER_NUMBERS = 10
_SPARE_DECIMALS = 3  # A writer that drops trailing zeros drops this many more than before only by rare chance.
_LEAST_FALL = 5  # A whole number that loses a digit falls to about a tenth.


def without_cut_number(
    texts: Iterable[tuple[str, int, int]], layout: Layout, skipped: SkippedLines
) -> Iterator[tuple[str, int, int]]:
    """The batches, without a last line that has no newline and whose last number is shorter than its column's."""
    earlier = ""
    for text, start, count in texts:
        end = max(text.rfind("\n"), text.rfind("\r")) + 1 if not text.endswith(("\n", "\r")) else len(text)
        earlier = (earlier + text[max(end - _TAIL_CHARACTERS, 0) : end])[-_TAIL_CHARACTERS:]
        if end < len(text) and _ends_early(text[end:], earlier, layout):
            skipped.add([start + count - 1], CUT_SHORT)
            text = text[:end]
            count -= 1
        if text:
            yield text, start, count


def _ends_early(last: str, earlier: str, layout: Layout) -> bool:
    dialect = layout.shape.dialect
    cells = dialect.cells(last)
    if (
        not layout.is_numeric[-1]
        or len(cells) != layout.places[-1] + 1
        or not cells[-1]
        or not last.endswith(cells[-1])
    ):
        return False
    rows = (dialect.cells(line.text) for line in split_lines(earlier, 1)[1:][-200:])
    column = [own[len(cells) - 1] for own in rows if len(own) >= len(cells)]
    numbers = [match for cell in column if dialect.is_number(cell) and (match := _NUMBER.fullmatch(cell))]
    number = _NUMBER.fullmatch(cells[-1])
    return number is not None and len(numbers) >= _LEAST_EARLIER_NUMBERS and _is_cut(number, numbers)


def _is_cut(number: re.Match[str], earlier: list[re.Match[str]]) -> bool:
    """Whether the number lacks a part that all the earlier ones have."""
    if not number[0][-1].isdigit():
        return not any(other[0][-1] == number[0][-1] for other in earlier)
    if len(number["exponent"] or "") < min(len(other["exponent"] or "") for other in earlier):
        return True
    widths = {len(other["fraction"] or "") for other in earlier}
    if number["fraction"] or number["exponent"]:
        return len(number["fraction"] or "") <= min(widths) - (1 if len(widths) == 1 else _SPARE_DECIMALS)
    if min(widths):
        return True
    return 0 < _LEAST_FALL * float(number["whole"]) <= min(float(other["whole"] or 0) for other in earlier)
