"""Text to T5's tokens and back. Encoding adds the end token, and decoding stops at it.

>>> Bytes().encode("aé")
[100, 198, 172, 1]
>>> Bytes().decode([100, 198, 172, 1, 0])
'aé'
"""

import itertools
import json
import re
from collections.abc import Iterable

from fastflex_jax.errors import InputError
from fastflex_jax.regset.models.t5 import END
from fastflex_jax.system import extras

FILE, SETTINGS = "tokenizer.json", "tokenizer_config.json"
SENTENCEPIECE_FILE = "spiece.model"
_UNKNOWN, _FIRST_BYTE = 2, 3
_SPECIAL = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}


class Bytes:
    """ByT5's. Text that spells a special token, such as `</s>`, stays text."""

    vocabulary = "bytes"
    size = _FIRST_BYTE + 256

    def encode(self, text: str) -> list[int]:
        return [*(byte + _FIRST_BYTE for byte in text.encode()), END]

    def decode(self, tokens: Iterable[int]) -> str:
        """A token that is no byte becomes U+FFFD, so that it cannot pass unseen."""
        codes = (t - _FIRST_BYTE if _FIRST_BYTE <= t < self.size else 0xFF for t in _text(tokens))
        return bytes(codes).decode(errors="replace")

    def files(self) -> dict[str, str]:
        settings = {"tokenizer_class": "ByT5Tokenizer", "extra_ids": 125, **_SPECIAL}
        return {SETTINGS: json.dumps(settings, indent=1)}


class Subwords:
    """T5's and Flan-T5's, from the text of a `tokenizer.json`."""

    vocabulary = FILE

    def __init__(self, source: str) -> None:
        tokenizers = extras.require("tokenizers", "hub")
        self._source = source
        try:
            self._tokenizer = tokenizers.Tokenizer.from_str(source)
        except Exception as error:  # The library raises no narrower type.
            raise InputError(f"{FILE} is damaged: {error}") from None
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self.size: int = self._tokenizer.get_vocab_size()

    def encode(self, text: str) -> list[int]:
        encoded = self._tokenizer.encode(text, add_special_tokens=False)
        for token, (start, end) in zip(encoded.ids, encoded.offsets, strict=True):
            if token <= _UNKNOWN:
                raise InputError(f"the model's tokenizer has no token for {text[start:end]!r}")
        return [*encoded.ids, END]

    def decode(self, tokens: Iterable[int]) -> str:
        return self._tokenizer.decode(_text(tokens), skip_special_tokens=False)

    def files(self) -> dict[str, str]:
        settings = {"tokenizer_class": "PreTrainedTokenizerFast", **_SPECIAL}
        return {FILE: self._source, SETTINGS: json.dumps(settings, indent=1)}


class SentencePieces:
    """mT5's, whose published folders have no `tokenizer.json`."""

    vocabulary = SENTENCEPIECE_FILE

    def __init__(self, source: bytes) -> None:
        library, self._source = extras.require("sentencepiece", "hub"), source
        try:
            self._pieces = library.SentencePieceProcessor(model_proto=source)
        except RuntimeError as error:
            raise InputError(f"{SENTENCEPIECE_FILE} is damaged: {error}") from None
        self.size: int = self._pieces.vocab_size()

    def encode(self, text: str) -> list[int]:
        tokens = self._pieces.encode(text)
        if _UNKNOWN in tokens or re.search(r"<extra_id_\d|</s>|<pad>|<unk>", text):
            raise InputError(f"{SENTENCEPIECE_FILE} has no tokens for part of {text!r:.60}")
        return [*tokens, END]

    def decode(self, tokens: Iterable[int]) -> str:
        return self._pieces.decode([t if 0 < t < self.size else _UNKNOWN for t in _text(tokens)])

    def files(self) -> dict[str, str | bytes]:
        settings = {"tokenizer_class": "T5Tokenizer", "extra_ids": 0, **_SPECIAL}
        return {SENTENCEPIECE_FILE: self._source, SETTINGS: json.dumps(settings, indent=1)}


Tokenizer = Bytes | Subwords | SentencePieces


def _text(tokens: Iterable[int]) -> list[int]:
    return list(itertools.takewhile(lambda token: token != END, tokens))
