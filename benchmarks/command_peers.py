"""The nearest job to each command, as a short script that a user of the peers would write.

`python command_peers.py JOB` runs one in the folder of `benchmarks.command`. Each imports only what it needs.
"""

import sys


def fit():
    import joblib
    import pandas as pd
    from sklearn.ensemble import HistGradientBoostingRegressor

    table = pd.read_csv("table.csv")
    joblib.dump(HistGradientBoostingRegressor().fit(table.drop(columns="y"), table["y"]), "table.joblib")


def predict():
    import joblib
    import pandas as pd

    table = pd.read_csv("table.csv")
    table["y_predicted"] = joblib.load("table.joblib").predict(table.drop(columns="y"))
    table.to_csv("out.csv", index=False)


def show():
    import joblib

    print(joblib.load("table.joblib"))


def report():
    import joblib
    import pandas as pd
    from sklearn.inspection import PartialDependenceDisplay

    table, model = pd.read_csv("table.csv"), joblib.load("table.joblib")
    X = table.drop(columns="y")
    print(model.score(X, table["y"]))
    PartialDependenceDisplay.from_estimator(model, X, list(X)).figure_.savefig("report.svg")


def identify():
    import joblib
    import pandas as pd
    from fastcan.narx import make_narx

    record = pd.read_csv("record.csv")
    u, y = record[["u"]].to_numpy(), record["y"].to_numpy()
    joblib.dump(make_narx(u, y, n_terms_to_select=10, max_delay=2, poly_degree=3).fit(u, y), "plant.joblib")


def simulate():
    import joblib
    import pandas as pd

    record, model = pd.read_csv("record.csv"), joblib.load("plant.joblib")
    record["y_simulated"] = model.predict(record[["u"]].to_numpy(), y_init=record["y"].to_numpy()[: model.max_delay_])
    record.to_csv("out.csv", index=False)


def excite():
    import pandas as pd
    from scipy.signal import max_len_seq

    levels = int(sys.argv[2]) // 5
    pd.DataFrame({"u": 2.0 * max_len_seq(levels.bit_length())[0][:levels].repeat(5) - 1}).to_csv("out.csv", index=False)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
