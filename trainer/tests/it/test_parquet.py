"""Parquet as pyarrow writes and reads it. It is run as test_peers.py is."""

import datetime
import decimal
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import xgboost as xgb
from test_peers import model_of, predict, run, train


def parquet_gives_the_same_model_as_csv():
    expected = model_of("train.csv")
    frame = pd.read_csv("train.csv")
    for codec in ["none", "snappy", "gzip", "zstd", "lz4", "brotli"]:
        frame.to_parquet("t.parquet", compression=codec, row_group_size=5000)
        assert model_of("t.parquet") == expected, codec

    narrow = frame.astype({"month": "uint8", "temp": "float32", "wind_dir": "Int16", "dest": "category", "late": bool})
    narrow.set_axis(frame.index[::-1].to_list()).to_parquet("t.parquet", data_page_version="2.0")
    assert model_of("t.parquet") == expected
    assert np.array_equal(predict("t.parquet"), predict("train.csv"))

    frame.assign(nested=[[1, 2]] * len(frame)).iloc[:, [17, *range(17)]].to_parquet("t.parquet")
    assert model_of("t.parquet", "--exclude=nested") == expected
    assert "`nested` holds lists" in run("train", "--data=t.parquet", "--label=late", "--model=m", expect=[1]).stderr

    frame.to_parquet("by-origin", partition_cols=["origin"])
    in_order = frame.sort_values("origin", kind="stable")
    in_order[[*frame.columns.drop("origin"), "origin"]].to_csv("sorted.csv", index=False)
    assert model_of("by-origin") == model_of("sorted.csv")

    frame.loc[7000, "temp"] = np.inf
    frame.to_parquet("t.parquet", row_group_size=5000)
    refusal = run("train", "--data=t.parquet", "--label=late", "--model=m", expect=[1]).stderr
    assert "t.parquet, row 7001, column `temp`: the value is infinite" in refusal


def row_groups_of_any_size_keep_their_order_and_their_first_error():
    # With 300 columns a batch has about 3,500 rows, so the larger groups are read in slices.
    frame = pd.DataFrame(np.random.default_rng(1).integers(9, size=(20_000, 300)), dtype=float).add_prefix("x")
    frame.to_csv("t.csv", index=False)
    options = ["--label=x0", "--rounds=1", "--param=subsample=0.5", "--model=m"]
    run("train", "--data=t.csv", *options)
    expected = Path("m").read_bytes()

    def write_parts():
        Path("parts").mkdir(exist_ok=True)
        for start, end, group in [(0, 900, 200), (900, 16_000, 11_000), (16_000, 20_000, 4000)]:
            frame[start:end].to_parquet(f"parts/{start:05}", row_group_size=group, index=False)

    write_parts()
    for threads in (1, 2, 7):
        run("train", "--data=parts", f"--threads={threads}", *options)
        assert Path("m").read_bytes() == expected, threads

    frame.loc[5000, "x0"], frame.loc[9000, "x299"], frame.loc[16_000, "x1"] = np.nan, np.inf, np.inf
    for first_error in ("row 4101, column `x0`: the label is missing", "row 8101, column `x299`: the value is inf"):
        write_parts()
        for threads in (1, 2, 7):
            refusal = run("train", "--data=parts", f"--threads={threads}", *options, expect=[1]).stderr
            assert f"00900, {first_error}" in refusal, refusal
        frame.loc[5000, "x0"] = 1


def parquet_types_read_as_their_text():
    moment = datetime.datetime(1969, 7, 20, 20, 17, 40)
    columns = {
        "big": (pa.uint64(), 2**64 - 1, "18446744073709551615"),
        "price": (pa.decimal128(20, 3), decimal.Decimal("-0.05"), "-0.050"),
        "half": (pa.float16(), np.float16(1.5), "1.5"),
        "flag": (pa.bool_(), True, "true"),
        "day": (pa.date32(), moment.date(), "1969-07-20"),
        "millis": (pa.timestamp("ms"), moment, "1969-07-20 20:17:40"),
        "nanos": (pa.timestamp("ns"), moment, "1969-07-20 20:17:40"),
        "code": (pa.string(), "007", "007"),
    }
    arrays = {name: pa.array([value, None], kind) for name, (kind, value, _) in columns.items()}
    for as_spark_does in (False, True):
        table = pa.table(arrays | {"y": [1, 2]})
        pq.write_table(table, "t.parquet", use_deprecated_int96_timestamps=as_spark_does)
        train("t.parquet", "y")
        assert xgb.Booster(model_file="model.json").feature_types == ["float"] * 8
        predict("t.parquet", *(f"--keep={name}" for name in columns))
        rows = [line.split(",")[1:] for line in Path("out.csv").read_text().splitlines()[1:]]
        assert rows == [[text for *_, text in columns.values()], [""] * len(columns)], rows


def damaged_parquet_is_refused_without_a_crash():
    pd.read_csv("train.csv", nrows=60).to_parquet("t.parquet", compression="none")
    whole, random, refused = Path("t.parquet").read_bytes(), np.random.default_rng(1), 0
    for _ in range(150):
        damaged = bytearray(whole)
        for position in random.integers(len(whole), size=4):
            damaged[position] = random.integers(256)
        Path("t.parquet").write_bytes(damaged)
        refused += run("train", "--data=t.parquet", "--label=late", "--model=m", "--rounds=1", expect=[0, 1]).returncode
    assert refused > 30

    # The library's decoder trusts the lengths in this encoding.
    encoding = {"use_dictionary": False, "column_encoding": {"x": "DELTA_LENGTH_BYTE_ARRAY"}}
    table = pa.table({"x": ["<", ">"], "late": [0, 1]})
    pq.write_table(table, "t.parquet", compression="none", write_statistics=False, **encoding)
    damaged = bytearray(Path("t.parquet").read_bytes())
    first_length = damaged.index(b"\x80\x01\x04\x02\x02") + 4
    damaged[first_length] = 100
    Path("t.parquet").write_bytes(damaged)
    assert "it is damaged" in run("train", "--data=t.parquet", "--label=late", "--model=m", expect=[1]).stderr


def dates_large_integers_and_na_are_the_same_as_in_csv():
    random = np.random.default_rng(1)
    steps = random.integers(0, 50, (3000, 5))
    start = pd.Timestamp("2024-03-30")
    frame = pd.DataFrame(
        {
            "day": (start + pd.to_timedelta(steps[:, 0], "D")).date,
            "moment": start + pd.to_timedelta(steps[:, 1] * 1500, "ms"),
            # Summer time begins among these.
            "zoned": (start + pd.to_timedelta(steps[:, 2], "h")).tz_localize("UTC").tz_convert("Europe/Berlin"),
            "clock": (start + pd.to_timedelta(steps[:, 4] * 901, "s")).time,
            "code": 10**18 + steps[:, 3],
            "region": np.array(["NA", "EU", None])[steps[:, 4] % 3],
            "late": (steps[:, :4].sum(axis=1) + 20 * (steps[:, 4] % 3) > 120) * 1,
        }
    )
    frame.loc[::7, "moment"] = pd.NaT
    frame.to_csv("t.csv", index=False)
    expected = model_of("t.csv")
    booster = xgb.Booster(model_file="model.json")
    times = ["day__days", "moment__seconds", "zoned__seconds", "clock__seconds"]
    assert booster.feature_names == [*times, "code__offset", "region"]
    assert len(booster.get_score()) == 6
    for as_spark_does in (False, True):
        frame.to_parquet("t.parquet", row_group_size=700, use_deprecated_int96_timestamps=as_spark_does)
        assert model_of("t.parquet") == model_of("t.parquet", "--workers=2") == expected
        assert np.array_equal(predict("t.parquet"), predict("t.csv"))

    pd.DataFrame({"region": ["EU", "NA", None] * 10, "y": [10, 90, 40] * 10}).to_parquet("t.parquet")
    train("t.parquet", "y", eta=1, reg_lambda=0)
    np.testing.assert_allclose(predict("t.parquet")[:3], [10, 90, 40], rtol=1e-5)
    pd.DataFrame({"region": ["EU", "NA"] * 10, "x": [1, 2] * 10}).to_parquet("t.parquet")
    assert train("t.parquet", "region", "--objective=binary:logistic")["classes"] == ["EU", "NA"]


def a_duration_is_the_same_in_any_unit_and_in_csv():
    seconds = np.random.default_rng(1).integers(-100_000, 200_000, 600)
    frame = pd.DataFrame({"wait": pd.to_timedelta(seconds, "s"), "late": (seconds % 90_000 > 40_000) * 1})
    frame.loc[::7, "wait"] = pd.NaT
    frame.to_csv("t.csv", index=False)
    expected = model_of("t.csv")
    assert xgb.Booster(model_file="model.json").feature_names == ["wait__seconds"]
    for unit in ("s", "ms", "us", "ns"):
        frame.astype({"wait": f"timedelta64[{unit}]"}).to_parquet("t.parquet")
        assert model_of("t.parquet") == expected, unit
        assert np.array_equal(predict("t.parquet"), predict("t.csv")), unit

    skew = np.tile(np.arange(-5, 3), 10)
    pd.DataFrame({"skew": pd.to_timedelta(skew, "ms"), "y": skew}).to_parquet("t.parquet")
    train("t.parquet", "y", eta=1, reg_lambda=0)
    np.testing.assert_allclose(predict("t.parquet"), skew, atol=1e-3)


def durations_that_count_as_numbers_need_one_unit():
    seconds = np.arange(40) % 8
    frame = pd.DataFrame({"wait": pd.to_timedelta(seconds, "s"), "x": seconds})
    Path("parts").mkdir()
    for unit in ("ms", "ns"):
        frame.astype({"wait": f"timedelta64[{unit}]"}).to_parquet(f"parts/{unit}.parquet")
    refusal = "parts/ns.parquet stores the durations of `wait` in another unit"
    for data in (["--data=parts"], ["--data=parts/ms.parquet", "--eval=parts/ns.parquet"]):
        assert refusal in run("train", *data, "--label=wait", "--model=m", expect=[1]).stderr
    train("parts/ns.parquet", "wait", "--eval=parts/ns.parquet")

    train("parts", "x", eta=1, reg_lambda=0)
    np.testing.assert_allclose(predict("parts"), np.tile(seconds, 2), atol=1e-3)
    frame.assign(wait=seconds).to_parquet("parts/ns.parquet")
    assert refusal in run("train", "--data=parts", "--label=x", "--model=m", expect=[1]).stderr


def sparks_vectors_are_a_feature_for_each_element():
    values = np.random.default_rng(1).integers(0, 3, (600, 4)).astype(float)
    late = (values @ [1, 2, 3, 4] > 9) * 1

    def vector(row, elements):
        if row % 50 == 0:
            return None
        if row % 2:
            return {"type": 1, "size": None, "indices": None, "values": elements.tolist()}
        indices = np.flatnonzero(elements)
        return {"type": 0, "size": 4, "indices": indices.tolist(), "values": elements[indices].tolist()}

    vectors = [vector(row, elements) for row, elements in enumerate(values)]
    values[::50] = np.nan
    pd.DataFrame(values).add_prefix("v_").assign(late=late).to_csv("t.csv", index=False)
    expected = model_of("t.csv")

    def write(name, rows, nullable):
        lists = [pa.list_(pa.field("element", kind, nullable)) for kind in (pa.int32(), pa.float64())]
        kind = pa.struct([("type", pa.int8()), ("size", pa.int32()), ("indices", lists[0]), ("values", lists[1])])
        pq.write_table(pa.table({"v": pa.array(vectors[rows], kind), "late": late[rows]}), name, row_group_size=250)

    Path("parts").mkdir()
    write("parts/0", slice(0, 0), nullable=False)
    write("parts/1", slice(0, 301), nullable=False)
    write("parts/2", slice(301, 600), nullable=True)
    assert model_of("parts") == model_of("parts", "--feature=v", "--workers=2") == expected
    assert np.array_equal(predict("parts"), predict("t.csv"))
    assert model_of("parts", "--exclude=v_1") == model_of("t.csv", "--exclude=v_1")

    vectors[401]["values"].append(1.0)
    write("parts/2", slice(301, 600), nullable=True)
    refusal = run("train", "--data=parts", "--label=late", "--model=m", expect=[1]).stderr
    assert "parts/2, row 101: a vector has 5 elements, and the first one 4" in refusal, refusal


def a_binary_column_is_named_as_one():
    pq.write_table(pa.table({"key": [b"a", b"\xc8\x01"], "x": [1, 2], "late": [0, 1]}), "t.parquet")
    refusal = run("train", "--data=t.parquet", "--label=late", "--model=m", expect=[1]).stderr
    assert "row 2, column `key`: the column holds binary data" in refusal and "--exclude" in refusal


def predictions_are_written_with_their_types():
    kept = {"id": [2**60, 7], "price": [1.5, None], "zip": ["007", "12"], "digits": ["1", "2"], "note": ["=1+1", None]}
    moments = pd.to_datetime(["2024-01-31 13:05:00.25", None]).as_unit("us")
    kept |= {"flag": [True, False], "day": [datetime.date(2024, 1, 31), None], "at": moments}
    kept |= {"utc": moments.tz_localize("UTC")}
    frame = pd.DataFrame(kept | {"x": [1, 2], "y": [5, 9]})
    frame.to_parquet("t.parquet")
    train("t.parquet", "y", "--feature=x")
    keep = [f"--keep={name}" for name in kept]
    for name in ("out.parquet", "out.csv.gz"):
        run("predict", "--model=model.json", "--data=t.parquet", f"--out={name}", *keep)
    written = pd.read_parquet("out.parquet")
    pd.testing.assert_frame_equal(written[list(kept)], frame[list(kept)])
    assert written.prediction.equals(pd.read_csv("out.csv.gz").prediction.astype("float32"))


if __name__ == "__main__":
    globals()[sys.argv[2]]()
