"""Sections of text and tables, set as plain text or as HTML. Users' text stays text in both."""

import html
import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from .._model.results import Finding

_WIDTH = 100
_LONGEST_NAME = 40


@dataclass(frozen=True, kw_only=True)
class Section:
    title: str = ""
    before: Sequence[str] = ()
    table: Sequence[Sequence[str]] = ()
    """The header, then the rows. The first column holds names, and the others numbers."""
    after: Sequence[str] = ()
    findings: Sequence[Finding] = ()


def printable(text: str) -> str:
    """Spell out control characters, which would move a terminal's cursor or hide a part of a name."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def shortened(names: Sequence[str], most: int = _LONGEST_NAME) -> list[str]:
    """Cut the middle out of long names, but never so that two of them look the same."""
    head = (most - 3) // 2
    tail = most - 3 - head
    cut = [name if len(name) <= most else f"{name[:head]}...{name[-tail:]}" for name in names]
    counts = Counter(cut)
    return [short if counts[short] == 1 else name for name, short in zip(names, cut, strict=True)]


def number(value: float, digits: int = 6) -> str:
    """Format with a fixed count of significant digits, at any magnitude."""
    return "0" if value == 0 else f"{value:#.{digits}g}".rstrip(".")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def p_text(pvalue: float) -> str:
    if pvalue < 1e-300:
        return "<1e-300"
    return f"{pvalue:.4f}" if pvalue >= 1e-3 else f"{pvalue:.1e}"


def p_phrase(pvalue: float) -> str:
    text = p_text(pvalue)
    return f"p < {text[1:]}" if text[0] == "<" else f"p = {text}"


def as_text(sections: Sequence[Section]) -> str:
    parts: list[list[str]] = []
    for section in sections:
        heading = [line for text in (section.title, *section.before) for line in _wrapped(text)]
        after = [line for text in section.after for line in _wrapped(text)]
        parts += [heading + _text_findings(section.findings), _text_table(section.table), after]
    return "\n\n".join("\n".join(part) for part in parts if part)


def _wrapped(text: str, first: str = "", rest: str = "  ") -> list[str]:
    wrapper = textwrap.TextWrapper(_WIDTH, first, rest, break_long_words=False, break_on_hyphens=False)
    return wrapper.wrap(printable(text))


def _display_width(text: str) -> int:
    """Return the width in a terminal, where some characters take two columns and some none."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _flush_right(text: str, width: int) -> str:
    return " " * (width - _display_width(text)) + text


def _text_table(table: Sequence[Sequence[str]]) -> list[str]:
    if not table:
        return []
    names = [printable(row[0]) for row in table]
    lengths = [_display_width(name) for name in names]
    longest = max(lengths)
    widths = [max(map(_display_width, column)) + 2 for column in zip(*table, strict=True)]
    lines = []
    for name, length, row in zip(names, lengths, table, strict=True):
        cells = "".join(map(_flush_right, row[1:], widths[1:]))
        lines.append(f"{name}{' ' * (longest - length)}{cells}".rstrip())
    return lines


def _text_findings(findings: Sequence[Finding]) -> list[str]:
    indent = " " * 18
    lines = []
    for finding in findings:
        label = f"{'!' if finding.concern else ' '} {finding.check}".ljust(len(indent))
        lines += _wrapped(finding.meaning, label, indent)
        lines += _wrapped(f"({finding.figures})", indent, indent)
    return lines


def as_html(sections: Sequence[Section]) -> str:
    parts = []
    for section in sections:
        title = [_tag("strong", section.title)] if section.title else []
        parts.append(_paragraph([*title, *map(_escaped, section.before)]))
        if section.table:
            header, *rows = section.table
            parts.append(f"<table>\n<thead>{_html_row(header, 'th')}</thead>\n<tbody>")
            parts += [*(_html_row(row, "td") for row in rows), "</tbody>\n</table>"]
        parts.append(_paragraph([_escaped(line) for line in section.after]))
        if section.findings:
            parts += ["<table>", *map(_html_finding, section.findings), "</table>"]
    # The classes keep a notebook from reading dollar signs as mathematics.
    return "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', *filter(None, parts), "</div>"])


def _escaped(text: str) -> str:
    return html.escape(printable(text))


def _tag(name: str, text: str, align: str = "") -> str:
    style = f' style="text-align: {align}"' if align else ""
    return f"<{name}{style}>{_escaped(text)}</{name}>"


def _paragraph(lines: Sequence[str]) -> str:
    return f"<p>{'<br>'.join(lines)}</p>" if lines else ""


def _html_row(row: Sequence[str], cell: str) -> str:
    return f"<tr>{_tag('th', row[0], 'left')}{''.join(_tag(cell, text, 'right') for text in row[1:])}</tr>"


def _html_finding(finding: Finding) -> str:
    check = _tag("th", f"⚠ {finding.check}" if finding.concern else finding.check, "left")
    return f"<tr>{check}{_tag('td', finding.meaning, 'left')}{_tag('td', finding.figures, 'left')}</tr>"
