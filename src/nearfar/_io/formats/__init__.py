"""One reader a format. Each takes a path and the options, and returns a ``Table``."""

from pathlib import Path
from typing import Any

from nearfar._core.errors import InputError
from nearfar._io.formats import arff, arrays, counts, frames, gct, geo, hdf5, market, matlab, rfiles
from nearfar._io.formats.words import read_word_vectors
from nearfar._io.formats.workbook import WORKBOOKS, read_workbook
from nearfar._io.options import Options
from nearfar._io.source import ending, library_errors, read_text
from nearfar._io.table import Table
from nearfar._io.text.grid import split_text
from nearfar._io.text.layout import table_from_grid

BY_ENDING = {
    ending: (kind, reader)
    for endings, kind, reader in [
        (" ".join(WORKBOOKS), "a workbook", read_workbook),
        (".parquet .pq", "Parquet", frames.read_columnar),
        (" ".join(frames.ARROW), "Arrow", frames.read_columnar),
        (".npy", "a NumPy array", arrays.read_npy),
        (".npz", "a NumPy archive", arrays.read_npz),
        (".fvecs .ivecs .bvecs", "a file of vectors", arrays.read_vecs),
        (".h5 .hdf5 .hdf .he5 .loom .gctx", "HDF5", hdf5.read_hdf5),
        (".h5ad", "AnnData", hdf5.read_h5ad),
        (".zarr", "Zarr", hdf5.read_zarr),
        (".mat", "a MATLAB file", matlab.read_matlab),
        (".rds .rda .rdata", "an R file", rfiles.read_r),
        (".mtx .mm", "Matrix Market", market.read_market),
    ]
    for ending in endings.split()
}
NOT_READ = {
    **dict.fromkeys((".pkl", ".pickle"), "They can run code. Save the data as .npy or Parquet."),
    ".tar": "Unpack it, and give the file or the folder.",
    ".cls": "It holds labels: give the GCT file, and this one with --labels-from.",
    ".nearfar": "It is a model: use nearfar apply MODEL FILE.",
}


def read_table(path: Path, options: Options) -> Table:
    """Read any file or folder, by its ending, or by its first lines if it is text."""
    require_exists(path)
    if ending(path) in NOT_READ:
        raise InputError(
            f"nearfar reads no data from {ending(path)} files. {NOT_READ[ending(path)]}"
        )
    kind, reader = BY_ENDING.get(ending(path), ("", None))
    if path.is_dir() and reader is None:
        kind, reader = _folder_format(path)
    if options.sheet is not None and reader is not read_workbook:
        raise InputError(f"{path} is not a workbook, so it has no sheets. Leave out --sheet.")
    if reader is None:
        return _read_text_table(path, options)
    with library_errors(path, kind):
        return reader(path, options)


def files_read(path: Path) -> list[Path]:
    """Return the files that reading ``path`` may open."""
    if not path.is_dir():
        return [path, *market.companions(path).values()] if ending(path) == ".mtx" else [path]
    # The folder may also hold results, which are no part of the input.
    reader = (BY_ENDING.get(ending(path)) or _folder_format(path))[1]
    if reader is counts.read_count_folder:
        return [path, *counts.count_files(path, Options())]
    if reader is market.read_market:
        matrices = (file for file in path.iterdir() if ending(file) == ".mtx" and file.is_file())
        return [path, *(file for matrix in matrices for file in files_read(matrix))]
    return [path, *(file for file in path.rglob("*") if file.is_file())]


def require_exists(path: Path) -> None:
    if not path.exists():
        raise InputError(f"There is no file {path}. Check the name and the folder.")


def _folder_format(path: Path) -> tuple[str, Any]:
    if any((path / name).exists() for name in ("zarr.json", ".zgroup", ".zarray")):
        return BY_ENDING[".zarr"]
    if any(ending(file) == ".mtx" for file in path.iterdir()):
        return BY_ENDING[".mtx"]
    if any(path.rglob("*.parquet")) and not any(
        map(counts.RESULTS.search, map(str, path.rglob("*")))
    ):
        return BY_ENDING[".parquet"]
    return "a folder of counts", counts.read_count_folder


def _read_text_table(path: Path, options: Options) -> Table:
    text, notes = read_text(path, options.encoding)
    if not text or text.isspace():
        raise InputError(f"{path} is empty. Check that it was saved or downloaded in full.")
    if text.startswith("version https://git-lfs") or text.lstrip()[:9].lower() == "<!doctype":
        raise InputError(f"{path} is a web page or a link, not the data. Download the file itself.")
    if geo.is_series_matrix(text):
        table = geo.read_series_matrix(text, path)
    elif gct.is_gct(text):
        table = gct.read_gct(text, path, options)
    elif ending(path) == ".arff" or arff.is_arff(text):
        table = arff.read_arff(text, path, options)
    elif (words := None if options.header else read_word_vectors(text, path)) is not None:
        table = words
    else:
        grid = split_text(text, path, decimal=options.decimal)
        table = counts.recognised(table_from_grid(grid, options), path, options.layer)
    return table.noted(*notes)
