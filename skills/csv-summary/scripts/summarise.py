#!/usr/bin/env python3
"""Describes each column of a CSV file: summarise.py FILE."""

from __future__ import annotations

import csv
import re
import sys
from collections import Counter
from decimal import Decimal
from itertools import zip_longest

# Only what cannot be misread: 1,234 may be a thousand or one and a bit.
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?")


def describe(values: list[str]) -> str:
    filled = [value for value in values if value]
    empty = f", {len(values) - len(filled)} empty" if len(filled) < len(values) else ""
    words = [value for value in filled if not NUMBER.fullmatch(value)]
    if filled and not words:
        numbers = [Decimal(value) for value in filled]
        total = sum(numbers)
        return f"numbers, sum {total}, mean {total / len(numbers):.6g}, from {min(numbers)} to {max(numbers)}{empty}"
    counts = Counter(filled)
    common = ", ".join(f"{value[:40]!r} ({count})" for value, count in counts.most_common(3))
    odd = f"; {words[0][:40]!r} is not a number" if len(words) < len(filled) else ""
    return f"text, {len(counts)} distinct{empty}: {common}{odd}"


def main(path: str) -> None:
    with open(path, newline="", encoding="utf-8-sig") as file:
        lines = file.readlines()
    delimiter = max(",;\t|", key="".join(lines[:1]).count)
    rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter) if "".join(row).strip()]
    if not rows:
        sys.exit(f"{path} is empty")
    if any(any(row[len(rows[0]) :]) for row in rows):
        sys.exit(f"{path}: some rows are wider than the first, which must be the header")
    print(len(rows) - 1, "rows")
    for name, *values in zip_longest(*rows, fillvalue=""):
        print(f"{name}: {describe(values)}")


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except UnicodeDecodeError:
        sys.exit(f"{sys.argv[1]} is not UTF-8; save it as CSV UTF-8")
