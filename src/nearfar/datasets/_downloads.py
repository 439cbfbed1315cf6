"""Downloads that are checked, and kept for the next call."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from nearfar._core.errors import InputError, require_choice
from nearfar._core.files import PathLike
from nearfar._data.dataset import Dataset, Roles
from nearfar.datasets._catalogue import CATALOGUE, Source


def fetch(name: str, *, folder: PathLike | None = None, mirror: str | None = None) -> Dataset:
    """Download a public data set of about 1 MB, or read the copy that an earlier call kept.

    Parameters
    ----------
    name : "colon", "breast", "leukaemia", "prostate" or "cookie"
        The four microarray sets of Kabán (2011), Table 1, and the biscuit-dough spectra.
    folder : path, optional
        Where files are kept: by default ``NEARFAR_CACHE``, or else the user's cache folder.
    mirror : str, optional
        The address of a folder that holds the same files, to use in place of CRAN's copies on
        GitHub. The checksums still apply.

    Returns
    -------
    Dataset : its ``notes`` give the study to cite and the state of the values.

    Examples
    --------
    >>> fetch("leukaemia").X.shape  # doctest: +SKIP
    (72, 3571)
    """
    import rdata  # Slow to import, and the generators do not need it.

    require_choice("name", name, CATALOGUE)
    source = CATALOGUE[name]
    (contents,) = rdata.read_rda(_obtain(source, folder, mirror), default_encoding="ascii").values()
    values, y, names = source.unpack(contents)
    X = np.array(values, dtype=np.float64, order="C")
    credit = f"From {source.study}; in the R package {source.package} ({source.licence})."
    roles = Roles(targets=source.targets) if source.targets else Roles(label="label")
    rows = [f"s{row + 1}" for row in range(len(X))]
    samples = pd.DataFrame(y, rows, source.targets or ["label"])
    features = pd.DataFrame(index=list(map(str, names)))
    return Dataset(X, samples, features, roles, (credit, source.state))


def _obtain(source: Source, folder: PathLike | None, mirror: str | None) -> Path:
    import pooch

    home = Path(folder or os.environ.get("NEARFAR_CACHE") or pooch.os_cache("nearfar")).expanduser()
    path = home / source.file
    if path.exists():
        # pooch would replace the file, which may be the user's own.
        if pooch.file_hash(str(path)) != source.sha256:
            raise InputError(
                f"{path} is not the published file: its checksum differs. Move or delete it, or "
                "choose another folder."
            )
        return path
    url = f"{mirror.rstrip('/')}/{source.file}" if mirror else source.url
    try:
        return Path(pooch.retrieve(url, f"sha256:{source.sha256}", source.file, home))
    except (OSError, ValueError) as error:
        raise InputError(
            f"Could not download {url}: {error} Check the connection, give a mirror, or put "
            f"{source.file} into {home} yourself."
        ) from error
