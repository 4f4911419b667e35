"""Text that a spreadsheet would run as a formula gets an apostrophe before it. A plain number gets none."""

import re

# Python's regular expressions and Arrow's both read these.
FORMULA = "^([\t\r\n]|[\\s\u00a0\u3000]*[-=+@－＝＋＠])"
NUMBER = r"^[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?$"


def in_spreadsheet(text: str) -> str:
    return "'" + text if re.match(FORMULA, text) and not re.fullmatch(NUMBER, text) else text
