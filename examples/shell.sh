#!/usr/bin/env bash
# A folder of files from the shell: fit, check, save and predict. It works in a temporary folder.
set -euo pipefail

sample="$(cd "$(dirname "$0")" && pwd)/data/flights_sample.parquet"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
cd "$work"

# Stand in for a large dataset: flights/month=1/part-0.parquet, and so on.
python - "$sample" <<'PYTHON'
import sys

import pyarrow.parquet as pq

table = pq.read_table(sys.argv[1])
pq.write_to_dataset(table, "flights", partition_cols=["month"], basename_template="part-{i}.parquet")
PYTHON

formula="arr_delay ~ dep_delay + distance + air_time + C(carrier) + C(origin)"

# Flights to one airport share their weather, so cluster the standard errors.
# A warning names the carriers that fly to one airport only: their own errors cannot be estimated.
lsq-scale fit "$formula" flights --cluster dest --diagnostics --save delays.lsq

# One row of output for each row of input, in order.
lsq-scale predict delays.lsq "flights/month=12" --interval prediction -o december.csv
head -n 4 december.csv

# JSON is for other programs. Here: the lasso, with the alpha that predicts held-out months best.
lsq-scale fit "$formula" flights --penalty lasso --standardize --folds month --json > lasso.json
grep -E '"(n_rows|r2|alpha)"' lasso.json
