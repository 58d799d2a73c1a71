"""The ways in which people write the empty string."""

SIGN = "ε"
_OTHER_SIGNS = str.maketrans(dict.fromkeys("ϵɛ𝜀𝜖λΛ", SIGN))


def standard(text: str) -> str:
    """With `ε` for each sign of the empty string."""
    return text if text.isascii() else text.translate(_OTHER_SIGNS)


def with_one_sign(regex: str) -> str:
    """With `ε` for `()` too."""
    return standard(regex).replace("()", SIGN)
