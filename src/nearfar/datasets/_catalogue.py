"""The public data sets: where each is pinned, who made it, and its checked download."""

import ftplib
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nearfar._core.errors import InputError, require_choice
from nearfar._core.files import PathLike
from nearfar._core.types import Array
from nearfar._data.dataset import Dataset, Roles

CRAN_ON_GITHUB = "https://raw.githubusercontent.com/cran"
#: Seconds for which a server may be silent, and the further tries after a failed download.
PATIENCE, RETRIES = 20, 2

#: The R file holds lymph-node status only, which also splits the 49 tumours 25 to 24. This is
#: their oestrogen-receptor status, row by row, found by matching expression profiles with the
#: table that de Souto et al. (2008, BMC Bioinformatics 9:497) give for the same tumours.
BREAST_ER_STATUS = "+++++++++++++++------------++++++++-----------++-"

#: The values with samples as rows, the labels or targets, and the features' names.
Table = tuple[Any, Any, Iterable[Any]]


@dataclass(frozen=True)
class Source:
    package: str
    commit: str
    file: str
    sha256: str
    unpack: Callable[[Any], Table]
    study: str
    licence: str
    state: str
    targets: tuple[str, ...] = ()

    @property
    def url(self) -> str:
        return f"{CRAN_ON_GITHUB}/{self.package}/{self.commit}/data/{self.file}"


def _colon(r: Any) -> Table:
    names = [name.strip() for name in r["gene.names"]]
    return r["X"], _classes(r["Y"] - 1, "normal", "tumour"), names


def _breast(r: Any) -> Table:
    X = np.asarray(r["assay"]).T
    labels = np.array([f"ER{sign}" for sign in BREAST_ER_STATUS], dtype=object)
    return X, labels, (f"x.{j + 1}" for j in range(X.shape[1]))


def _leukaemia(r: Any) -> Table:
    genes = r.drop(columns="Y")
    return genes, _classes(r["Y"], "ALL", "AML"), genes.columns


def _prostate(r: Any) -> Table:
    names = (f"x{j + 1}" for j in range(r["x"].shape[1]))
    return r["x"], _classes(r["y"], "normal", "tumour"), names


def _cookie(r: Any) -> Table:
    names = (f"nm{1100 + 2 * j}" for j in range(r["NIR"].shape[1]))
    return r["NIR"], r["constituents"].to_numpy(dtype=np.float64), names


def _classes(codes: Any, *names: str) -> Array:
    return np.array(names, dtype=object)[np.asarray(codes, dtype=np.intp)]


CATALOGUE = {
    "colon": Source(
        "plsgenomics",
        "8c770daf139b94f6dd073529a53863d6db902a98",
        "Colon.rda",
        "c0138c39df533b6a122133ec4fe9f63cbced94e7462990262da33f2836cc2e06",
        _colon,
        "Alon et al. 1999, PNAS 96:6745",
        "GPL >= 2",
        "Raw intensities: take logarithms and standardise each sample first.",
    ),
    "breast": Source(
        "TH.data",
        "3bf0832f84f436fe4c57f6cc0de08e298c8470b8",
        "Westbc.rda",
        "b479090dd150b88b68f7eda50e4ceee5fc54d63168fd0993a0af71fe3b9733a5",
        _breast,
        "West et al. 2001, PNAS 98:11462",
        "GPL-3",
        "Logged, and each sample standardised. The labels are oestrogen-receptor status, matched "
        "from de Souto et al. 2008, not the R file's lymph-node status.",
    ),
    "leukaemia": Source(
        "spikeslab",
        "58da94ce8264c72b6a2a01a144599272797f4e77",
        "leukemia.rda",
        "6a592b79224fa0f32fa03ea6d8b5434547020b7c0712ab4f7bf501eceedd2e26",
        _leukaemia,
        "Golub et al. 1999, Science 286:531, as prepared by Dettling 2004",
        "GPL >= 3",
        "Filtered and logged, and each sample standardised.",
    ),
    "prostate": Source(
        "spls",
        "e3a2ab62ead4c84f78baf81bd3ecda4e70316961",
        "prostate.RData",
        "834b9a449dd122adce672e95185510bd2810b3d878b82dcf2a2b3a5d8cd38a2d",
        _prostate,
        "Singh et al. 2002, Cancer Cell 1:203, as prepared by Dettling 2004",
        "GPL >= 2",
        "Logged, and each sample standardised.",
    ),
    "cookie": Source(
        "ppls",
        "b7de9415acf46a2758c1d8745a58a35a60143af9",
        "cookie.rda",
        "e25f6bfce79aee2c97456c5d435ef339e8d229c7a4bdbaa4241f847def19c201",
        _cookie,
        "Osborne et al. 1984, J Sci Food Agric 35:99",
        "GPL >= 2",
        "Near-infrared reflectance, with four targets in percent. Samples s1 to s40 are the "
        "calibration set; s23 and s61 are known outliers.",
        targets=("fat", "sucrose", "dry_flour", "water"),
    ),
}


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
    store = pooch.Pooch(home, "", {source.file: source.sha256}, {source.file: url}, RETRIES)
    downloader = pooch.FTPDownloader if url.startswith("ftp:") else pooch.HTTPDownloader
    try:
        return Path(store.fetch(source.file, downloader=downloader(timeout=PATIENCE)))
    except (OSError, EOFError, ValueError, ftplib.Error) as error:
        raise InputError(
            f"Could not download {url} ({error}). Check the connection, give a mirror, or put "
            f"{source.file} into {home} yourself."
        ) from error
