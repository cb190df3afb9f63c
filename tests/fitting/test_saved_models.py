"""The format of saved models. Each version has a folder in fixtures/, which is never rewritten."""

import dataclasses
import io
import json
import random
import re
import struct
import time
import tracemalloc
import zipfile
from unittest import mock

import numpy as np
import pytest
from scipy import sparse

import poe
from poe.fitting.saving.archive import FORMAT_VERSION
from tests.fixtures import kinds
from tests.surface import FIXTURES


@pytest.fixture
def saved(tmp_path):
    poe.POE().fit([("a", "b", "c")]).save(tmp_path / "model.poe")
    return tmp_path / "model.poe"


def rewrite(path, name, change, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    with zipfile.ZipFile(path, "w", compression) as archive:
        for member, content in members.items():
            archive.writestr(member, change(content) if member == name else content)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("name", ["poe", "mkpoe", "ordinal", "oenn"])
def test_a_model_of_every_version_opens_whole(version, name):
    model = poe.load(FIXTURES / f"v{version}/{name}.poe")
    expected = json.loads((FIXTURES / f"v{version}/expected.json").read_text())
    assert model.decision_function(expected["rows"]) == pytest.approx(expected[name])
    assert model.get_params()["random_state"] == 0
    assert model.solve_report_.seconds > 0
    if name == "mkpoe":
        assert np.allclose(model.transform(expected["features"]), expected["transform"])
    if name == "ordinal":
        assert np.allclose(model.predict_proba(expected["rows"]), expected["predict_proba"])
        assert len(model.validation_)
        assert np.allclose(
            poe.load(FIXTURES / f"v{version}/bootstrap.poe").intervals(), expected["intervals"]
        )
    if version >= 3:
        assert np.allclose(model.predict_proba(expected["rows"]), expected["probabilities"][name])
    if name in ("poe", "mkpoe"):
        assert len(model.graph_.to_networkx().edges) == len(model.graph_)


def test_a_saved_network_places_items_as_it_did():
    model = poe.load(FIXTURES / "v3/oenn-features.poe")
    expected = json.loads((FIXTURES / "v3/oenn-features.json").read_text())
    assert model.transform(expected["features"]) == pytest.approx(
        np.array(expected["transform"]), abs=1e-6
    )
    assert model.alpha_ == 1e-4


def leaves(value, path=""):
    """Each number or name in some nested plain data, by its path."""
    if not value or not isinstance(value, dict | list):
        return {path: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {
        place: leaf for key, part in parts for place, leaf in leaves(part, f"{path}/{key}").items()
    }


def tolerance(path):
    if "/neighbors_of/support/" in path:
        return {
            "abs": 0.15
        }  # A share of 200 random draws, which another numpy may draw differently.
    if "/place/" in path:
        return {"abs": 2e-3}  # The end of a search in single precision.
    return {"rel": 1e-4, "abs": 1e-6}


def test_a_sum_with_a_precomputed_term_places_new_items_as_it_did_in_version_3():
    expected = json.loads((FIXTURES / "v3/precomputed-sum.json").read_text())
    found = poe.load(FIXTURES / "v3/precomputed-sum.poe").decision_function(expected["rows"])
    assert found == pytest.approx(expected["separations"], rel=1e-6)


def fixture_of(kind):
    return FIXTURES / f"v{kinds.KINDS[kind]}/{kind}.poe"


def assert_answers_as_recorded(opened, kind):
    """Keys and columns may have been added since, but no list may have grown."""
    recorded = json.loads(fixture_of(kind).with_suffix(".json").read_text(encoding="utf-8"))
    now, then = leaves(kinds.answers_of(opened, recorded["asked"])), leaves(recorded["answered"])
    lists = {path.removesuffix("/0") for path in then if path.endswith("/0")}
    now = {
        path: leaf for path, leaf in now.items() if path in then or path.rpartition("/")[0] in lists
    }
    assert now == {
        path: pytest.approx(leaf, **tolerance(path)) if isinstance(leaf, float) else leaf
        for path, leaf in then.items()
    }


@pytest.mark.parametrize("kind", kinds.KINDS)
def test_a_file_of_every_kind_answers_as_its_fit_did(kind):
    assert_answers_as_recorded(poe.load(fixture_of(kind)), kind)


@pytest.mark.parametrize("kind", kinds.KINDS)
def test_a_file_of_every_kind_can_be_saved_again(kind, tmp_path):
    poe.load(fixture_of(kind)).save(tmp_path / "again.poe")
    assert_answers_as_recorded(poe.load(tmp_path / "again.poe"), kind)


@pytest.mark.parametrize("kind", kinds.KINDS)
def test_a_file_of_every_kind_in_version_5_answers_as_its_fit_did(kind):
    """These are the same fits, as version 5 first wrote them."""
    assert_answers_as_recorded(poe.load(FIXTURES / f"v5/{kind}.poe"), kind)


def test_the_fixtures_use_what_they_are_named_for():
    opened = {kind: poe.load(fixture_of(kind)) for kind in kinds.KINDS}
    assert opened["sparse_dot"].similarity_ == "dot"
    assert opened["sparse_distance"].similarity_ == "distance"
    assert list(opened["scale"].by_rater_) == ["r1", "r2"]
    assert opened["raters"].with_raters_
    assert np.ptp(opened["raters"].rater_weights_.to_numpy()) > 1
    assert opened["prior"].with_prior_
    assert opened["soft_poe"].beta_ > 0
    assert opened["diagonal"].diagonal_weights_.to_numpy().any()
    assert opened["network_on_features"].network_inputs().shape[0] == 12
    assert opened["posterior"].items[-1] == "late"


def test_a_migrated_model_can_be_evaluated_refitted_and_saved_again(tmp_path):
    model = poe.load(FIXTURES / "v1/ordinal.poe")
    answers = poe.datasets.simulate_answers(model.to_frame(), 600, noise=1, random_state=0)
    assert model.evaluate(answers).log_loss == pytest.approx(
        -np.log(model.predict_proba(answers)[:, 1]).mean(), 1e-5
    )
    assert model.get_params()["noise_power"] == "auto"
    assert model.noise_power_ == 1
    poe.write_report(model, answers, tmp_path / "report.html", n_replicates=3)
    assert (
        "nan%" not in (tmp_path / "report.html").read_text(encoding="utf-8").partition("<script")[0]
    )
    model.save(tmp_path / "again.poe")
    assert poe.load(tmp_path / "again.poe").validation_.equals(model.validation_)


def test_the_format_outlives_a_new_parameter(saved, monkeypatch):
    @dataclasses.dataclass(eq=False, repr=False)
    class WithAnother(poe.POE):
        new: int = 7

    monkeypatch.setattr(poe.POE, "__init__", WithAnother.__init__)
    assert poe.load(saved).get_params()["new"] == 7


def test_a_field_that_a_file_lacks_gets_its_default(saved):
    rewrite(saved, "model.json", lambda text: text.replace(b'["penalty", "trace"], ', b""))
    assert b"penalty" not in zipfile.ZipFile(saved).read("model.json").partition(b'"points"')[2]
    assert poe.load(saved).fit_.penalty == "trace"


def test_a_file_that_lacks_part_of_the_state_is_refused(saved):
    rewrite(saved, "model.json", lambda text: text.replace(b'"points"', b'"something"'))
    with pytest.raises(ValueError, match="not a whole poe-embed model"):
        poe.load(saved)


def test_any_truncation_is_refused(saved):
    whole = saved.read_bytes()
    for length in range(0, len(whole), 97):
        saved.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="not a whole poe-embed model"):
            poe.load(saved)


def test_a_flipped_bit_is_refused(saved):
    content = bytearray(saved.read_bytes())
    content[content.index(poe.load(saved).graph_.weights.tobytes()) + 7] ^= 1
    saved.write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        poe.load(saved)


def test_a_newer_file_asks_for_an_upgrade(saved):
    rewrite(saved, "model.json", lambda text: json.dumps(json.loads(text) | {"format_version": 99}))
    with pytest.raises(ValueError, match="newer.*upgrade"):
        poe.load(saved)


@pytest.mark.parametrize("member", ["model.json", "0.npy"])
def test_neither_a_foreign_class_nor_a_pickle_is_loaded(saved, member):
    np.save(pickled := io.BytesIO(), np.array([{}], dtype=object))
    rewrite(
        saved,
        member,
        lambda text: (
            text.replace(b'"POE"', b'"Path"') if member == "model.json" else pickled.getvalue()
        ),
    )
    with pytest.raises(ValueError, match="not a whole poe-embed model"):
        poe.load(saved)


def test_a_failed_save_changes_nothing(saved, monkeypatch):
    before, model = saved.read_bytes(), poe.load(saved)
    monkeypatch.setattr(np.lib.format, "write_array", mock.Mock(side_effect=OSError))
    with pytest.raises(OSError):
        model.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def claiming(shape, descr="<f8"):
    """An array's header, with no data."""
    np.lib.format.write_array_header_1_0(
        file := io.BytesIO(), {"descr": descr, "fortran_order": False, "shape": shape}
    )
    return file.getvalue()


def as_npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def edit_directory(path, offset, layout, value):
    """Change a field of model.json's entry, which is the last in the zip's central directory."""
    content = bytearray(path.read_bytes())
    struct.pack_into(layout, content, content.rindex(b"PK\x01\x02") + offset, value)
    path.write_bytes(content)


def assert_refused_cheaply(path, reason):
    start = time.process_time()
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=f"{re.escape(str(path))}.*{reason}"):
            poe.load(path)
        assert tracemalloc.get_traced_memory()[1] < 1e7
        assert time.process_time() - start < 5
    finally:
        tracemalloc.stop()


@pytest.fixture
def loadable(saved):
    """Opened once, so that imports are not counted against a later load."""
    poe.load(saved)
    return saved


@pytest.mark.parametrize(
    ("shape", "descr"),
    [((10**11, 3), "<f8"), ((10**8,), "<f8"), ((10**11, 0), "<f8"), ((10**11,), "|V0")],
)
def test_an_array_that_claims_to_be_huge_is_refused(loadable, shape, descr):
    rewrite(loadable, "0.npy", lambda _: claiming(shape, descr))
    assert_refused_cheaply(loadable, "an array claims a size")


@pytest.mark.parametrize("admits_it", [True, False])
def test_a_file_that_unpacks_to_a_huge_size_is_refused(loadable, admits_it):
    rewrite(loadable, "model.json", lambda text: text + b" " * 30_000_000, zipfile.ZIP_DEFLATED)
    if not admits_it:
        edit_directory(loadable, 24, "<I", 1000)
    assert_refused_cheaply(loadable, "claim to unpack" if admits_it else "damaged")


def test_a_model_may_be_zipped_again_by_deflate_only(loadable):
    rewrite(loadable, None, None, zipfile.ZIP_DEFLATED)
    assert poe.load(loadable).score([("a", "b", "c")]) == 1
    rewrite(loadable, None, None, zipfile.ZIP_BZIP2)
    assert_refused_cheaply(loadable, "other than deflate")


def test_a_model_too_large_for_the_free_memory_is_refused(loadable, monkeypatch):
    monkeypatch.setattr("poe.support.checks.free_memory", lambda: 100)
    assert_refused_cheaply(loadable, "GB is free")


def test_an_encrypted_file_is_refused(loadable):
    edit_directory(loadable, 8, "<H", 1)
    assert_refused_cheaply(loadable, "encrypted")


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        pytest.param(b"[" * 200 + b"]" * 200, "nested", id="deep"),
        pytest.param(b"[" * 100_000 + b"]" * 100_000, "(nested|damaged)", id="too deep to parse"),
        pytest.param(b'{"array": "0.npy"}', "damaged", id="an array read twice"),
        pytest.param(
            b'{"sparse": [[1.0], [999], [0, 1], {"tuple": [1, 2]}]}', "damaged", id="a stray index"
        ),
    ],
)
def test_a_structure_that_no_model_has_is_refused(loadable, setting, reason):
    rewrite(loadable, "model.json", lambda text: text.replace(b'"paper"', setting))
    assert_refused_cheaply(loadable, reason)


def test_coordinates_for_too_few_items_are_refused(loadable):
    rewrite(loadable, "0.npy", lambda _: as_npy(np.zeros((2, 2))))
    assert_refused_cheaply(loadable, "do not fit together")


def damage_bytes(path, rng):
    content = bytearray(path.read_bytes())
    for _ in range(rng.randint(1, 4)):
        # Often among the last bytes, where the zip's directory is. Elsewhere a checksum
        # catches nearly everything.
        place = rng.randrange(rng.choice([0, len(content) - 300]), len(content))
        content[place : place + rng.choice([1, 1, 1, 4])] = rng.randbytes(
            rng.choice([0, 1, 1, 1, 4])
        )
    path.write_bytes(content)


def damage_structure(path, rng):
    def slots(value):
        for key in (
            value
            if isinstance(value, dict)
            else range(len(value))
            if isinstance(value, list)
            else ()
        ):
            yield value, key
            yield from slots(value[key])

    def change(text):
        places = list(slots(head := json.loads(text)))
        (parent, key), (donor, other) = rng.choices(places, k=2)
        odd = rng.choice(
            [None, True, -1, 10**30, np.nan, "", "0.npy", [], {}, [[]], [10**11, 10**11]]
        )
        kind = rng.choice(["array", "names", "sparse", "object", "tuple", "dict"])
        parent[key] = rng.choice(
            [odd, {kind: odd}, {kind: parent[key]}, json.loads(json.dumps(donor[other]))]
        )
        if rng.random() < 0.2:
            del parent[key]
        return json.dumps(head)

    rewrite(path, "model.json", change)


def damage_array(path, rng):
    def change(content):
        shape = tuple(rng.choices([0, 1, 2, 3, 7], k=rng.randint(0, 3)))
        place = rng.randrange(6, 128)
        return rng.choice(
            [
                as_npy(
                    np.ones(shape, rng.choice(["f8", "i4", "?", "U2", "c16", "M8[s]", "i4,f4"]))
                ),
                as_npy(np.load(io.BytesIO(content)).T),
                claiming((*shape, rng.choice([-1, 10**9, 10**30]))) + content[128:],
                content[:place] + bytes([rng.choice(b"\0\xff(){}',9 ")]) + content[place + 1 :],
            ]
        )

    with zipfile.ZipFile(path) as archive:
        name = rng.choice(archive.namelist()[:-1])
    rewrite(path, name, change)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("damage", [damage_bytes, damage_structure, damage_array])
def test_any_damage_gives_a_model_or_one_message(damage, tmp_path):
    path, n_refused = tmp_path / "model.poe", 0
    tags = poe.Kernel(sparse.csr_array(np.eye(3)), "linear", items=list("abc"))
    poe.MKPOE({"tags": tags}, beta=10.0).fit([("a", "b", "c")]).save(path)
    wholes = [each.read_bytes() for each in (path, *sorted(FIXTURES.glob("v*/*.poe")))]
    n_tries = 30 * len(wholes)
    for seed in range(n_tries):
        path.write_bytes(wholes[seed % len(wholes)])
        damage(path, random.Random(seed))
        start = time.process_time()
        try:
            poe.load(path)
        except ValueError as error:
            assert str(path) in str(error), seed
            n_refused += 1
        assert time.process_time() - start < 5, seed
    assert n_refused > n_tries / 2
