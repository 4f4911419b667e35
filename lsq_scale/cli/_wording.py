"""The library's messages name Python keywords. A user of the shell is told the flags."""

import re

_KEYWORDS = (
    "alpha|batch_size|cluster|cov|device|folds|interval|learning_rate|max_epochs|method|missing|refine|"
    "split|threads|tol|weights"
)

_PHRASES = {
    "read_options applies": "--sep, --decimal and the other CSV options apply",
    "Use gradient_descent": "Use --method descent",
    "Use ols.": "Fit without --penalty or --method descent.",
    "ols or ridge": "--method auto",
    "use ridge": "use --penalty ridge",
    "give alpha": "give --penalty ridge --alpha",
    "Raise alpha": "Raise --alpha",
    "in alphas": "in --alpha",
    "Extend alphas": "Extend --alpha",
    "rows), or weights": "rows), or --weights",
    "weights= for the new rows: one for each, or one number for all": "--weights with their column",
    "plot.qq": "the Q-Q plot of --plot",
    'refine="auto"': "--refine",
}

# Quoted text is the user's, such as a column, a value or a path, and so is a word within a path.
_PATTERN = re.compile(
    r"(?<![\w/\\.-])(?:'(?:[^'\\]|\\.)*'|\"(?:[^\"\\]|\\.)*\""
    rf"|(?P<phrase>{'|'.join(map(re.escape, _PHRASES))})"
    rf"|(?P<keyword>{_KEYWORDS})=(?:\"(?P<text>\w+)\"|(?P<number>\d[\d,.e+-]*\d|\d)(?![\w/\\])|(?=[,. ]))"
    r"|[Tt]he read option (?P<option>\w+)"
    r"|(?P<name>l1_ratio|learning_rate|max_epochs|batch_size)(?=[ ,]|\.$))"
)


def flag(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


def in_flags(message: str) -> str:
    """Turn ``method="tsqr"`` into ``--method tsqr``, and so on."""

    def translate(match: re.Match[str]) -> str:
        if match["phrase"]:
            return _PHRASES[match["phrase"]]
        keyword, value = (
            match["keyword"] or match["option"] or match["name"],
            match["text"] or match["number"],
        )
        return match[0] if keyword is None else f"{flag(keyword)} {value}" if value else flag(keyword)

    return _PATTERN.sub(translate, message)
