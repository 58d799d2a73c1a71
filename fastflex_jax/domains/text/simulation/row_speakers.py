"""Speakers made from a user's plain rows, so that there is something to learn online.

Each takes a run of the rows, and gets habits: invented words, another word order, repeats, and
nicknames for one edit or several, which may change their meaning midway.
"""

import collections
import itertools
import random
from collections.abc import Sequence

from fastflex_jax.domains.text import alignment, texts, token_edits
from fastflex_jax.domains.text.alignment import Segmented
from fastflex_jax.domains.text.token_edits import Edit
from fastflex_jax.sessions import invented_words
from fastflex_jax.sessions.turns import Session, Turn
from fastflex_jax.sessions.utterances import split_words

# Of the speakers, those who talk exactly as the rows do.
_SHARE_PLAIN = 0.55
_TRIES, _WITNESSES = 5, 4


class RowSpeakers:
    """`tokens` is the kind of token, and `turns` the length of each session."""

    def __init__(self, sessions: Sequence[Sequence[Turn]], tokens: str, turns: int) -> None:
        self._tokens, self._length = tokens, turns
        self._rows = list(itertools.chain(*sessions))
        # People's sessions are kept together, since they have habits already. One file is not.
        self._ends = list(itertools.accumulate(map(len, sessions)))
        self._sessions = sessions
        self._alike = collections.defaultdict[str, list[Turn]](list)
        for row in self._rows:
            self._alike[row.utterance].append(row)

    def speaker(self, rng: random.Random, is_plain: bool | None = None) -> Session:
        turns = self._run(rng)
        if rng.random() < _SHARE_PLAIN if is_plain is None else is_plain:
            return Session("plain", tuple(turns))
        if rng.random() < 0.5:
            turns = self._with_repeats(rng, turns)
        has_nicknames = rng.random() < 0.4
        if not has_nicknames or rng.random() < 0.5:
            turns = self._in_own_words(rng, turns)
        if has_nicknames:
            turns = self._with_nicknames(rng, turns)
        return Session("nicknames" if has_nicknames else "own words", tuple(turns))

    def _run(self, rng: random.Random) -> list[Turn]:
        (session,) = rng.choices(self._sessions, cum_weights=self._ends)
        if len(session) > 8 * self._length:
            return rng.sample(session, self._length)
        start = rng.randrange(max(len(session) - self._length, 0) + 1)
        run = list(session[start : start + self._length])
        return run + rng.choices(self._rows, k=self._length - len(run))

    def _with_repeats(self, rng: random.Random, turns: list[Turn]) -> list[Turn]:
        """People use fewer phrasings than a data set has."""
        share, said = rng.choice([0.2, 0.5]), turns[:1]
        for turn in turns[1:]:
            alike = self._alike[rng.choice(said).utterance]
            said.append(rng.choice(alike) if len(alike) > 2 and rng.random() < share else turn)
        return said

    def _in_own_words(self, rng: random.Random, turns: list[Turn]) -> list[Turn]:
        counts = collections.Counter(w for turn in turns for w in split_words(turn.utterance))
        tokens = {token.casefold() for turn in turns for token in self._split(turn.state)}
        is_value = invented_words.value_test(turns)
        # The shares that are replaced, of the words that name a token and of the others.
        naming, other = rng.choice([(0, 1), (0, 1), (1, 1), (1, 1), (0, 0.5), (0.5, 0.5), (1, 0)])
        names = {
            word: invented_words.invented(rng)
            for word in counts
            if not is_value(word) and rng.random() < (naming if word in tokens else other)
        }
        for word in rng.sample(list(names), min(rng.choice([0, 0, 1, 2]), len(names))):
            names[word] = (
                rng.choice(list(counts))
                if rng.random() < 0.3
                else f"{names[word]} {invented_words.invented(rng)}"
            )
        if rng.random() < 0.3:  # A word that most turns have says little, and some leave it out.
            common = (word for word, count in counts.items() if count > len(turns) / 2)
            names |= dict.fromkeys((word for word in common if word in names), "")
        turns = list(invented_words.reworded(turns, names))
        if other == 1 and rng.random() < 0.3:
            return [t._replace(utterance=" ".join(t.utterance.split()[::-1])) for t in turns]
        return turns

    def _with_nicknames(self, rng: random.Random, turns: list[Turn]) -> list[Turn]:
        def word() -> str:
            known = rng.choice(split_words(rng.choice(self._rows).utterance))
            return known if rng.random() < 0.2 else invented_words.invented(rng)

        def routines() -> dict[str, list[Edit]]:
            return {n: [self._edit(rng) for _ in range(rng.choice([1, 1, 2, 3]))] for n in names}

        names = [
            " ".join(word() for _ in range(rng.randint(1, 3))) for _ in range(rng.randint(1, 8))
        ]
        meanings, share, spoken = routines(), rng.choice([0.25, 0.5, 1, 1]), []
        changes = rng.randrange(2 * len(turns))
        for number, turn in enumerate(turns):
            if number == changes:
                meanings |= {n: new for n, new in routines().items() if rng.random() < 0.8}
            name = rng.choice(names)
            nicknamed = rng.random() < share and self._carried_out(rng, name, meanings[name])
            spoken.append(nicknamed or turn)
        return spoken

    def _edit(self, rng: random.Random) -> Edit:
        """A row's edit, described in the way that best fits other rows with its utterance."""
        row = rng.choice(self._rows)
        alike = self._alike[row.utterance]
        others = rng.sample(alike, min(len(alike), _WITNESSES))
        described = list(token_edits.describe(self._parse(row.state), self._parse(row.target)))

        def fit(edit: Edit) -> int:
            pairs = ((self._parse(each.state), self._split(each.target)) for each in others)
            return sum(token_edits.explains(edit, *pair) for pair in pairs)

        return max(described if len(alike) > 2 else rng.sample(described, len(described)), key=fit)

    def _carried_out(self, rng: random.Random, name: str, routine: Sequence[Edit]) -> Turn | None:
        """On some row's state that it changes, if a few tries find one."""
        for row in rng.choices(self._rows, k=_TRIES):
            tokens = before = self._split(row.state)
            for edit in routine:
                result = token_edits.apply(edit, alignment.parse(tokens))
                tokens = result.tokens if result else tokens
            if tokens != before and len(tokens) <= min(2 * len(before) + 4, texts.MAX_TOKENS):
                return Turn(row.state, name, texts.normalized(texts.join(tokens, self._tokens)))
        return None

    def _split(self, state: str) -> tuple[str, ...]:
        return tuple(texts.split(state, self._tokens))

    def _parse(self, state: str) -> Segmented:
        return alignment.parse(self._split(state))
