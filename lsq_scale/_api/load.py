"""Loading a saved result."""

from .._model.fits import FitsRecord
from .._model.records import FitRecord
from .._storage.atomic import FilePath
from .._storage.container import read_file
from .fit import Fit
from .fits import Fits
from .summary import Summary


def load(path: FilePath) -> Fit | Fits | Summary:
    """Read what `Fit.save`, `Fits.save` or `Summary.save` wrote, to the last bit.

    The file holds numbers and text alone, so loading runs no code, and memory is bounded by the file's size.

    Parameters
    ----------
    path : str or Path

    Returns
    -------
    Fit, Fits or Summary

    Raises
    ------
    ValueError
        If the file is damaged, is of another kind, or needs a later release.

    Examples
    --------
    >>> import tempfile
    >>> import lsq_scale as lsq
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     lsq.ols([1, 2, 3], [3, 5, 7]).save(f"{folder}/line.lsq")
    ...     lsq.load(f"{folder}/line.lsq").predict([10])
    array([21.])
    """
    record = read_file(path)
    if isinstance(record, FitsRecord):
        return Fits(record)
    return Fit(record) if isinstance(record, FitRecord) else Summary(record)
