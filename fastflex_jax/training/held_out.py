"""Held-out rows that also occur in training measure recall, so they are not scored."""

_ENOUGH_ROWS = 20


def are_enough(new: int, total: int) -> bool:
    """Whether the `new` rows, which training lacks, can stand for a split of `total` rows."""
    return new >= min(_ENOUGH_ROWS, total / 2)


def note(split: str, new: int, total: int) -> str:
    """What a reader of the split's score must know. It is empty if all its rows are new."""
    if new == total:
        return ""
    shared = f"Of the {total:,} rows of {split}, {total - new:,} also occur in training."
    if are_enough(new, total):
        return f"{shared} Only the other {new:,} are scored."
    return f"{shared} Too few others are left to score alone, so it partly measures recall."
