"""Tests that `nn` rejects mappings, sparse arrays, dates, masked entries and reordered columns."""

import datetime
from collections import UserDict, deque

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import nn
from autograd_core import Value

SEQUENCE_FUNCTIONS = {
    "Neuron": nn.Neuron(2),
    "MLP": nn.MLP(2, [1]),
    "Sequential": nn.Sequential(nn.Standardize().fit(np.eye(2))),
    "Embedding": nn.Embedding(3, 2),
    "signals": lambda x: nn.Neuron(2).signals(x, 0),
    "mse_target": lambda target: nn.mse([1, 2], target),
    "cross_entropy_output": lambda output: nn.cross_entropy(output, 0),
    "weight_decay": nn.weight_decay(1),
    "weight_elimination": nn.weight_elimination(1),
    "nouts": lambda nouts: nn.MLP(2, nouts),
    "inputs": lambda inputs: nn.Network([(1, "y"), (2, "y")], inputs, ["y"]),
    "params": nn.SGD,
    "etas": lambda etas: nn.Rprop([Value(1)], etas=etas),
}


@pytest.mark.parametrize(
    "container",
    [frozendict({1: 0.0, 2: 0.0}), UserDict({1: 0.0, 2: 0.0}), pd.DataFrame({1: [0], 2: [0]})],
    ids=["frozendict", "UserDict", "DataFrame"],
)
@pytest.mark.parametrize("function_name", SEQUENCE_FUNCTIONS)
def test_mapping_is_rejected_as_sequence(function_name, container):
    with pytest.raises(TypeError, match="must be a sequence"):
        SEQUENCE_FUNCTIONS[function_name](container)


def test_row_of_data_frame_is_read_by_position():
    neuron = nn.Neuron(2, activation="linear")
    neuron.w[0].data, neuron.w[1].data, neuron.b.data = 1, 2, 0
    assert neuron(pd.DataFrame([[10.0, 20.0]]).iloc[0]).data == 50


DATES = pd.date_range("2024-01-01", periods=2)
INVALID_TABLES = {
    "mapping": (UserDict({0: 5.0, 1: 6.0}), "keys"),
    "mapping_rows": ([UserDict({0: 5.0})] * 2, "keys"),
    "sparse_array": (scipy.sparse.csr_array(np.ones((2, 1))), "toarray"),
    "sparse_matrix": (scipy.sparse.dok_matrix(np.ones((2, 1))), "toarray"),
    "dates_ns": (DATES.as_unit("ns").to_numpy()[:, None], "choose a unit"),
    "durations": (np.array([[1], [2]], "m8[ns]"), "choose a unit"),
    "deque_of_rows": (deque(np.array([[1], [2]], "m8[ns]")), "choose a unit"),
    "duration_scalars": ([[np.timedelta64(1, "D")], [2.0]], "choose a unit"),
    "object_array": (np.array([[np.timedelta64(1, "ns")], [2.0]], object), "choose a unit"),
    "python_dates": ([[datetime.date(2024, 1, day)] for day in (1, 2)], "choose a unit"),
    "date_column": (pd.DataFrame({"day": DATES}), "column 'day'.*choose a unit"),
    "zoned_column": (pd.DataFrame({"day": DATES.tz_localize("UTC")}), "column 'day'"),
    "period_column": (pd.DataFrame({"day": DATES.to_period("D")}), "column 'day'"),
    "categorical_column": (pd.DataFrame({"day": pd.Categorical(DATES)}), "column 'day'"),
}
X = [[0.0], [1.0]]
TABLE_FUNCTIONS = {
    "fit_X": lambda table: nn.fit(nn.Neuron(1), table, [0, 1]),
    "fit_y": lambda table: nn.fit(nn.Neuron(1), X, table),
    "fit_validation": lambda table: nn.fit(nn.Neuron(1), X, [0, 1], validation=(table, [0, 1])),
    "sample_weight": lambda table: nn.fit(nn.Neuron(1), X, [0, 1], sample_weight=table),
    "predict": nn.Neuron(1).predict,
    "Standardize": nn.Standardize().fit,
    "minimize": lambda table: nn.minimize(sum, table),
    "Classifier": lambda table: nn.Classifier().fit(table, [0, 1]),
    "Regressor_y": lambda table: nn.Regressor().fit(X, table),
}


@pytest.mark.parametrize("table_name", INVALID_TABLES)
@pytest.mark.parametrize("function_name", TABLE_FUNCTIONS)
def test_mapping_sparse_or_datetime_table_is_rejected(function_name, table_name):
    table, message = INVALID_TABLES[table_name]
    with pytest.raises(ValueError, match=message):
        TABLE_FUNCTIONS[function_name](table)


def test_regressor_rejects_dates_and_accepts_day_counts():
    dates = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=30)})
    days = (dates - dates["day"][0]) / np.timedelta64(1, "D")
    regressor = nn.Regressor((), 0).fit(days, np.arange(30.0))
    assert regressor.predict(days[10:11]) == pytest.approx([10], abs=0.5)
    with pytest.raises(ValueError, match="column 'day'"):
        regressor.predict(dates)
    with pytest.raises(TypeError, match="choose a unit"):
        nn.Neuron(1)(np.array([1], "M8[ns]"))


# Column names and masks

DATA_FRAME = pd.DataFrame({"age": [20.0, 40.0, 30.0], "pay": [1.0, 3.0, 9.0]})
REORDERED_FRAME = DATA_FRAME[["pay", "age"]]
LABELS = np.array([0, 1, 1])


def fit_mlp(table):
    model = nn.MLP(2, [2, 1], seed=0)
    nn.fit(model, table, LABELS, epochs=1)
    return model


def get_second_row(table):
    return getattr(table, "iloc", table)[1]


# Each function fits a model or a scaler to `table`, and applies it to `new_table`.
FIT_AND_APPLY_FUNCTIONS = {
    "predict": lambda table, new_table: fit_mlp(table).predict(new_table),
    "classify": lambda table, new_table: fit_mlp(table).classify(new_table),
    "refit": lambda table, new_table: nn.fit(fit_mlp(table), new_table, LABELS, epochs=1),
    "validation_X": lambda table, new_table: nn.fit(
        fit_mlp(table), table, LABELS, validation=(new_table, LABELS), epochs=1
    ),
    "validation_y": lambda table, new_table: nn.fit(
        nn.MLP(1, [2]), LABELS, table, validation=(LABELS, new_table), epochs=1
    ),
    "prune": lambda table, new_table: nn.prune(fit_mlp(table), new_table, LABELS, keep=3),
    "autosize": lambda table, new_table: nn.autosize(table, LABELS, (new_table, LABELS), 10),
    "plot_boundary": lambda table, new_table: nn.plot_boundary(fit_mlp(table), new_table, LABELS),
    "transform": lambda table, new_table: nn.Standardize().fit(table).transform(new_table),
    "inverse_transform": lambda table, new_table: (
        nn.Whiten().fit(table).inverse_transform(new_table)
    ),
    "Sequential_predict": lambda table, new_table: nn.Sequential(
        nn.Standardize().fit(table), nn.Neuron(2)
    ).predict(new_table),
    "Sequential_fit": lambda table, new_table: nn.fit(
        nn.Sequential(fit_mlp(table)), new_table, LABELS, epochs=1
    ),
    "call_on_row": lambda table, new_table: fit_mlp(table)(get_second_row(new_table)),
    "signals": lambda table, new_table: fit_mlp(table).signals(get_second_row(new_table), 0),
    "Classifier": lambda table, new_table: (
        nn.Classifier().fit(table, LABELS).model_.predict(new_table)
    ),
}


@pytest.mark.parametrize("function_name", FIT_AND_APPLY_FUNCTIONS)
def test_reordered_columns_are_rejected(function_name):
    with pytest.raises(ValueError, match="columns"):
        FIT_AND_APPLY_FUNCTIONS[function_name](DATA_FRAME, REORDERED_FRAME)


@pytest.mark.parametrize("function_name", FIT_AND_APPLY_FUNCTIONS)
@pytest.mark.parametrize(
    "convert_table", [lambda table: table, list], ids=["array", "list_of_rows"]
)
def test_masked_entries_are_rejected(function_name, convert_table):
    masked_table = np.ma.masked_equal(DATA_FRAME.to_numpy(), 40)
    with pytest.raises(ValueError, match="masked"):
        FIT_AND_APPLY_FUNCTIONS[function_name](DATA_FRAME.to_numpy(), convert_table(masked_table))


def test_column_names_persist_until_fit_renames_them(tmp_path):
    model = fit_mlp(DATA_FRAME)
    nn.fit(model, DATA_FRAME.to_numpy(), LABELS, epochs=1)
    model.save(tmp_path / "net.json")
    with pytest.raises(ValueError, match="columns"):
        nn.load(tmp_path / "net.json").predict(REORDERED_FRAME)

    renamed_frame = DATA_FRAME.add_prefix("my ")
    numbered_frame = pd.DataFrame(DATA_FRAME.to_numpy())
    nn.fit(model, renamed_frame, LABELS, epochs=1)
    assert model.predict(renamed_frame).tolist() == model.predict(numbered_frame).tolist()
    with pytest.raises(ValueError, match="columns"):
        model.predict(DATA_FRAME)


def test_reordered_columns_are_rejected_in_rows_and_targets():
    two_output_model = nn.MLP(1, [2])
    nn.fit(two_output_model, LABELS, DATA_FRAME, epochs=1)
    for pass_reordered_columns in (
        lambda: fit_mlp(DATA_FRAME).predict([REORDERED_FRAME.iloc[0]]),
        lambda: fit_mlp(DATA_FRAME)(next(REORDERED_FRAME.itertuples(index=False))),
        lambda: nn.fit(two_output_model, LABELS, REORDERED_FRAME, epochs=1),
    ):
        with pytest.raises(ValueError, match="columns"):
            pass_reordered_columns()
    with pytest.raises(TypeError, match="dict"):
        fit_mlp(DATA_FRAME)({0: 1.0, 1: 2.0})


def test_reordered_numbered_columns_are_rejected():
    numbered_frame = pd.DataFrame(DATA_FRAME.to_numpy())
    for model in (nn.Regressor().fit(numbered_frame, LABELS), fit_mlp(numbered_frame)):
        with pytest.raises(ValueError, match="columns"):
            model.predict(numbered_frame[[1, 0]])


# Validation at the API boundary


@pytest.mark.parametrize(
    ("call_api", "expected_names"),
    [
        (lambda X, y: nn.fit(nn.Neuron(1), X, y, epochs=1), ["X", "y"]),
        (
            lambda X, y: nn.fit(nn.Neuron(1), X, y, epochs=1, validation=(X, y)),
            ["X", "y", "validation X", "validation y"],
        ),
        (lambda X, y: nn.Neuron(1).predict(X), ["X"]),
    ],
    ids=["fit", "fit_with_validation", "predict"],
)
def test_each_table_is_validated_once(call_api, expected_names, monkeypatch):
    validated_names = []
    monkeypatch.setattr("nn.data.validate_table", lambda data, name: validated_names.append(name))
    call_api(X, [0, 1])
    assert validated_names == expected_names
