"""The mathematics of each model: a factor goes in, and a solution comes out. Nothing here reads data.

`solution.py` has the contract, and `ridge.py` is the shortest example of it.
"""
