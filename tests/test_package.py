"""The shape of the package: its public names, its layers, and what importing it costs."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import lsq_scale as lsq

PACKAGE = Path(lsq.__file__).parent

LAYERS = [
    {"_errors", "_messages", "_types"},
    {"_numerics"},
    {"_model"},
    {"_backends"},
    {"_execution"},
    {"_sources"},
    {"_formula"},
    {"_reductions"},
    {"_solvers"},
    {"_methods"},
    {"_inference"},
    {"_report", "_storage"},
    {"_api"},
    {"__init__"},
    {"plot", "sklearn"},
    {"cli", "__main__"},
]


def _imported(path):
    """Yield the top-level module of the package behind each import in a file."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = path.relative_to(PACKAGE).parts[: -node.level] + tuple((node.module or "").split("."))
            for name in [base[0]] if base[0] else [alias.name for alias in node.names]:
                yield name if any(name in layer for layer in LAYERS) else "__init__"
        elif isinstance(node, ast.Import | ast.ImportFrom):
            assert "lsq_scale" not in ast.unparse(node), f"{path} should import relatively"


def test_imports_point_one_way():
    height = {name: i for i, layer in enumerate(LAYERS) for name in layer}
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for name in _imported(path):
            assert height[name] <= height[own], f"{path} imports {name}"


def test_solvers_cannot_reach_the_data():
    for path in (PACKAGE / "_solvers").glob("*.py"):
        assert set(_imported(path)) <= {
            "_solvers",
            "_model",
            "_numerics",
            "_errors",
            "_messages",
            "_types",
        }, path


def test_public_names():
    assert set(lsq.__all__) == {
        *("ols", "ridge", "lasso", "gradient_descent", "polyfit", "summarize", "tsqr", "load"),
        *("ols_cv", "ridge_cv", "lasso_cv", "polyfit_cv"),
        *("Fit", "Summary", "RecursiveLeastSquares", "CrossValidation", "Diagnostics", "HypothesisTest"),
        *("AccuracyWarning", "ConvergenceWarning", "RankWarning"),
    }
    assert all(getattr(lsq, name).__doc__ for name in lsq.__all__)


def test_a_fit_of_arrays_loads_no_heavy_library():
    code = "import sys, lsq_scale; print(lsq_scale.ols([1, 2, 3], [1, 2, 4])); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.split()
    heavy = {
        b"pandas",
        b"pyarrow",
        b"dask",
        b"formulaic",
        b"rich",
        b"click",
        b"cupy",
        b"sklearn",
        b"matplotlib",
    }
    assert b"lsq_scale" in loaded
    assert not heavy.intersection(loaded)


@pytest.mark.parametrize(
    ("library", "use", "extra"),
    [
        ("sklearn", "import lsq_scale.sklearn", "sklearn"),
        (
            "matplotlib",
            "from lsq_scale import plot; plot.coefficients(lsq.ols([1, 2, 3], [1, 2, 4]))",
            "plot",
        ),
        ("cupy", "lsq.ols([1, 2, 3], [1, 2, 4], device='cuda')", "cuda13"),
    ],
)
def test_a_missing_extra_gives_its_install_command(library, use, extra):
    code = f"import sys; sys.modules[{library!r}] = None; import lsq_scale as lsq; {use}"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert f"lsq_scale[{extra}]" in result.stderr
