import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearfar
from nearfar._core.errors import InputError
from nearfar._io.model import decode, encode
from nearfar._methods.registry import STORED, stored_class
from nearfar.preprocessing import StandardizeFeatures


@pytest.fixture
def saved(tmp_path, frame):
    nearfar.save(StandardizeFeatures().fit(frame), tmp_path / "model.nearfar")
    return tmp_path / "model.nearfar"


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as archive:
        parts = {part: archive.read(part) for part in archive.namelist()}
    parts[name] = change(parts[name])
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for part, content in parts.items():
            archive.writestr(part, content)


def test_every_public_estimator_has_a_type():
    public = {name: getattr(nearfar, name) for name in nearfar.__all__}
    public = {name: kind for name, kind in public.items() if hasattr(kind, "fit")}
    public |= {name: getattr(nearfar.preprocessing, name) for name in nearfar.preprocessing.__all__}
    assert {name: stored_class(name) for name in public if name in STORED} == public


def test_every_kind_of_value_comes_back():
    value = {
        1: (None, True, 2**70, -0.1, np.inf, "é", [np.float32(0.5)]),
        "arrays": [
            np.ones((2, 0)),
            np.array(["a"]),
            np.eye(2, dtype="i1").T,
            np.array([None, "b"]),
        ],
    }
    arrays = []
    document = json.dumps(encode([value, sparse.eye_array(3)], arrays), allow_nan=False)
    back, identity = decode(json.loads(document), arrays.__getitem__)
    np.testing.assert_equal(back, value)
    assert [a.dtype for a in back["arrays"]] == [a.dtype for a in value["arrays"]]
    np.testing.assert_array_equal(identity.toarray(), np.eye(3))


def test_a_nested_pipeline_comes_back_and_saves_to_the_same_bytes(tmp_path, frame):
    inner = make_pipeline(nearfar.preprocessing.UnitLength(), "passthrough")
    model = make_pipeline(StandardizeFeatures(), inner, nearfar.PCA(2)).fit(frame)
    nearfar.save(model, tmp_path / "a")
    loaded = nearfar.load(tmp_path / "a")
    np.testing.assert_array_equal(loaded.transform(frame.iloc[:, ::-1]), model.transform(frame))
    nearfar.save(loaded, tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_what_cannot_be_saved_leaves_the_old_file(saved, frame):
    before = saved.read_bytes()
    namesake = type("PCA", (nearfar.PCA,), {})
    for model, message in [
        (nearfar.PCA(), "not fitted"),
        (make_pipeline(StandardScaler()).fit(frame), "StandardScaler cannot be saved"),
        (namesake(2).fit(frame), "cannot be saved"),
    ]:
        with pytest.raises(InputError, match=message):
            nearfar.save(model, saved)
    assert saved.read_bytes() == before


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"format": 2', b'"format": 3', "format 3.*Upgrade"),
        (b"StandardizeFeatures", b"os.system", "type 'os.system'"),
        (b'"scale_"', b'"transform"', "damaged"),
        (b'"array": 1', b'"array": 7', "damaged"),
        (b'"parameters": {}', b'"parameters": {"a": 1}', "damaged"),
        (b'"parameters": {}', b'"parameters": ' + b"[" * 10**5, "damaged"),
    ],
    ids=lambda value: value[:20],
)
def test_an_altered_document_is_refused(old, new, message, saved):
    rewrite(saved, "model.json", lambda text: text.replace(old, new))
    with pytest.raises(InputError, match=message):
        nearfar.load(saved)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_no_code_is_run(saved, tmp_path):
    trap, stream = Trap(tmp_path / "sprung"), io.BytesIO()
    np.save(stream, np.array([trap]))
    rewrite(saved, "arrays/0.npy", lambda _: stream.getvalue())
    (tmp_path / "pickled").write_bytes(pickle.dumps(trap))
    for path in (saved, tmp_path / "pickled"):
        with pytest.raises(InputError, match="not a nearfar model"):
            nearfar.load(path)
    assert not trap.path.exists()


def test_no_cut_or_changed_byte_gives_another_model(saved, frame):
    whole, expected = saved.read_bytes(), nearfar.load(saved).transform(frame)
    changed = [whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :] for at in range(len(whole))]
    refused = 0
    for content in [*changed, *(whole[:size] for size in range(0, len(whole), 50))]:
        saved.write_bytes(content)
        try:
            loaded = nearfar.load(saved)
        except InputError:
            refused += 1
        else:
            np.testing.assert_array_equal(loaded.transform(frame), expected)
    assert refused > len(whole) / 2


def test_sizes_are_checked_before_anything_is_unpacked(saved, monkeypatch):
    rewrite(
        saved,
        "arrays/0.npy",
        lambda npy: npy.replace(b"(5,), }" + b" " * 11, b"(500000000000,), }"),
    )
    with pytest.raises(InputError, match="size that its header gives"):
        nearfar.load(saved)
    monkeypatch.setenv("NEARFAR_MEMORY", "1MB")
    rewrite(saved, "arrays/0.npy", lambda _: bytes(2 * 10**6))
    with pytest.raises(InputError, match=r"over the limit of 1\.0 MB"):
        nearfar.load(saved)


#: These may have any length; in a pipeline, the next step fixes that of the first two.
ANY_LENGTH = ("kept_", "selected_", "eigenvalues_", "residual_variance_")


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("kept_models/*/*.nearfar")), ids=lambda p: p.stem
)
def test_every_misshapen_array_is_refused_by_name(path):
    arrays, model = [], nearfar.load(path)
    document = encode(model, arrays)
    free = [getattr(model, name, None) for name in ANY_LENGTH]
    for at, array in enumerate(arrays):
        changes = [array[None, None], array.astype(str)[:0]]
        if array.ndim and not any(array is own for own in free) and array.size > 1:
            changes.append(array[1:])
        for change in changes:
            damaged = [*arrays[:at], change, *arrays[at + 1 :]]
            with pytest.raises(ValueError, match=r"'s \w+|ind|data"):  # The latter are SciPy's.
                decode(document, damaged.__getitem__)


def test_steps_that_do_not_fit_together_are_refused(saved, frame):
    stream = io.BytesIO()
    np.save(stream, np.ones(1))  # NumPy would spread it over all the features.
    rewrite(saved, "arrays/0.npy", lambda _: stream.getvalue())
    with pytest.raises(InputError, match=r"damaged .*mean_ has the shape 1, where 5 is needed"):
        nearfar.load(saved)
    nearfar.save(make_pipeline(nearfar.PCA(2).fit(frame), StandardizeFeatures().fit(frame)), saved)
    with pytest.raises(InputError, match="PCA gives 2 features, and StandardizeFeatures takes 5"):
        nearfar.load(saved)
