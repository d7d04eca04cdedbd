"""The base of the kinds that most clusters lack, and that make no pods themselves."""

from typing import ClassVar

from podfit.model import api


class AddOn(api.Object, frozen=True, kw_only=True):
    """A kind that an operator or a feature gate brings. Its schema is made of `Section` classes."""

    namespaced: ClassVar[bool] = True
    plural: ClassVar[str]
    older_versions: ClassVar[tuple[str, ...]] = ()
    """The versions besides that of `default_api_version` which its schema can read, newest first."""
    shares_name: ClassVar[bool] = False
    """Whether another kind has this name, so that podfit and kubectl add the API group to it."""
