"""Programs written against a release keep working, and what it stored keeps opening."""

import json
from pathlib import Path

import numpy as np
import pytest
import record

import jaxds

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")
RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/surface.json"))
MODELS = [path for release in RELEASES for path in sorted(release.glob("*.jaxds"))]


def broken(old, new, place=""):
    """The places at which `new` no longer offers what `old` did."""
    if isinstance(old, dict):
        for key, part in old.items():
            if key in (new or {}):
                yield from broken(part, new[key], f"{place}/{key}")
            else:
                yield f"{place}/{key}"
    elif isinstance(old, list) and not accepts_every_call(old, new):
        yield place


def accepts_every_call(old, new):
    """Compare two lists of arguments, each a name, a kind and whether it is required."""

    def by_position(arguments):
        return [name for name, kind, _ in arguments if kind.startswith("POSITIONAL")]

    def named(arguments):
        return {kind if kind.startswith("VAR") else name for name, kind, _ in arguments}

    def required(arguments):
        return {name for name, kind, needed in arguments if needed and not kind.startswith("VAR")}

    return (
        by_position(new)[: len(by_position(old))] == by_position(old)
        and named(old) <= named(new)
        and required(new) <= required(old)
    )


def test_the_comparison_sees_each_kind_of_break():
    a, b = ["a", "POSITIONAL_OR_KEYWORD", True], ["b", "POSITIONAL_OR_KEYWORD", False]
    assert not list(broken({"f": [a]}, {"f": [a, b], "g": None}))
    for new in ({}, {"f": [a]}, {"f": [b, a]}, {"f": [a, b, ["c", "KEYWORD_ONLY", True]]}):
        assert list(broken({"f": [a, b]}, new)) == ["/f"]


@pytest.fixture(scope="module")
def present():
    return record.surface()


def promised(release):
    """What a release offered, less the internal members of its classes."""
    surface = json.loads((release / "surface.json").read_text())
    surface["returned"] = {x: y for x, y in surface["returned"].items() if x in record.PUBLIC}
    for name, public in record.PUBLIC.items():
        of_class = surface["names"].get(f"jaxds.{name}", {})
        members = surface["returned"].get(name, of_class.get("members", {}))
        for internal in members.keys() - public.split():
            del members[internal]
        if name in ("Result", "Model"):  # only `fit`, `predict` and `load` make these
            del of_class["arguments"]
    return surface


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_every_released_name_argument_flag_and_column_is_still_there(release, present):
    assert not list(broken(promised(release), present))


def test_every_listed_name_exists(present):
    for name, public in record.PUBLIC.items():
        offered = present["returned"].get(name) or present["names"][f"jaxds.{name}"]["members"]
        assert set(offered) == set(public.split()), name


def assert_predicts_as_recorded(model, release, name):
    with np.load(release / "predictions.npz") as recorded:
        np.testing.assert_allclose(record.predict(model, name), recorded[name], atol=1e-8)


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_released_model_predicts_the_same_and_can_be_saved_again(path, tmp_path):
    (model := jaxds.load(path)).save(tmp_path / "again")
    for opened in (model, jaxds.load(tmp_path / "again")):
        assert_predicts_as_recorded(opened, path.parent, path.stem)


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_released_counts_open_whole_and_fit_the_same(release):
    stored, counted = (
        jaxds.Counts.load(release / "crowd.counts"),
        jaxds.Counts.of(record.old_rows()),
    )
    assert (stored.workers, stored.classes, stored.tasks) == (counted.workers, ("a", "b", "c"), 400)
    np.testing.assert_allclose(stored.moments.counts, counted.moments.counts)
    assert_predicts_as_recorded(stored.fit(), release, "counts")


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_released_model_serves_as_a_history(release):
    result = jaxds.fit(record.new_rows(), history=release / "hedged-auto.jaxds")
    assert result.to_polars("changes").filter(change="new worker")["worker"].to_list() == ["w8"]
