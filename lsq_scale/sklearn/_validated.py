"""What the estimators that choose their own alpha share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike
from sklearn import get_config
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from .._api.arguments import Data
from .._api.fit import Fit
from ._base import Estimator
from ._splits import Splitter


@dataclass(frozen=True, kw_only=True)
class Metadata:
    """The keywords for the splitter and for the scorer."""

    split: Mapping[str, Data]
    score: Mapping[str, Data]


@dataclass(repr=False, eq=False, kw_only=True)
class ValidatedEstimator(Estimator):
    cv: Splitter = None

    def get_metadata_routing(self) -> MetadataRouter:
        """Tell scikit-learn where the further keywords of ``fit`` go: to the splitter, if it asks."""
        # Checking an iterable of splits would use it up.
        splitter = self.cv if hasattr(self.cv, "split") else check_cv(None)
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(splitter=splitter, method_mapping=MethodMapping().add(caller="fit", callee="split"))

    def _routed(self, sample_weight: Data, params: Mapping[str, Data]) -> Metadata:
        """Share out the keywords of ``fit``. Without routing, ``groups`` still reaches a splitter."""
        given = {name: value for name, value in params.items() if value is not None}
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        if routing_enabled():
            if not (given or weights):
                return Metadata(split={}, score={})
            routed = process_routing(self, "fit", **given, **weights)
            return Metadata(
                split=routed["splitter"]["split"], score=routed.get("scorer", {}).get("score", {})
            )
        unused = [name for name in given if name != "groups" or not hasattr(self.cv, "split")]
        if unused:
            raise ValueError(
                f"Nothing here takes {', '.join(unused)}. groups needs a splitter that uses them, such as "
                "cv=GroupKFold(), and other metadata is only supported if enable_metadata_routing=True."
            )
        return Metadata(split=given, score=weights)

    def _keep(self, fit: Fit, dtype: DTypeLike) -> None:
        super()._keep(fit, dtype)
        self.alpha_ = np.array(fit.alpha) if np.ndim(fit.alpha) else fit.alpha
        assert fit.cv is not None
        falling = np.argsort(-fit.cv.candidates, kind="stable")
        self.alphas_ = fit.cv.candidates[falling]
        self.mse_path_ = fit.cv.mse[falling]


def routing_enabled() -> bool:
    return bool(get_config()["enable_metadata_routing"])
