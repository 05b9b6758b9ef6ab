"""Makes the report whose top is shown in report.png: a generated day of a pump, with one fault.

Run `python docs/report_picture.py FOLDER`, and open FOLDER/report.html in a window 1,160 pixels wide.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import xpcluster as xc

COLUMNS = pd.MultiIndex.from_tuples([("time", ""), ("pressure", "bar"), ("flow", "l/min"), ("current", "A")])
LEVELS = {"idle": [1.0, 4, 2.0], "filling": [3.1, 118, 9.5], "full load": [5.4, 82, 14.2]}
NOISE = [0.08, 1.5, 0.25]


def pump_log() -> pd.DataFrame:
    """A row every ten seconds. For six minutes under full load, the flow falls as if a filter were blocked."""
    rng = np.random.default_rng(0)
    stays = (np.tile([330, 150, 600], 8) * rng.uniform(0.7, 1.3, 24)).astype(int)
    states = np.repeat(np.tile([0, 1, 2], 8), stays)
    readings = np.array(list(LEVELS.values()))[states] + rng.normal(0, NOISE, (len(states), 3))
    fault = stays[:17].sum() + 200
    readings[fault : fault + 36] += [0.5, -24, 0]
    frame = pd.DataFrame(readings.round(2))
    frame.insert(0, "time", pd.date_range("2027-01-04 06:00", periods=len(frame), freq="10s"))
    return frame.set_axis(COLUMNS, axis=1)


def main(folder: Path) -> None:
    pump_log().to_csv(folder / "pump.csv", index=False)
    model = xc.AutoCluster(3, over_time=True).fit(folder / "pump.csv")
    by_pressure = model.centers_["pressure"].sort_values().index
    model.rename(dict(zip(by_pressure, LEVELS, strict=True)))
    xc.write_report(model, folder / "report.html", "A day of a pump (generated data)")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
