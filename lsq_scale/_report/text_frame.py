"""A pandas frame whose text stays text in CSV, LaTeX, Markdown and HTML. pandas escapes the last alone."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import pandas as pd

from .spreadsheet import in_spreadsheet

_LATEX = str.maketrans(
    {
        **{mark: rf"\{mark}" for mark in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
    }
)

_LATEX_JOINS = re.compile(r"(?<=-)(?=-)|(?<=')(?=')|(?<=,)(?=,)|^(?=\s*[\[*])")
"""Where two marks would make a ligature, or where the end of the row above would take an argument."""

_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~$^{}]|:(?=//|[\w+-]+:)")
"""The colons are those that would start a link or, as in a:x:b, an emoji."""


def in_latex(text: str) -> str:
    return _LATEX_JOINS.sub("{}", text.translate(_LATEX))


def in_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", text)


def _with_columns_spelt(keywords: dict[str, Any], spell: Callable[[str], str]) -> dict[str, Any]:
    if keywords.get("columns") is None:
        return keywords
    return keywords | {
        "columns": [spell(name) if isinstance(name, str) else name for name in keywords["columns"]]
    }


class TextFrame(pd.DataFrame):  # type: ignore[misc]
    """Its selections and renamings are such frames too. ``escape=False`` leaves markup as it is."""

    @property
    def _constructor(self) -> type[TextFrame]:
        return TextFrame

    def _written(self, spell: Callable[[str], str]) -> pd.DataFrame:
        def spelt(value: object) -> object:
            return spell(value) if isinstance(value, str) else value

        frame = pd.DataFrame(self).map(spelt).rename(index=spelt, columns=spelt)
        return frame.rename_axis(index=spelt, columns=spelt)

    def to_csv(self, *args: Any, escape: bool = True, **keywords: Any) -> Any:
        spell = in_spreadsheet if escape else str
        return self._written(spell).to_csv(*args, **_with_columns_spelt(keywords, spell))

    def to_latex(self, *args: Any, escape: bool | None = True, **keywords: Any) -> Any:
        spell = str if escape is False else in_latex
        return self._written(spell).to_latex(*args, escape=False, **_with_columns_spelt(keywords, spell))

    def to_markdown(self, *args: Any, escape: bool = True, **keywords: Any) -> Any:
        keywords.setdefault("disable_numparse", True)  # It would print 0.5000 as 0.5, and a name 1e3 as 1000.
        return self._written(in_markdown if escape else str).to_markdown(*args, **keywords)

    def to_html(self, *args: Any, **keywords: Any) -> Any:
        # The classes keep a page from reading dollar signs as mathematics.
        keywords.setdefault("classes", "tex2jax_ignore mathjax_ignore")
        return super().to_html(*args, **keywords)

    def _repr_html_(self) -> Any:
        return self.to_html()
