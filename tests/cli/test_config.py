import inspect
import json
from pathlib import Path

import polars as pl
import pytest

import scalers as library
from scalers.cli.main import main
from scalers.config import Config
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
        ("method = ", "method =\xa0", "a no-break space is there"),
        ("[fit]\n", "[fit]\r", "LF or CRLF"),
        ("feature_range = [-1, 1]", "clip = True", "true and false in lower case"),
        ("[fit]", "fit:", "TOML, not YAML"),
        ("[fit]", "```toml\n[fit]", "backticks"),
        ("feature_range = [-1, 1]", 'window = "20"', "write a number, without quotes"),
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


def test_the_file_serves_every_job_from_python_too():
    Path("c.toml").write_text(CONFIG + '[check]\nsource = "in"\nwhere = "day = 3"\n')
    assert library.fit(config=Path("c.toml")).artifact_id == library.load("größe.parquet").artifact_id
    assert library.transform(config="c.toml", result_file="result.json").rows == 4
    assert read_all("out")["größe"].to_pylist() == [-1, 0, 1, 2]
    assert json.loads(Path("result.json").read_text())["output"] == "out"
    assert library.check(config="c.toml", html="drift.html").rows == 1
    assert "größe" in Path("drift.html").read_text(encoding="utf-8")


def test_an_argument_beats_the_file_even_if_it_is_false():
    Path("c.toml").write_text(CONFIG.replace("[fit]", "[fit]\noverwrite = true"))
    library.fit(config="c.toml")
    with pytest.raises(library.StorageError, match="different artifact"):
        library.fit(config="c.toml", where="day > 0", overwrite=False)
    assert library.fit(config="c.toml", where="day > 0").result.rows == 2
    frame = pl.DataFrame({"x": [1, 3, 99], "day": [1, 2, 3]})
    assert library.fit(frame, library.MaxAbs("x"), config="c.toml").transform(frame)["x"][2] == 33


def test_the_flags_of_one_step_are_keyword_arguments():
    frame = pl.DataFrame({"k": [1, 1, 2, 2], "x": [1, 3, 10, 30], "xx": [1, 2, 3, 4], "y": [5, 6, 7, 8]})
    fitted = library.fit(frame, method="MinMax", columns=["x*"], exclude="xx", by="k")
    assert fitted.transform(frame).equals(frame.with_columns(x=pl.Series([0.0, 1, 0, 1])))
    with pytest.raises(library.ConfigError, match="beside steps"):
        library.fit(frame, [library.Standard()], by="k")
    with pytest.raises(library.ConfigError, match="did you mean 'method'"):
        library.fit(frame, metod="robust")
    with pytest.raises(library.ConfigError, match="transform needs -a ARTIFACT"):
        library.transform("in", "out")


@pytest.mark.parametrize("job", ["fit", "transform", "check"])
def test_every_flag_and_config_key_is_a_keyword_argument(job):
    flags = {option.name for option in main.commands[job].params} - {"as_json"}
    keys = {*getattr(Config(), job).__struct_fields__, *Config().cluster.__struct_fields__}
    assert flags | keys <= set(inspect.signature(getattr(library, job)).parameters)
