"""Follow a stock's beta through time with a rolling fit, and plot it. Needs the plot extra.

The beta drifts and then jumps, and one day's prices are recorded a billion times too large.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import lsq_scale as lsq

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--small", action="store_true", help="fewer days")
days = 2_000 if parser.parse_args().small else 5_000
WINDOW = 250

rng = np.random.default_rng(0)
progress = np.linspace(0, 1, days)
beta = np.where(progress < 0.7, 0.6 + progress, 0.8)
market = rng.normal(0, 0.01, days)
returns = pd.DataFrame(
    {
        "day": pd.bdate_range("2005-01-03", periods=days),
        "market": market,
        "stock": beta * market + rng.normal(0, 0.005, days),
    }
)
spike = days // 3
returns.loc[spike, ["market", "stock"]] = [1e7, 1.5e7]

fits = lsq.ols_rolling("stock ~ market", returns, window=WINDOW, time="day")
fading = lsq.ols_rolling("stock ~ market", returns.drop(spike), window=None, forgetting=0.99, min_rows=50)
print(fits)

after = spike + WINDOW
alone = lsq.ols("stock ~ market", returns[spike + 1 : after + 1])
print(f"\nThe first window after the bad day has beta {fits.coef[after, 0]:.12f}; ols: {alone.coef[0]:.12f}.")
print(f"The last beta is {fits.coef[-1, 0]:.3f} ± {fits.stderr[-1, 0]:.3f}, for a true {beta[-1]}.")

slope = fits.coef[:, 0]
margin = 1.96 * fits.stderr[:, 0]
figure, axes = plt.subplots(figsize=(9, 4), layout="constrained")
axes.plot(returns["day"], beta, color="black", linestyle="--", linewidth=1, label="True beta")
axes.plot(returns["day"], slope, label=f"Last {WINDOW} days, with 95% limits")
axes.fill_between(returns["day"], slope - margin, slope + margin, alpha=0.25)
axes.plot(
    returns["day"].drop(spike), fading.coef[:, 0], linewidth=1, label="Forgetting 0.99, without the bad day"
)
axes.axvline(returns["day"][spike], color="grey", linewidth=1, label="The bad day")
axes.set(ylabel="Beta", title="A bad day spoils the windows that hold it, and no other")
axes.legend(loc="upper left")
figure.savefig("rolling.png", dpi=120)
print("The plot is in rolling.png.")
