"""Scores and times ffwd-tabular beside CatBoost or an MLP, with every fifth row held out.

usage: taskset -c 0 python tables.py PATH/TO/ffwd-tabular DIRECTORY large|small|validation

DIRECTORY has the directories tables, more_tables and validation_tables. The peer is an MLP for the
small tables, and otherwise CatBoost. The error is log-loss, or 1 - R².
"""

import io
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.impute import SimpleImputer
from sklearn.metrics import log_loss, r2_score
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


class Task(NamedTuple):
    """A peer is given dates, units and codes already parsed. ffwd is given the raw cells."""

    name: str
    target: str
    is_classification: bool
    ignored: tuple[str, ...] = ()
    identifiers: tuple[str, ...] = ()
    dates: tuple[str, ...] = ()
    units: tuple[str, ...] = ()
    codes: tuple[str, ...] = ()


LARGE = [
    Task("adult", "c14", True),
    Task("bank_additional", "y", True),
    Task("bike_hour", "cnt", False, ("casual", "registered"), ("instant",), ("dteday",)),
    Task("cars", "selling_price", False, units=("mileage", "engine", "max_power")),
    Task("insurance", "charges", False),
    Task("king_county", "price", False, dates=("date",), codes=("zipcode",)),
    Task("optdigits", "c64", True),
    Task("stroke", "stroke", True, identifiers=("id",)),
    Task(
        "superstore",
        "Profit",
        False,
        (),
        ("Row ID",),
        ("Order Date", "Ship Date"),
        (),
        ("Postal Code",),
    ),
    Task("wine_white", "quality", False),
]
SMALL = [
    Task("penguins", "species", True),
    Task("titanic", "Survived", True, identifiers=("PassengerId", "Name", "Ticket", "Cabin")),
    Task("concrete", "strength", False),
    Task("diabetes", "target", False),
    Task("breast_cancer", "target", True),
    Task("wine", "target", True),
]
# No setting of ffwd is chosen on these.
VALIDATION = [
    Task("abalone", "c8", False),
    Task("ames", "SalePrice", False, identifiers=("Order", "PID")),
    Task("bank", "term deposit", True),
    Task("breast", "c10", True, identifiers=("c0",)),
    Task("credit", "default_payment_next_month", True, identifiers=("ID",)),
    Task("diamonds", "price", False),
    Task("news", "shares", False, identifiers=("url",)),
    Task("seoul", "Rented_Bike_Count", False, dates=("Date",)),
    Task("telco", "Churn", True, identifiers=("customerID",)),
]
SUITES = {"large": LARGE, "small": SMALL, "validation": VALIDATION}
BUNDLED = {"diabetes": load_diabetes, "breast_cancer": load_breast_cancer, "wine": load_wine}


def read_table(directory: Path, task: Task) -> pd.DataFrame:
    if task.name in BUNDLED:
        return BUNDLED[task.name](as_frame=True).frame
    [path] = directory.glob(f"*tables/{task.name}.csv*")
    header = None if task.name in ("abalone", "adult", "breast", "optdigits") else 0
    decimal = "," if task.name == "superstore" else "."
    table = pd.read_csv(
        path,
        sep=None,
        engine="python",
        encoding="utf-8-sig",
        header=header,
        decimal=decimal,
        skipinitialspace=True,
    )
    return table if header == 0 else table.add_prefix("c")


def compute_error(task: Task, actual: pd.Series, predicted: Any, labels: Any) -> float:
    if not task.is_classification:
        return 1 - r2_score(actual, predicted)
    order = np.argsort(labels)
    return log_loss(actual, np.asarray(predicted)[:, order], labels=np.asarray(labels)[order])


def run_ffwd(task: Task, train: pd.DataFrame, test: pd.DataFrame, seed: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as directory:
        train.to_csv(f"{directory}/train.csv", index=False)
        flags = [f"--target={task.target}", f"--model={directory}/model", f"--seed={seed}"]
        flags += [f"--ignore={name}" for name in task.ignored]
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.check_output([sys.argv[1], "train", f"{directory}/train.csv", *flags])
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        command = [sys.argv[1], "predict", f"{directory}/model", "-"]
        output = subprocess.check_output(
            command, input=test.to_csv(index=False), text=True, stderr=subprocess.DEVNULL
        )
    columns = pd.read_csv(io.StringIO(output))
    predicted = columns.iloc[:, 1:] if task.is_classification else columns.iloc[:, 0]
    actual = test[task.target].astype(str if task.is_classification else float)
    return compute_error(
        task, actual, predicted, [name[2:-1] for name in columns.columns[1:]]
    ), seconds


def parse_inputs(task: Task, table: pd.DataFrame) -> pd.DataFrame:
    inputs = table.drop(columns=[task.target, *task.ignored, *task.identifiers])
    for name in task.dates:
        dates = pd.to_datetime(inputs[name], dayfirst=task.name == "superstore")
        inputs[name] = (dates - pd.Timestamp(0)).dt.days
        inputs[f"{name} weekday"], inputs[f"{name} month"] = dates.dt.weekday, dates.dt.month
    for name in task.units:
        inputs[name] = inputs[name].str.extract(r"([\d.]+)")[0].astype(float)
    for name in {*task.codes, *inputs.select_dtypes(exclude="number")}:
        inputs[name] = inputs[name].fillna(-1 if name in task.codes else "").astype(str)
    return inputs


def run_peer(task: Task, train: pd.DataFrame, test: pd.DataFrame, seed: int) -> tuple[float, float]:
    inputs = parse_inputs(task, train)
    numeric = list(inputs.select_dtypes("number"))
    if sys.argv[3] != "small":
        from catboost import CatBoostClassifier, CatBoostRegressor

        categorical = [name for name in inputs if name not in numeric]
        model = (CatBoostClassifier if task.is_classification else CatBoostRegressor)(
            cat_features=categorical,
            random_seed=seed,
            thread_count=1,
            silent=True,
            allow_writing_files=False,
        )
    else:
        encode = make_column_transformer(
            (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), numeric),
            remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        )
        regressor = TransformedTargetRegressor(
            MLPRegressor(random_state=seed), transformer=StandardScaler()
        )
        model = make_pipeline(
            encode, MLPClassifier(random_state=seed) if task.is_classification else regressor
        )
    start = time.process_time()
    model.fit(inputs, train[task.target])
    seconds = time.process_time() - start
    predicted = (model.predict_proba if task.is_classification else model.predict)(
        parse_inputs(task, test)
    )
    return compute_error(
        task, test[task.target], predicted, model.classes_ if task.is_classification else None
    ), seconds


def main() -> None:
    warnings.simplefilter("ignore")
    peer = "mlp" if sys.argv[3] == "small" else "catboost"
    print(f"| Table | ffwd's error | Seconds | {peer}'s | Seconds |\n" + "|---" * 5 + "|")
    rows = []
    for task in SUITES[sys.argv[3]]:
        table = read_table(Path(sys.argv[2]), task)
        train, test = table[table.index % 5 != 4], table[table.index % 5 == 4]
        row: list[float] = []
        for run, seeds in ((run_ffwd, 3), (run_peer, 1 if peer == "catboost" else 3)):
            runs = [run(task, train, test, seed) for seed in range(seeds)]
            row += map(statistics.median, zip(*runs, strict=True))
        rows.append(row)
        print("| {} | {:.4f} | {:.2f} | {:.4f} | {:.2f} |".format(task.name, *row), flush=True)
    errors = statistics.geometric_mean(row[0] / row[2] for row in rows)
    times = sum(row[1] for row in rows) / sum(row[3] for row in rows)
    print(f"Errors: {errors:.3f} in the geometric mean. Time: {times:.3f} in all.")


if __name__ == "__main__":
    main()
