"""Tuning classifiers and selecting features. Names load on first use."""

from typing import TYPE_CHECKING

from jaxopt_meta.core import lazy

if TYPE_CHECKING:
    from jaxopt_meta.learn.data.read import read_table as read_table
    from jaxopt_meta.learn.estimators import FeatureSelector as FeatureSelector
    from jaxopt_meta.learn.estimators import TunedClassifier as TunedClassifier
    from jaxopt_meta.learn.images.backbone import backbone as backbone
    from jaxopt_meta.learn.model import load_model as load_model
    from jaxopt_meta.learn.store import load_assessment as load_assessment

_MODULES = {
    "data.read": ("read_table",),
    "estimators": ("FeatureSelector", "TunedClassifier"),
    "images.backbone": ("backbone",),
    "model": ("load_model",),
    "store": ("load_assessment",),
}
__all__, __getattr__, __dir__ = lazy.exports(__name__, _MODULES)
