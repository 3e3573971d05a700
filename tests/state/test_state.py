import datetime as dt
import json
import math
import os
import pickle
import struct
import tracemalloc
import zlib

import numpy as np
import pytest
from river import linear_model, preprocessing, time_series

import streamts as st
from streamts.base.compiled import Compiled
from streamts.state.container import VERSION
from tests.state.make_stored import XS, examples, outputs

NAMES = list(examples())
PREAMBLE = "<8sIQQI"


@pytest.fixture(scope="module")
def models():
    return examples()


def split(data):
    """The header and payload, read as docs/stored-format.md describes."""
    *_, header_size, payload_size, _ = struct.unpack_from(PREAMBLE, data)
    body = data[32:-4]
    assert len(body) == header_size + payload_size
    text = zlib.decompress(body[:header_size]) if body.startswith(b"x") else body[:header_size]
    return json.loads(text), bytearray(body[header_size:])


def join(header, payload, version=VERSION):
    text = json.dumps(header, separators=(",", ":")).encode()
    text = text if len(text) <= 16_384 else zlib.compress(text, 1)
    sizes = len(text), len(payload)
    body = struct.pack(PREAMBLE, b"STREAMTS", version, *sizes, zlib.crc32(text)) + text + payload
    return body + struct.pack("<I", zlib.crc32(body))


def parts_of(header):
    return header["model"][1]


def with_value(data, field, value):
    """`data` with one field of its first state changed, and a checksum that fits."""
    header, payload = split(data)
    at = parts_of(header)["values"]["array"][2]
    for name, shape in parts_of(header)["fields"]["dict"].items():
        if name == field:
            struct.pack_into("<d", payload, at, value)
            return join(header, payload)
        at += 8 * math.prod(shape)
    raise KeyError(field)


def learn(model, t):
    x, y = {"temp": float(t % 3)}, 100.0 + t
    if isinstance(model, st.Panel):
        time = 29 if model.aggregate else f"2025-04-{t + 1:02}"  # 29 is the open step of the sums
        model.process({"unique_id": "A", "ds": time, "y": y} | x, XS[: model.horizon])
    else:
        model.learn_one(x=x, y=y)


@pytest.mark.parametrize("name", NAMES)
def test_a_loaded_model_carries_on_identically(name):
    model = examples()[name]
    data = st.dumps(model)
    assert data == st.dumps(model) == join(*split(data))
    first, second, idle = st.loads(data), st.loads(bytearray(data)), st.loads(data)
    for t in range(10):
        for each in (model, first, second):
            learn(each, t)
    assert outputs(first) == outputs(second) == outputs(model)
    assert st.dumps(first) == st.dumps(second) == st.dumps(model) != data
    assert st.dumps(idle) == data


def test_attributes_and_odd_feature_names_are_kept():
    model = st.RLSRegressor()
    model.learn_one({0: 1.0, ("a", 1): 2.0, "é\n": 3.0, None: 4.0}, 1.0)
    st.dumps(model)
    model.notes = {"on": dt.date(2025, 1, 1), 2: (math.inf, {3}), "by": dt.timedelta(hours=1)}
    model.table = np.arange(6).reshape(2, 3).T
    loaded = st.loads(st.dumps(model))
    assert (loaded.weights, loaded.notes) == (model.weights, model.notes)
    np.testing.assert_array_equal(loaded.table, model.table)


def test_a_fitted_anfis_keeps_its_history():
    X = np.random.default_rng(0).normal(size=(60, 2))
    model = st.ANFISRegressor(init="grid", epochs=3)
    st.dumps(model)
    model.fit(X, X[:, 0] * X[:, 1])
    loaded = st.loads(st.dumps(model))
    assert loaded.training_history_ == model.training_history_
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


def test_the_order_of_fields_does_not_matter(models):
    model = models["SNARIMAX"]
    header, payload = split(st.dumps(model))
    fields, start = parts_of(header)["fields"]["dict"], parts_of(header)["values"]["array"][2]
    ends = np.cumsum([8 * math.prod(shape) for shape in fields.values()])
    pieces = np.split(np.frombuffer(payload[start:], np.uint8), ends[:-1])
    parts_of(header)["fields"]["dict"] = dict(reversed(fields.items()))
    data = join(header, payload[:start] + b"".join(map(bytes, reversed(pieces))))
    for _ in range(2):
        assert st.dumps(st.loads(data)) == st.dumps(model)


@pytest.mark.parametrize("name", ["SeasonalNaive", "Panel"])
def test_any_truncation_or_changed_byte_is_refused(models, name):
    data = st.dumps(models[name])
    st.loads(data)
    for i in range(len(data)):
        with pytest.raises(st.StateError, match="truncated"):
            st.loads(data[:i])
        with pytest.raises(st.StateError):
            st.loads(data[:i] + bytes([data[i] ^ 1]) + data[i + 1 :])
    with pytest.raises(st.StateError, match="altered"):
        st.loads(data + b"\n")


def test_newer_state_and_other_files_are_named(models):
    header, payload = split(st.dumps(models["SNARIMAX"]))
    with pytest.raises(st.StateError, match="version 99, which is newer"):
        st.loads(join(header, payload, version=99))
    with pytest.raises(st.StateError, match="not streamts state"):
        st.loads(pickle.dumps(models["SNARIMAX"]))
    with pytest.raises(TypeError, match="use load"):
        st.loads("model.state")


@pytest.mark.parametrize("value", [-1, 4, 0.5, math.nan, 1e300])
def test_an_index_out_of_range_is_refused(models, value):
    data = st.dumps(models["SeasonalNaive"])
    st.loads(data)
    with pytest.raises(st.StateError, match=r"season\.newest is out of range"):
        st.loads(with_value(data, "season.newest", value))


@pytest.mark.parametrize(("field", "value"), [("strays", 99), ("style", 99), ("head", math.nan)])
def test_a_panels_rows_are_checked_too(models, field, value):
    with pytest.raises(st.StateError, match="out of range"):
        st.loads(with_value(st.dumps(models["Panel"]), field, value))


def set_in(*path):
    def edit(header):
        node = parts_of(header)
        for name in path[:-2]:
            node = node[name]
        node[path[-2]] = path[-1]

    return edit


@pytest.mark.parametrize(
    ("name", "edit", "cause"),
    [
        ("SNARIMAX", lambda header: header["model"].__setitem__(0, "Popen"), "holds a Popen"),
        ("SNARIMAX", set_in("attributes", "dict", "_state", []), "sets SNARIMAX._state"),
        ("SNARIMAX", set_in("attributes", "dict", "forecast", 1), "sets SNARIMAX.forecast"),
        ("SNARIMAX", set_in("settings", "dict", "p", 3), "do not fit"),
        ("SNARIMAX", set_in("settings", "dict", "p", -1), "p must be"),
        ("SNARIMAX", set_in("settings", {"call": []}), "unknown kind"),
        ("SNARIMAX", set_in("values", "array", 1, [10**12]), "does not match its payload"),
        ("SNARIMAX", set_in("values", "array", 1, [3]), "values of shape"),
        ("SNARIMAX", set_in("values", "array", 0, "O"), "cannot be loaded"),
        ("Panel", set_in("keys", ["A", "A"]), "keys do not match"),
        ("Panel", set_in("zones", ["Mars/Olympus"]), "not a time zone"),
    ],
)
def test_a_header_that_does_not_fit_is_refused(models, name, edit, cause):
    header, payload = split(st.dumps(models[name]))
    edit(header)
    with pytest.raises(st.StateError, match=cause):
        st.loads(join(header, payload))


def test_a_small_file_cannot_ask_for_gigabytes(models):
    header, payload = split(st.dumps(models["SNARIMAX"]))
    parts_of(header)["settings"]["dict"] |= {"m": 1_000_000, "sd": 1}
    parts_of(header)["features"] = {"tuple": list(range(1_000))}
    tracemalloc.start()
    with pytest.raises(st.StateError, match="too few values"):
        st.loads(join(header, payload))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6


FOREIGN = {
    "LinearRegression": st.SNARIMAX(1, 0, 0, regressor=linear_model.LinearRegression()),
    "StandardScaler": preprocessing.StandardScaler() | st.SNARIMAX(1, 0, 0),
    "MinMaxScaler": st.Conformal(preprocessing.MinMaxScaler() | st.SNARIMAX(1, 0, 0), 2),
    "river.*HoltWinters": st.Ensemble([st.SeasonalNaive(), time_series.HoltWinters(0.5)]),
}


@pytest.mark.parametrize("name", FOREIGN)
def test_a_foreign_part_needs_consent_both_ways(name, monkeypatch):
    model = FOREIGN[name].clone()
    for t in range(30):
        model.learn_one(y=t % 3 / 3, x={"temp": float(t % 2)})
    with pytest.raises(st.StateError, match=f"{name}.*allow_pickle"):
        st.dumps(model)
    data = st.dumps(model, allow_pickle=True)
    loaded = st.loads(data, allow_pickle=True)
    for each in (model, loaded):
        each.learn_one(y=0.5, x=XS[0])
    assert outputs(loaded) == outputs(model)

    monkeypatch.delattr(pickle, "loads")
    with pytest.raises(st.StateError, match=f"{name}.*allow_pickle"):
        st.loads(data)


def test_a_subclass_of_ours_is_foreign():
    subclass = type("SeasonalNaive", (st.SeasonalNaive,), {"__module__": __name__})
    assert issubclass(subclass, Compiled)
    with pytest.raises(st.StateError, match=r"test_state\.SeasonalNaive is not part"):
        st.dumps(subclass())


def test_a_failed_save_leaves_the_old_file(models, tmp_path, monkeypatch):
    path = tmp_path / "model.state"
    st.save(models["SNARIMAX"], path)

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*model\.state"):
        st.save(models["Panel"], path)
    with pytest.raises(st.StateError):
        st.save(FOREIGN["StandardScaler"], path)
    assert outputs(st.load(path)) == outputs(models["SNARIMAX"])
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs links and file modes")
def test_saving_keeps_a_link_and_the_files_mode(models, tmp_path):
    path, link = tmp_path / "model.state", tmp_path / "latest"
    path.touch(0o600)
    link.symlink_to(path)
    st.save(models["SeasonalNaive"], link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert path.read_bytes() == st.dumps(models["SeasonalNaive"])


def test_errors_name_the_file(tmp_path):
    (tmp_path / "empty.state").touch()
    with pytest.raises(st.StateError, match=r"empty\.state.*truncated"):
        st.load(tmp_path / "empty.state")
    with pytest.raises(OSError, match="not a regular file"):
        st.save(st.SeasonalNaive(), tmp_path)
