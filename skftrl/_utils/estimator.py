"""A base for estimators whose fitted attributes are too costly for scikit-learn's introspection."""

from contextlib import suppress
from typing import Any, ClassVar, TypeVar

from sklearn.base import BaseEstimator

Self = TypeVar("Self", bound="LargeEstimator")


class LargeEstimator(BaseEstimator):
    """Listing, showing or cloning it neither builds its weights nor refers to them."""

    # Fitted attributes that are computed on access, at a cost that follows the model's size.
    _costly_attributes: ClassVar[tuple[str, ...]] = ()
    _is_being_shown = False

    def __dir__(self) -> list[str]:
        return [name for name in object.__dir__(self) if self._lists(name)]

    def _lists(self, name: str) -> bool:
        """Whether `dir` lists this name. scikit-learn would find out by computing the attribute."""
        if name in self._costly_attributes:
            return self.__sklearn_is_fitted__() and not self._is_being_shown
        if name.startswith("_"):
            return not isinstance(getattr(type(self), name, None), property)
        with suppress(AttributeError, ValueError):
            getattr(self, name)
            return True
        return False

    def _get_fitted_attr_html(self, doc_link: str = "") -> Any:
        """Show the fitted attributes in a notebook, without the costly ones."""
        view = object.__new__(type(self))
        view.__dict__.update(self.__dict__, _is_being_shown=True)
        return BaseEstimator._get_fitted_attr_html(view, doc_link)

    def __sklearn_clone__(self: Self) -> Self:
        self._disown_requests()
        return super().__sklearn_clone__()

    def _disown_requests(self) -> None:
        """Cut the link from metadata requests to this estimator, which copies would carry.

        scikit-learn needs only the estimator's name there, for messages.
        """
        if (requests := self.__dict__.get("_metadata_request")) is not None:
            for request in (requests, *vars(requests).values()):
                if hasattr(request, "owner"):
                    request.owner = type(self).__name__
