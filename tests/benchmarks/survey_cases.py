"""The steps that the survey times, each with the scikit-learn transformer that is nearest in work."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from sklearn import impute, preprocessing

import scalers
from tests.benchmarks import peers, steps

CLASS_NAMES = {name: method.__name__ for name, method in peers.METHODS.items()} | {
    "chain": "Chain",
    "clip": "Clip",
    "squash": "Squash",
    "impute": "Impute",
    "missing": "MissingFlag",
    "bins": "Bins",
    "ordinal": "Ordinal",
    "onehot": "OneHot",
    "frequency": "Frequency",
    "target": "TargetMean",
}
CHAIN = [{"method": "impute", "strategy": "median"}, {"method": "winsorize"}, {"method": "standard"}]


@dataclass(frozen=True)
class Case:
    """`name` and `options` are as in a config file. `has_inverse` says that both sides have one."""

    name: str
    columns: list[str]
    peer: Callable
    options: dict = field(default_factory=dict)
    has_groups: bool = True
    has_inverse: bool = True
    peer_takes_nan: bool = True

    def step(self, columns, by):
        return _make_step(self.name, columns=columns, **self.options, **({"by": by} if by else {}))

    def config(self, by):
        settings = {
            "method": self.name,
            "columns": self.columns,
            **self.options,
            **({"by": by} if by else {}),
        }
        return "\n".join(["[[step]]", *(f"{key} = {_toml(value)}" for key, value in settings.items())])


def cases(numbers):
    for name, peer in peers.SKLEARN.items():
        yield Case(name, numbers, peer, has_inverse=name != "unit", peer_takes_nan=name != "unit")
    one_way = partial(Case, has_inverse=False)
    clip = partial(preprocessing.FunctionTransformer, lambda x: np.clip(x, 0, 10), validate=True)
    yield one_way("clip", numbers, clip, {"lower": 0, "upper": 10}, has_groups=False, peer_takes_nan=False)
    yield Case("squash", numbers, preprocessing.RobustScaler)
    yield one_way("impute", numbers, partial(impute.SimpleImputer, strategy="median"), {"strategy": "median"})
    yield one_way("missing", numbers, partial(impute.MissingIndicator, features="all"), has_groups=False)
    binner = partial(preprocessing.KBinsDiscretizer, encode="ordinal", subsample=None)
    yield Case("bins", numbers, binner, peer_takes_nan=False)
    yield one_way("chain", numbers, steps.sklearn_chain, {"steps": CHAIN})
    text = ["kind", "city"]
    yield Case("ordinal", text, preprocessing.OrdinalEncoder, has_groups=False)
    encoder = partial(preprocessing.OneHotEncoder, sparse_output=False, dtype=np.int8)
    yield Case("onehot", ["kind"], encoder, has_groups=False)
    yield one_way(
        "frequency", ["store"], partial(preprocessing.OrdinalEncoder, min_frequency=1), has_groups=False
    )
    yield one_way(
        "target", text, preprocessing.TargetEncoder, {"target": "label", "fold_by": "id"}, has_groups=False
    )


def _make_step(method, **options):
    if "steps" in options:
        options["steps"] = [_make_step(**link) for link in options["steps"]]
    return getattr(scalers, CLASS_NAMES[method])(**options)


def _toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(part)}" for key, part in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value)
