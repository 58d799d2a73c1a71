"""Which pre-trained weights are kept, and which weights adapt (Table 3)."""

import dataclasses

from fastflex_jax.errors import InputError, require_choice

# A weight's part is the first word of its path: words, encoder or decoder.
REUSED_PARTS = {"all": ("words", "encoder", "decoder"), "decoder": ("decoder",), "none": ()}
ADAPTED_PARTS = {
    "new_words": (),
    "embeddings": ("words",),
    "encoder": ("words", "encoder"),
    "all": ("words", "encoder", "decoder"),
}


@dataclasses.dataclass(frozen=True)
class Regime:
    """Embeddings of new words always adapt. A part that is not reused starts random."""

    reuse: str = "all"
    adapt: str = "encoder"

    def __post_init__(self) -> None:
        require_choice("reuse", self.reuse, REUSED_PARTS)
        require_choice("adapt", self.adapt, ADAPTED_PARTS)
        if stuck := [p for p in ("encoder", "decoder") if not (self.reuses(p) or self.adapts(p))]:
            enough = "encoder or all" if self.reuses("decoder") else "all"
            raise InputError(
                f"reuse={self.reuse} with adapt={self.adapt} would leave the random "
                f"{' and '.join(stuck)} frozen, never to be trained; adapt {enough}"
            )

    def __str__(self) -> str:
        return f"{self.reuse}/{self.adapt}"

    def reuses(self, path: str) -> bool:
        return path.partition("/")[0] in REUSED_PARTS[self.reuse]

    def adapts(self, path: str) -> bool:
        return path.partition("/")[0] in ADAPTED_PARTS[self.adapt]
