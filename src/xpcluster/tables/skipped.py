"""An account of the input that gave no row. It stays short however much is skipped."""

from collections import Counter
from collections.abc import Iterable, Sequence

BLANK, COMMENT, EMPTY_CELLS = "is blank", "is a comment", "has only empty cells"
_MOST_RUNS, _MOST_REASONS, _MOST_NAMES = 10, 16, 5
_MOST_BROKEN_LINES, _MOST_BROKEN_SHARE = 5, 0.02


class NoRowsError(ValueError):
    """The file or sheet holds no table. Among several, it is skipped and listed."""

    def __init__(self, message: str = "it has no rows of numbers.") -> None:
        super().__init__(message)


class SkippedLines:
    """Line numbers by their reason, which is a phrase such as "is blank"."""

    def __init__(self) -> None:
        self._runs: dict[str, list[list[int]]] = {}
        self._counts = Counter[str]()
        self._n_broken, self._first_broken = 0, ""

    def add(self, numbers: Iterable[int], reason: str, is_broken: bool = False) -> None:
        """A broken line may have been a row, so only a few of those are allowed."""
        is_new_and_many = is_broken and reason not in self._runs and len(self._runs) >= _MOST_REASONS
        key = "has another number of fields, or is damaged" if is_new_and_many else reason
        for number in numbers:
            runs = self._runs.setdefault(key, [])
            if runs and runs[-1][1] == number - 1:
                runs[-1][1] = number
            elif len(runs) < _MOST_RUNS:
                runs.append([number, number])
            self._counts[key] += 1
            if is_broken:
                self._n_broken += 1
                self._first_broken = self._first_broken or f"line {number} {reason}"

    def require_few_broken(self, n_lines: int, names_line: int | None) -> None:
        if self._n_broken > max(_MOST_BROKEN_LINES, _MOST_BROKEN_SHARE * n_lines):
            header = f"--header-line {names_line} " if names_line else ""
            raise ValueError(
                f"{self._first_broken}. In all, {self._n_broken:,} of {n_lines:,} lines do not fit the table, which "
                "is too many to skip. Correct them, delete them or start them with #. If the data starts below "
                f"line N, pass {header}--skip-lines N. If the columns change, split the file there and pass both parts."
            )

    def sentences(self) -> list[str]:
        result = []
        for reason, runs in sorted(self._runs.items(), key=lambda item: item[1][0]):
            shown = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
            if more := self._counts[reason] - sum(last - first + 1 for first, last in runs):
                shown += f" and {more} more"
            result.append(
                f"line {shown}: it {reason}" if self._counts[reason] == 1 else f"lines {shown}: each {reason}"
            )
        return result


def some_of(names: Sequence[str]) -> str:
    """The first few names, and how many others there are."""
    return ", ".join(names[:_MOST_NAMES]) + f" and {len(names) - _MOST_NAMES} more" * (len(names) > _MOST_NAMES)
