import gzip
import os
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import scalers
from tests.support.files import names, read, scale, write, write_days


def groups(source, key):
    table = scalers.fit(source, scalers.Standard(["x"], by=[key])).parameters.drop_nulls("group")
    return {group[key]: center for group, center in table["group", "center"].rows()}


def test_markers_checksums_and_unfinished_jobs_are_not_data():
    write("in/day=1/part-0.parquet", {"x": [10, 14]})
    write("in/_temporary/0/part-0.parquet", {"x": [1000]})
    for name in ("_SUCCESS", "_metadata", "day=1/.part-0.crc", "day=1_$folder$"):
        Path("in", name).write_text("no")
    assert scale()["x"].to_pylist() == [-1, 1]
    assert names("out") == ["_SUCCESS", "day=1/part-0.parquet"]


@pytest.mark.parametrize(
    ("source", "file"),
    [
        ("in", "_day=1/part-0.parquet"),
        ("_work/in", "a.parquet"),
        ("in", "000000_0"),
        ("run[1]", "*.parquet"),
        ("größe 1", "a%20b?.parquet"),
        ("in", "latin-\udce9.parquet"),
    ],
)
def test_odd_names_are_read_and_kept(source, file):
    write(f"{source}/{file}", {"x": [10, 14]})
    write("run1/other.parquet", {"x": [1000]})
    scalers.transform(source, "out", scalers.fit(source))
    assert read(f"out/{file}")["x"].to_pylist() == [-1, 1]


@pytest.mark.parametrize(
    "folders",
    [
        {"__HIVE_DEFAULT_PARTITION__": None, "": ""},
        {"007": "007", "7": "7"},
        {"caf%E9": r"caf\xe9", "caf%E8": r"caf\xe8", "th\udce9": r"th\xe9"},
        {"S%C3%A3o%20Paulo": "São Paulo", "10%3A00": "10:00", "a+b=c": "a+b=c"},
    ],
)
def test_keys_are_unescaped_text_and_folders_keep_their_names(folders):
    for number, folder in enumerate(folders):
        write(f"in/k={folder}/part.parquet", {"x": [number - 1, number + 1]})
    assert groups("in", "k") == {key: number for number, key in enumerate(folders.values())}
    assert scale("in", scalers.Standard(by=["k"]))["x"].to_pylist() == [-1, 1] * len(folders)
    assert names("out") == sorted(["_SUCCESS", *names("in")])


def test_a_folder_name_that_is_not_utf8_can_be_reported():
    write("in/k=a/part.parquet", {"x": [1]})
    expiring = write("in/k=th\udce9/part.parquet", {"x": [3]})
    fitted = scalers.fit("in")
    scalers.transform("in", "out", fitted)
    expiring.unlink()
    assert scalers.transform("in", "out", fitted).reports["stale_kept"] == {r"k=th\udce9": 1}


def test_a_key_counts_wherever_it_stands_in_the_path():
    write("in/day=1/batch/part.parquet", {"x": [1, 3]})
    assert groups("in/day=1/batch/part.parquet", "day") == groups("in", "day") == {"1": 2}


def test_a_key_that_is_also_stored_appears_once_and_is_not_scaled():
    write("in/day=1/part.parquet", {"day": [1, 1], "x": [10, 14]})
    assert scale().to_pydict() == {"day": [1, 1], "x": [-1, 1]}


@pytest.mark.parametrize("days", [[7, 10], ["a", "b"], [date(2026, 1, 1), date(2026, 1, 2)], [False, True]])
def test_folders_go_on_pruning_where_files_repeat_their_keys(days):
    pl.DataFrame({"day": days, "x": [1, 2]}).write_parquet("in", partition_by="day")
    literal = {str: "'a'", date: "DATE '2026-01-01'"}.get(type(days[0]), days[0])
    assert scalers.fit("in", scalers.Standard(["x"]), where=f"day = {literal}").result.files == 1


def test_sources_that_overlap_count_each_file_once():
    write_days("in", [1, 2, 3])
    assert (
        scalers.fit(["in/day=02", "in", Path("in/day=01/part.parquet")]).artifact_id
        == scalers.fit("in").artifact_id
    )


def test_a_pattern_is_expanded_only_if_no_such_path_exists():
    write_days("in", [1, 2, 13])
    assert scalers.fit("in/day=0*").result.files == 2
    with pytest.raises(scalers.DataError, match="matches nothing"):
        scalers.fit("in/month=*")


@pytest.mark.parametrize(
    ("pattern", "days"),
    [
        ("run[1]/*/*.parquet", [1, 2, 13]),
        ("run[1]/**/part.parquet", [1, 2, 13]),
        ("run[1]/**", [1, 2, 13]),
        ("*/day=?3", [13]),
        ("run*/day=0[12]/*", [1, 2]),
        ("run*/_temp*/*.parquet", [99]),
    ],
)
def test_a_pattern_passes_over_what_is_hidden(pattern, days):
    for day in (1, 2, 13):
        write(f"run[1]/day={day:02}/part.parquet", {"x": [day]})
    for hidden in ("_temporary/part.parquet", ".tmp-day=03/part.parquet", "day=01/.part.parquet"):
        write(f"run[1]/{hidden}", {"x": [99]})
    fitted = scalers.fit(pattern)
    assert (fitted.result.files, fitted.parameters["center"][0]) == (len(days), pytest.approx(np.mean(days)))


def test_the_folders_that_a_pattern_matches_prune_and_decide():
    write("in/day=1/part.parquet", {"day": [2], "x": [1]})
    write("in/day=2/part.parquet", {"day": [2], "x": [2]})
    for pattern in ("in/*", "in/*/*.parquet"):
        assert scalers.fit(pattern, where="day = 2").result.files == 1
        with pytest.raises(scalers.DataError, match="its folder says '1'"):
            scalers.fit(pattern, where="day = 1")


def test_a_file_that_links_lead_to_is_read_once():
    write_days("in", [1, 2])
    write("in/.tmp-day=1/part.parquet", {"x": [1000]})
    expected = scalers.fit(["in/day=01", "in/day=02"])
    os.symlink("day=02", "in/latest")
    os.symlink("day=01", "in/day=00")
    os.symlink("part.parquet", "in/day=01/copy.parquet")
    for source in ("in", "in/*", "in/*/*.parquet", ["in/latest", "in/day=01", "in/day=02"]):
        assert scalers.fit(source).artifact_id == expected.artifact_id
    assert scalers.transform("in", "out", expected, where="day < 2").files == 1
    scalers.transform("in", "out", expected)
    assert [name for name in names("out") if "_SUCCESS" not in name] == [
        "day=01/part.parquet",
        "day=02/part.parquet",
    ]


def test_of_two_links_to_one_folder_the_one_with_a_key_is_read():
    write("elsewhere/part.parquet", {"x": [1, 3]})
    os.mkdir("in")
    os.symlink("../elsewhere", "in/current")
    os.symlink("../elsewhere", "in/day=2")
    assert groups("in", "day") == {"2": 2}


def test_folders_that_link_to_each_other_are_refused():
    write_days("in", [1, 2])
    os.symlink("../day=02", "in/day=01/next")
    os.symlink("../day=01", "in/day=02/previous")
    for source in ("in", "in/**/*.parquet"):
        with pytest.raises(scalers.StorageError, match="links to a folder that holds it"):
            scalers.fit(source)


@pytest.mark.parametrize(
    ("folders", "where", "missing"),
    [
        (
            "day=2026-02-26 day=2026-02-28 day=2026-03-03",
            None,
            "day=2026-02-27, day=2026-03-01 to 2026-03-02",
        ),
        ("day=20260131 day=20260202", None, "day=20260201"),
        ("day=03 day=04 day=09", "day BETWEEN 1 AND 6", "day=01 to 02, day=05 to 06"),
        ("day=1 day=4", "day < 5 AND day <> 2", "day=3"),
        ("m=1/d=30 m=1/d=31 m=3/d=1 m=3/d=3", None, "m=2, m=3/d=2"),
        ("id=1 id=9000000000", None, "id=2 to 8999999999"),
        ("shop=a shop=c", None, None),
    ],
)
def test_too_few_partitions_name_the_gaps(folders, where, missing):
    for folder in folders.split():
        write(f"in/{folder}/part.parquet", {"x": [1]})
    with pytest.raises(scalers.DataError) as raised:
        scalers.fit("in", where=where, min_partitions=9)
    assert raised.value.message.endswith(f"9 required; missing: {missing}" if missing else "9 required")


@pytest.mark.parametrize(
    ("name", "separator"), [("it's.csv", ","), ("sales.tsv", "\t"), ("sales.csv.gz", ",")]
)
def test_the_hint_for_a_csv_file_converts_it(name, separator):
    lines = ["id,x", *(f"{row},1" for row in range(200)), "200,NA", "201,", "202,2.5"]
    text = "\n".join(lines).replace(",", separator).encode()
    Path(name).write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
    with pytest.raises(scalers.DataError, match="CSV") as raised:
        scalers.fit(name)
    exec(raised.value.hint.partition("Python: ")[2], {"polars": pl})
    assert scalers.fit("data.parquet", scalers.MinMax(["x"])).parameters["scale"][0] == 1.5


@pytest.mark.parametrize("content", [b"", b"PAR1", b"a,b\n1,2\n", "cut"])
def test_a_file_that_is_not_whole_parquet_is_named(content):
    good = write("in/a.parquet", {"x": [1, 2]})
    fitted = scalers.fit("in")
    Path("in/b.parquet").write_bytes(good.read_bytes()[:-20] if content == "cut" else content)
    for job in (lambda: scalers.fit("in"), lambda: scalers.transform("in", "out", fitted)):
        with pytest.raises(scalers.DataError, match=r"in/b\.parquet"):
            job()
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("marker", "folder", "kind"),
    [
        ("metadata/v1.metadata.json", "data/day=1", "Iceberg"),
        (".hoodie/hoodie.properties", "day=1", "Hudi"),
        ("_delta_log/0.json", "day=1", "Delta"),
        ("_delta_log/0.json", "Xk", "Delta"),
    ],
)
def test_a_table_format_is_never_read_as_plain_files(marker, folder, kind):
    write(f"in/table/{folder}/a.parquet", {"x": [1, 2]})
    write(f"in/table/{marker}", {"x": [1]})
    os.makedirs("links")
    os.symlink(f"../in/table/{folder}/a.parquet", "links/a.parquet")
    inside = f"in/table/{folder}"
    for source in ("in", "in/table", "in/*", "in/**/*.parquet", inside, f"{inside}/a.parquet", "links"):
        with pytest.raises(scalers.DataError, match=kind):
            scalers.fit(source)


def test_links_are_followed_but_not_in_circles():
    write_days("elsewhere", [1])
    write_days("in", [2])
    os.symlink("../elsewhere/day=01", "in/day=01")
    assert scalers.fit("in").result.files == 2
    os.symlink("..", "in/day=02/again")
    with pytest.raises(scalers.StorageError, match="links to a folder that holds it"):
        scalers.fit("in")


@pytest.mark.parametrize(
    ("source", "message"),
    [("nowhere", "does not exist"), ("empty", "no data file"), ("sales.csv", "scan_csv")],
)
def test_a_source_with_no_parquet(source, message):
    Path("empty").mkdir()
    Path("sales.csv").write_text("x\n1\n")
    with pytest.raises(scalers.DataError, match=message):
        scalers.fit(source)


def test_any_fsspec_store_serves_as_source_output_artifact_and_cache(tmp_path):
    import fsspec

    root, fs = f"memory://{tmp_path.name}", fsspec.filesystem("memory")
    fs.put(write_days("in", [1, 2]), f"{root}/in", recursive=True)
    scalers.fit(f"{root}/in", cache=f"{root}/cache", output=f"{root}/scaler.parquet")
    assert scalers.fit(f"{root}/in", cache=f"{root}/cache").result.files_skipped == 2
    assert [
        scalers.transform(f"{root}/in", f"{root}/out", f"{root}/scaler.parquet").files_skipped
        for _ in range(2)
    ] == [0, 2]
    fs.get(f"{root}/out", "copy", recursive=True)
    assert read("copy/day=01/part.parquet")["x"].to_pylist() == pytest.approx(scale()["x"].to_pylist()[:20])
