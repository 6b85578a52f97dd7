"""statsforecast's forecasts one step ahead, for each column of some tables of counts.

python statsforecast_counts.py TABLES.npz SEASON OUT.npz

Each model's parameters are chosen on the whole series, the part that is scored included.
"""

import sys
import warnings

import numpy as np
from statsforecast import models

warnings.simplefilter("ignore", UserWarning)
tables, season, found = np.load(sys.argv[1]), int(sys.argv[2]), {}
peers = [models.SimpleExponentialSmoothingOptimized(), models.CrostonOptimized(), models.TSB(0.1, 0.1), models.Naive()]
peers += [models.SeasonalNaive(season), models.SeasonalExponentialSmoothingOptimized(season)] if season > 1 else []
for view, table in tables.items():
    for peer in peers:
        columns = [peer.forecast(y=column.astype(float), h=1, fitted=True)["fitted"] for column in table.T]
        found[f"{view} {peer.alias}"] = np.nan_to_num(np.transpose(columns)).clip(0)
np.savez(sys.argv[3], **found)
