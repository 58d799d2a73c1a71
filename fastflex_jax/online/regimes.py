"""Which pre-trained weights are kept, and which weights adapt (Table 3)."""

import dataclasses
from collections.abc import Callable, Iterable

from fastflex_jax.errors import InputError, require_choice

# A weight's part is the first word of its path: words, encoder, adapter or decoder.
REUSED_PARTS = {
    "all": ("words", "encoder", "adapter", "decoder"),
    "decoder": ("decoder",),
    "encoder": ("words", "encoder", "adapter"),
    "none": (),
}
ADAPTED_PARTS = {
    "new_words": (),
    "embeddings": ("words",),
    "encoder": ("words", "encoder", "adapter"),
    "all": ("words", "encoder", "adapter", "decoder"),
}


@dataclasses.dataclass(frozen=True)
class Regime:
    """Embeddings of new words always adapt. A part that is not reused starts random.

    Attributes:
      adapt: the name of some parts, or a test on paths such as "decoder/output/bias". The path
        "words" stands for the embeddings of the words that the model knows.
    """

    reuse: str = "all"
    adapt: str | Callable[[str], bool] = "encoder"

    def __post_init__(self) -> None:
        require_choice("reuse", self.reuse, REUSED_PARTS)
        if not callable(self.adapt):
            require_choice("adapt", self.adapt, ADAPTED_PARTS)
            self.check(("encoder", "decoder"))

    @classmethod
    def default(cls, reuse: str = "all") -> "Regime":
        return cls(reuse, "encoder" if reuse in ("all", "decoder") else "all")

    def __str__(self) -> str:
        return f"{self.reuse}/{'custom' if callable(self.adapt) else self.adapt}"

    def reuses(self, path: str) -> bool:
        return path.partition("/")[0] in REUSED_PARTS[self.reuse]

    def adapts(self, path: str) -> bool:
        if callable(self.adapt):
            return bool(self.adapt(path))
        return path.partition("/")[0] in ADAPTED_PARTS[self.adapt]

    def check(self, paths: Iterable[str]) -> None:
        """Refuses to leave any of these weights both random and frozen."""
        stuck = [p for p in paths if p != "words" and not (self.reuses(p) or self.adapts(p))]
        if stuck:
            reuse, adapt = str(self).split("/")
            enough = "encoder or all" if self.reuses("decoder") else "all"
            raise InputError(
                f"reuse={reuse} with adapt={adapt} would leave the random "
                f"{' and '.join(stuck[:2])} frozen, never to be trained; adapt {enough}"
            )
