"""Fit the flights in a folder by normal equations written in DuckDB, in one of two ways.

"sums" is the general one: a scan for the levels, then one sum for each pair of terms. "grouped" is what an
expert would write for few categories: one scan that sums the numeric columns for each combination of levels.
"""

import sys
from itertools import combinations_with_replacement

import duckdb
import numpy as np

from . import flights

way, folder = sys.argv[1:]
complete = " AND ".join(f"{name} IS NOT NULL" for name in flights.COLUMNS)
categories = ", ".join(flights.CATEGORIES)
numbers = [f"{name}::DOUBLE" for name in [*flights.NUMBERS, flights.TARGET]]


def select(columns, grouped=False):
    # The path is a literal, because binding a parameter makes DuckDB import pandas.
    files = f"{folder}/*.parquet".replace("'", "''")
    query = f"SELECT {columns} FROM read_parquet('{files}') WHERE {complete}"
    return duckdb.sql(query + " GROUP BY ALL" * grouped).fetchall()


def sums(columns):
    """Return the sums of products of ``[1 columns]``, in the order of `numpy.triu_indices`."""
    pairs = combinations_with_replacement(columns, 2)
    return ", ".join(["count(*)", *(f"sum({a})" for a in columns), *(f"sum({a} * {b})" for a, b in pairs)])


def symmetric(upper, size):
    matrix = np.zeros((size, size))
    matrix[np.triu_indices(size)] = upper
    return matrix + np.triu(matrix, 1).T


count = len(flights.CATEGORIES)
groups = select(f"{categories}, {sums(numbers)}" if way == "grouped" else categories, grouped=True)
coded = flights.dummies(list(zip(*groups, strict=True))[:count])
size = 1 + len(coded) + len(numbers)
if way == "grouped":
    gram = np.zeros((size, size))
    for group in groups:
        # Within a group, a dummy is the column of ones or nothing.
        spread = np.insert(np.eye(1 + len(numbers)), [1] * len(coded), 0, axis=0)
        spread[1 : 1 + len(coded), 0] = [group[flights.CATEGORIES.index(name)] == x for name, x in coded]
        gram += spread @ symmetric(group[count:], 1 + len(numbers)) @ spread.T
else:
    gram = symmetric(
        select(sums([f"({name} = '{level}')::DOUBLE" for name, level in coded] + numbers))[0], size
    )
flights.show(coded, np.linalg.solve(gram[:-1, :-1], gram[:-1, -1]))
