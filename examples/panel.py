"""Absorb fixed effects from New York's flights: does time in the air matter on one route, on one day?

python examples/panel.py [flights.parquet]
"""

import argparse
from pathlib import Path

import lsq_scale as lsq

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("path", nargs="?", default=Path(__file__).parent / "data" / "flights_sample.parquet")
path = parser.parse_args().path

# Long routes have padded schedules, which hides what a minute in the air costs.
pooled = lsq.ols("arr_delay ~ dep_delay + air_time", path)
fit = lsq.ols("arr_delay ~ dep_delay + air_time | origin:dest + month:day + carrier", path, cluster="dest")
print(fit, end="\n\n")
print(f"A minute in the air: {pooled.coef[1]:.2f} minutes of delay pooled, {fit.coef[1]:.2f} with effects")

days = fit.effects["month:day"]
print("\nThe worst days, in minutes above the median one, beyond what the departures explain:")
print((days - days.median()).nlargest(3).round(1).to_string())

flight = {"dep_delay": [30], "air_time": [330], "origin": ["JFK"], "dest": ["LAX"], "carrier": ["AA"]}
delay = fit.predict({**flight, "month": [7], "day": [4]})[0]
print(f"\nTo Los Angeles on 4 July, leaving 30 minutes late: {delay:.0f} minutes late on arrival")
