from typing import Any

class Team:
    size: int
    def __init__(
        self,
        state: Any,
        X: Any,
        rows: Any,
        lesson: Any,
        batch_size: int,
        boundaries: list[int],
        unit: float,
    ) -> None: ...
    def release(self) -> None: ...
