from pathlib import Path

import pytest

from tests.support.cli import as_json, scalers
from tests.support.files import read_all, write

CONFIG = """artifact = "größe.parquet"
[fit]
source = "in"
where = "day < 3 -- training days"
[transform]
source = "in"
output = "out"
[[step]]
method = "minmax"
columns = ["größe"]
feature_range = [-1, 1]
"""


@pytest.fixture(autouse=True)
def days():
    for day in range(4):
        write(f"in/day={day}/part.parquet", {"größe": [day]})


@pytest.mark.parametrize(
    "data", [CONFIG.encode(), CONFIG.replace("\n", "\r\n").encode("utf-8-sig")], ids=["plain", "windows"]
)
def test_one_file_serves_every_job(data):
    Path("c.toml").write_bytes(data)
    scalers("fit", "--config", "c.toml")
    scalers("transform", "--config", "c.toml")
    assert read_all("out")["größe"].to_pylist() == [-1, 0, 1, 2]


def test_a_flag_beats_the_file_but_where_is_anded():
    Path("c.toml").write_text(CONFIG)
    result = as_json("fit", "--config", "c.toml", "-o", "other.parquet", "--where", "day = 3 OR day = 2")
    assert (result["rows"], result["artifact"]) == (1, "other.parquet")
    assert "beside [[step]]" in scalers("fit", "--config", "c.toml", "--by", "day", code=2).stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "feature_range",
            "feature_rnge",
            "step 1: unknown key 'feature_rnge'\nhint: did you mean 'feature_range'?",
        ),
        ("feature_range", "n_quantiles", "it is an option of quantile"),
        ('"minmax"', '"min_max"', "did you mean 'minmax'"),
        ("[-1, 1]", '"-1, 1"', "feature_range cannot be '-1, 1'"),
        ("[transform]", "[tranform]", "did you mean 'transform'"),
        ("output", "ouptut", "did you mean 'output'"),
        (
            'output = "out"',
            "output = 5",
            "transform.output is wrong: Expected `str`, got `int`\nhint: write text in quotes",
        ),
        ('output = "out"', 'artifact = "a"', "belongs in the top of the file"),
        ('output = "out"', r'output = "data\train"', "forward slashes"),
        ('output = "out"', r'output = "C:\Users"', "forward slashes"),
        ("[[step]]", "[step]", "double brackets"),
        ('"minmax"', "“minmax”", "line 9"),
        ("[transform]", "[storage.s4]\n[transform]", "unknown key 's4'"),
    ],
)
def test_a_mistake_names_the_key_and_the_fix(old, new, message):
    Path("c.toml").write_text(CONFIG.replace(old, new))
    stderr = scalers("fit", "--config", "c.toml", code=2).stderr
    assert stderr.startswith("error: c.toml: ")
    assert message in stderr


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(encoding):
    Path("c.toml").write_text(CONFIG, encoding)
    assert "not UTF-8" in scalers("fit", "--config", "c.toml", code=2).stderr


def test_storage_options(s3):
    Path("c.toml").write_text(f'[storage.s3]\nendpoint_url = "{s3.endpoint}"\n')
    assert as_json("fit", s3.upload("in"), "-o", f"{s3.url}/a.parquet", "--config", "c.toml")["rows"] == 4
    assert as_json("show", f"{s3.url}/a.parquet", "--config", "c.toml")["columns"] == ["größe"]
