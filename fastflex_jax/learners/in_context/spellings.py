"""A word as a few hashes of its spelling, so that no list of words is needed.

>>> blocks, block = spell("blocks"), spell("block")
>>> [blocks[column] == block[column] for column in MATCHED]
[False, True, False]
"""

import functools
import zlib

# The columns that hold the whole word, its start and its end.
MATCHED = (0, 1, 2)
# The last column, which is no hash: it has a bit for each letter that the word has.
LETTERS = 7


@functools.lru_cache(maxsize=2**16)
def spell(word: str) -> tuple[int, ...]:
    """Each is a positive 32-bit integer."""
    parts = (word, word[:3], word[-3:], word[:1], word[:2], word[:5], str(min(len(word), 12)))
    hashes = (zlib.crc32(f"{n} {part}".encode()) % (2**31 - 1) + 1 for n, part in enumerate(parts))
    return (*hashes, sum({1 << ord(letter) % 31 for letter in word}))
