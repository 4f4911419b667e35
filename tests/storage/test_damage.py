"""A damaged, foreign or newer file is an error that names it, and never another model."""

import contextlib
import copy
import io
import pickle
import random
import struct
import tracemalloc
import warnings
import zipfile

import numpy as np
import pytest

import lsq_scale as lsq
from tests.storage.models import KINDS, bits, model, pack, seen, unpack

SHIFT = "fit/estimate/line/shift.npy"


@pytest.fixture
def path(tmp_path):
    model("ols").save(tmp_path / "model.lsq")
    return tmp_path / "model.lsq"


def refusal(path):
    with pytest.raises(ValueError, match=path.name) as caught:
        lsq.load(path)
    assert len(str(caught.value)) < len(str(path)) + 500
    return str(caught.value)


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def test_foreign_files(path):
    archive = io.BytesIO()
    np.savez(archive, coef=[1.0])
    for content in (b"", b"y,x\n1,2\n", pickle.dumps(model("ols")), archive.getvalue()):
        path.write_bytes(content)
        assert "is not a Fit or Summary" in refusal(path)
    assert "is not a Fit or Summary" in refusal(pack(path, {"format": "other", "version": 1}, {}))


def test_what_is_no_file(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        lsq.load(tmp_path / "absent")
    for call in (lsq.load, model("ols").save):
        with pytest.raises(TypeError, match="path must be"):
            call(1)


def test_a_newer_file_says_so_whatever_it_holds(path):
    message = refusal(pack(path, {"format": "lsq_scale", "version": 99, "forest": {}}, {"trees.bin": b"?"}))
    assert "version 99" in message
    assert "later release" in message


def test_a_file_that_is_cut_short(path):
    whole = path.read_bytes()
    for size in [*range(44, len(whole), 97), len(whole) - 1]:
        path.write_bytes(whole[:size])
        assert "is damaged" in refusal(path)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros(5), r"shape of fit/estimate/line/shift should be (p+k)"),
        (np.zeros((4, 1)), "shape of"),
        (np.zeros(4, np.float32), "should be float64, but is 'float32'"),
        (np.zeros(4, complex), "type of"),
        (np.array([print] * 4), "damaged"),
    ],
)
def test_an_array_of_another_shape_or_type(path, array, cause):
    header, members = unpack(path)
    assert cause in refusal(pack(path, header, members | {SHIFT: npy(array)}))


def test_an_array_from_a_machine_of_the_other_byte_order(path):
    header, members = unpack(path)
    swapped = np.load(io.BytesIO(members[SHIFT])).astype(">f8")
    assert bits(lsq.load(pack(path, header, members | {SHIFT: npy(swapped)}))) == bits(model("ols"))


def test_members_and_keys_that_are_missing_or_unknown(path):
    header, members = unpack(path)
    assert "'more.npy'" in refusal(pack(path, header, members | {"more.npy": npy(np.zeros(1))}))
    assert "line/shift" in refusal(pack(path, header, {k: v for k, v in members.items() if k != SHIFT}))
    assert "'offset'" in refusal(pack(path, header | {"fit": header["fit"] | {"offset": 1}}, members))
    del header["fit"]["passes"]
    assert "fit/passes should be a count from 0, but is missing" in refusal(pack(path, header, members))


def test_a_polynomial_with_a_node_out_of_range(path):
    model("polynomial").save(path)
    header, members = unpack(path)
    header["fit"]["polynomial"]["nodes"][0][0] = 1e308
    with pytest.raises(ValueError, match="nodes/0/0 should be a number within"):
        lsq.load(pack(path, header, members))


def test_a_formula_is_checked_and_never_run(path):
    model("polynomial_formula").save(path)
    header, members = unpack(path)
    header["fit"]["columns"]["formula"]["terms"] = [[f"open({str(path.with_name('ran'))!r}, 'w')"]]
    assert "formula" in refusal(pack(path, header, members))
    assert not path.with_name("ran").exists()


def _huge_shape(path, header, members):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (2**28,)})
    pack(path, header, members | {SHIFT: file.getvalue() + bytes(32)})


def _huge_member(path, header, members):
    data = bytearray(path.read_bytes())
    struct.pack_into("<II", data, data.index(b"PK\x01\x02") + 20, 2**31, 2**31)
    path.write_bytes(data)


def _packed_zeros(path, header, members):
    pack(path, header, members | {SHIFT: npy(np.zeros(2**20))}, zipfile.ZIP_DEFLATED)


def _huge_degree(path, header, members):
    header["fit"]["polynomial"] = {"degree": 10**9, "centre": [0.0, 0.0], "scale": 1.0, "intercept": True}
    pack(path, header, members)


def _deep_header(path, header, members):
    pack(path, "[" * 100_000, members)


@pytest.mark.parametrize("spoil", [_huge_shape, _huge_member, _packed_zeros, _huge_degree, _deep_header])
def test_a_small_file_that_claims_much_takes_little_memory(path, spoil):
    spoil(path, *unpack(path))
    tracemalloc.start()
    try:
        assert "is damaged" in refusal(path)
        assert tracemalloc.get_traced_memory()[1] < 2**21
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", ["targets", "summary"])
def test_fuzzed_bytes_are_refused_or_change_nothing(kind, path):
    model(kind).save(path)
    whole, expected, rng, refused = path.read_bytes(), bits(model(kind)), random.Random(kind), 0
    directory = whole.index(b"PK\x01\x02")
    for _ in range(400):
        data, at = bytearray(whole), rng.randrange(rng.choice([0, directory]), len(whole))
        size = rng.choice([1, 1, 2, 4, 50])
        data[at : at + size] = rng.choice([rng.randbytes(size), bytes(size), b"\xff" * size, b""])
        path.write_bytes(data)
        try:
            loaded = lsq.load(path)
        except ValueError as error:
            refused += 1
            assert str(path) in str(error)
        else:
            assert bits(loaded) == expected
    assert refused > 200


def _places(tree):
    for key, item in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(item, dict | list):
            yield from _places(item)


_VALUES = [None, True, False, 0, 1, -1, 7, 2**63 - 1, 10**400, 0.5, 1e308, 5e-324, "", "nan", "-inf", "a"]
_VALUES += [[], {}, ["a"], [[]], [None, 1], {"a": 1}, float("nan")]


def _mutate(header, members, rng):
    if rng.random() < 0.25:
        name = rng.choice(sorted(members))
        array = np.load(io.BytesIO(members[name]))
        filled = (np.full(array.shape, value) for value in (0.0, -1.0, np.nan, np.inf, 1e308))
        members[name] = npy(rng.choice([array.T, array[1:], array[..., :0], array[None], *filled]))
    else:
        places = list(_places(header))
        (tree, key), (other, other_key) = rng.choice(places), rng.choice(places)
        tree[key] = copy.deepcopy(rng.choice([*_VALUES, other[other_key]]))


@pytest.mark.parametrize("kind", KINDS)
def test_fuzzed_values_with_right_checksums_are_refused_or_usable(kind, path):
    model(kind).save(path)
    original, rng, refused = unpack(path), random.Random(kind), 0
    for _ in range(40):
        header, members = copy.deepcopy(original)
        _mutate(header, members, rng)
        try:
            loaded = lsq.load(pack(path, header, members))
        except ValueError as error:
            refused += 1
            assert str(path) in str(error)
            continue
        # The numbers may be nonsense, but no use of them may fail with anything but a ValueError.
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(ValueError):
            seen(loaded, KINDS[kind][1])
    assert refused > 15
