"""Print the WCAG 2 contrast ratio of each TEXT:BACKGROUND pair of hex colours."""

import math
import re
import sys


def luminance(colour: str) -> float:
    digits = colour.removeprefix("#")
    if not re.fullmatch(r"([0-9a-fA-F]{3}){1,2}", digits):
        sys.exit(f"{colour!r} is no hex colour; write pairs such as 555:ffffff")
    if len(digits) == 3:
        digits = "".join(digit * 2 for digit in digits)
    channels = [byte / 255 for byte in bytes.fromhex(digits)]
    red, green, blue = (c / 12.92 if c <= 0.04045 else math.pow((c + 0.055) / 1.055, 2.4) for c in channels)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def describe(pair: str) -> str:
    text, _, background = pair.partition(":")
    darker, lighter = sorted([luminance(text), luminance(background)])
    ratio = (lighter + 0.05) / (darker + 0.05)
    verdict = "passes" if ratio >= 4.5 else "passes for large text and icons only" if ratio >= 3 else "fails"
    # Rounded down, so that a ratio just short of a threshold does not seem to reach it.
    return f"{pair} {math.floor(ratio * 100 + 1e-9) / 100:.2f}:1 {verdict}"


if __name__ == "__main__":
    print("\n".join(map(describe, sys.argv[1:])) or __doc__)
