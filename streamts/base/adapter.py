"""How a model runs when it has a part that is not compiled, such as one of River's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol


class Adapter(Protocol):
    """Holds the foreign parts of the model `owner`, and drives them and its kernels from Python.

    The owner has checked `y` and `horizon`, and holds its lock.
    """

    def learn(self, owner: Any, y: float, x: Any) -> None: ...

    def forecast(self, owner: Any, horizon: int, xs: Sequence[Any] | None) -> list[float]: ...

    def _parts(self) -> dict[str, Any]:
        """What it has learned, to be stored with its owner."""

    def _restore(self, parts: dict[str, Any]) -> None: ...
