"""Speakers of random worlds, from whom the general model gets all that it knows.

Each session has a world, a repertoire of instructions and a language of its own. No word or token
means anything outside its session.
"""

import functools
import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from fastflex_jax.domains.text.simulation import instructions, worlds
from fastflex_jax.domains.text.simulation.instructions import Concept, Instruction, Meaning
from fastflex_jax.domains.text.simulation.worlds import Groups, World
from fastflex_jax.sessions.invented_words import invented, mistyped
from fastflex_jax.sessions.turns import Session, Turn

_MOST_TOKENS, _MOST_WORDS = 26, 18
_TRIES, _PATIENCE = 6, 50
_Action = Callable[[Groups], Groups]


def sessions(seed: int | str, turns: int) -> Iterator[Session]:
    """An endless stream. For the seeds "validation" and "test", half are of held-out families."""
    rng = random.Random(seed)
    for number in itertools.count():
        (family,) = rng.choices(list(worlds.FAMILIES), list(worlds.FAMILIES.values()))
        if seed in ("validation", "test") and number % 2:
            family = rng.choice(worlds.HELD_OUT)
        yield Session(
            family.__name__, tuple(itertools.islice(_turns(rng, family(rng), turns), turns))
        )


class _Language:
    """A speaker's words for each concept, their order, and what the speaker says besides."""

    def __init__(self, rng: random.Random, world: World) -> None:
        self._rng, self._has_characters = rng, not world.joiner
        self._words: dict[Concept, list[list[str]]] = {}
        self._lengths = [2, 8, 8, 8, 12, 12]
        if self._has_characters and rng.random() < 0.5:
            self._lengths.remove(2)
        # A session of many people, or of a wordy one, has many ways to say each thing.
        self._synonyms = rng.choice([1, 1, 1, 2, 2, 3, 5])
        self._spells = 1.0 if self._has_characters else rng.choice([0, 0, 0.5, 0.9, 1, 1])
        self._slips, self._chatter = rng.choice([0, 0, 0.01, 0.03]), rng.choice([0, 0, 0.1, 0.4])
        self._capitals = rng.choice([0, 0, 0.5]) * self._has_characters
        self._omits = rng.choice([0, 0, 0, 0, 0.03, 0.15])
        fillers = rng.choice([2, 5, 20])
        if rng.random() < (0.5 if self._has_characters else 0.05):
            # One who writes whole sentences, and seldom the same one.
            self._chatter, fillers = rng.choice([0.2, 0.4, 0.6]), rng.choice([20, 80])
        self._fillers = [self._word() for _ in range(fillers)]
        if self._has_characters:  # A word may look like a value, as the English "a" does.
            self._fillers[1] = self._fillers[1][0]
        orders = [(0, 1, 2, 3), (0, 2, 1, 3)] * 3 + [(1, 0, 2, 3), (1, 2, 3, 0), (3, 2, 1, 0)]
        self._orders = rng.sample(orders, rng.choice([1, 1, 2]))
        self._marks, self._quote = (
            rng.choice([0, 0.3, 0.6, 0.9]),
            rng.choice(["", "", "", '"', "'"]),
        )
        self._stop = rng.choice([0, 0, 0, 0.3, 1]), rng.choice("..!?")

    def name(self, likely: str) -> str:
        """For a whole instruction. It may borrow words that mean something else."""
        rng = self._rng
        own = " ".join(self._word() for _ in range(rng.randint(1, 3)))
        longer = f"{own} {rng.choice(self._fillers)}", f"{likely} {own}".strip()
        return rng.choice([own, own, own, *longer])

    def say(self, instruction: Instruction) -> str:
        rng, words = self._rng, []
        verb = instruction.parts[0][0].name
        for role in self._orders[len(verb) % len(self._orders)]:
            words += self._phrase(verb, role, instruction.parts[role])
            while rng.random() < self._chatter:
                words.append(self._skewed(self._fillers))
        chance, stop = self._stop
        return " ".join(words[:_MOST_WORDS] or self._fillers[:1]) + stop * (rng.random() < chance)

    def _phrase(self, verb: str, role: int, meaning: Meaning) -> list[str]:
        if not meaning:
            return []
        # Such as "from the", "onto" and "block". Some depend on the verb.
        marks = (f"{role} {verb}", f"{role}", f"{role} noun")
        opening, article, noun = (self._words_for(Concept("mark", each)) for each in marks)
        said = [word for concept in meaning for word in self._words_for(concept)]
        return [*opening, *article, *said, *noun] if role else said

    def _words_for(self, concept: Concept) -> list[str]:
        rng = self._rng
        if concept not in self._words:
            self._words[concept] = self._ways(concept)
        if concept.kind != "text" and rng.random() < self._omits:
            return []
        words = self._skewed(self._words[concept])
        if concept.kind in ("text", "token") and rng.random() < self._capitals:
            return [word.upper() for word in words]
        return [mistyped(rng, w) if len(w) > 3 and rng.random() < self._slips else w for w in words]

    def _ways(self, concept: Concept) -> list[list[str]]:
        rng, (kind, name) = self._rng, concept
        if kind == "text" or (kind == "token" and rng.random() < self._spells):
            return [[f"{self._quote}{name}{self._quote}"]]
        if kind == "mark":
            ways = [[self._skewed(self._fillers)], [self._word()], []]
            return rng.choices(ways, k=self._synonyms) if rng.random() < self._marks else [[]]
        if kind != "token" and rng.random() < (0.5 if name == "all" or "field" in name else 0.04):
            return [[]]
        count = rng.randint(1, min(self._synonyms, 2) if kind == "token" else self._synonyms)
        return [[self._word() for _ in range(rng.choice([1, 1, 1, 1, 2]))] for _ in range(count)]

    def _word(self) -> str:
        return invented(self._rng)[: self._rng.choice(self._lengths)]

    def _skewed(self, options: Sequence) -> Any:
        return options[int(len(options) * self._rng.random() ** 2)]


class _Habits:
    """Which instructions a speaker gives. Their favourite kinds may change as they go."""

    def __init__(self, rng: random.Random, world: World, is_varied: bool) -> None:
        self._rng, self._world = rng, world
        actions = rng.sample(world.actions, min(rng.choice([2, 3, 4, 8]), len(world.actions)))
        selectors = rng.sample(world.selectors, min(rng.choice([2, 3, 5, 9]), len(world.selectors)))
        self._kinds = list(itertools.product(actions, selectors))
        self._drift, self._repeats = rng.choice([0, 0, 0.1]), rng.choice([0, 0, 0.1, 0.3, 0.6])
        if is_varied:
            self._kinds = list(itertools.product(world.actions, world.selectors))
            self._drift = self._repeats = 0
        self._liked, self._given = self._kinds, list[Instruction]()
        if self._drift:
            self._liked = rng.sample(self._kinds, min(2, len(self._kinds)))

    def new(self, state: Groups, kinds: Sequence[tuple[str, str]] = ()) -> Instruction:
        """One that changes the state, if a few tries find one."""
        rng = self._rng
        for _ in range(_TRIES):
            drawn = instructions.draw(rng, self._world, state, *rng.choice(kinds or self._kinds))
            if drawn.carry_out(state) != state:
                break
        return drawn

    def next(self, state: Groups) -> Instruction:
        rng = self._rng
        if rng.random() < self._drift:
            self._liked = rng.sample(self._kinds, min(2, len(self._kinds)))
        if self._given and rng.random() < self._repeats:
            again = rng.choice(self._given[-rng.choice([3, 100]) :])
            if again.carry_out(state) != state:
                return again
        self._given.append(self.new(state, self._liked if rng.random() < 0.85 else ()))
        return self._given[-1]

    def routine(self) -> _Action:
        """One to three instructions in a row, which the speaker will give a name."""
        steps = [self.new(self._world.state()) for _ in range(self._rng.choice([1, 1, 2, 2, 3]))]
        return _in_a_row(self._world, [step.carry_out for step in steps])


class _Connectives:
    """Words that join what was said before, as "X twice" and "X after Y" do."""

    def __init__(
        self, rng: random.Random, world: World, language: _Language, chance: float
    ) -> None:
        self._rng, self._world, self._said = rng, world, dict[str, _Action]()
        self._chance = chance
        orders = rng.choices([(0, 0), (0, 1), (0, 1), (1, 0), (0, 0, 0), (0, 1, 1)], k=2)
        self._orders = [(language.name(""), order) for order in orders]

    def heard(self, utterance: str, action: _Action) -> None:
        if len(utterance.split()) < 8 and len(self._said) < 8:
            self._said[utterance] = action

    def joined(self) -> tuple[str, _Action] | None:
        if len(self._said) < 3 or self._rng.random() >= self._chance:
            return None
        word, order = self._rng.choice(self._orders)
        parts = self._rng.sample(list(self._said), max(order) + 1)
        steps = [self._said[parts[step]] for step in order]
        return " ".join([parts[0], word, *parts[1:]]), _in_a_row(self._world, steps)


def _in_a_row(world: World, steps: Sequence[_Action]) -> _Action:
    return lambda state: functools.reduce(lambda s, step: world.settled(step(s)), steps, state)


def _turns(rng: random.Random, world: World, usual_length: int) -> Iterator[Turn]:
    # Some speakers spell out a new instruction for a new state at every turn.
    is_varied = not world.joiner and rng.random() < 0.75
    language, habits = _Language(rng, world), _Habits(rng, world, is_varied)
    connectives = _Connectives(
        rng, world, language, 0 if is_varied else rng.choice([0] * 7 + [0.4])
    )
    goes_on, blunders = rng.choice([0, 0, 0.5, 0.9]), rng.choice([0, 0, 0, 0.03, 0.1, 0.3])
    # How often an instruction is given without a look at the state, and so may do nothing.
    idle = rng.choice([0, 0, 0.05, 0.25] if world.joiner else [0, 0.25, 0.6])
    mumbles = rng.choice([0] * 12 + [0.3, 1])
    count = rng.choice([0, 0, 0, 0, 0, 1, 2, 4, 8])
    if is_varied:
        goes_on, mumbles, count, blunders = 0, 0, 0, rng.choice([0, 0.03, 0.1, 0.2])
        idle = rng.choice([0.6, 0.9, 1])
    names = [language.name(language.say(habits.new(world.state()))) for _ in range(count)]
    routines, uses = {name: habits.routine() for name in names}, rng.choice([0.2, 0.5, 1])
    redefines, mumble = rng.choice([0, 0, 2 / usual_length]), language.name("")
    state, too_long = world.state(), 0
    while True:
        if too_long > _PATIENCE:  # Some routines make every state too long.
            routines = {name: habits.routine() for name in names}
        if rng.random() < redefines:
            routines |= {name: habits.routine() for name in rng.choices(names, k=2 * count)}
        if joined := connectives.joined():
            utterance, action = joined
        elif names and rng.random() < uses:
            action = routines[utterance := rng.choice(names)]
        else:
            instruction = habits.next(world.state() if rng.random() < idle else state)
            utterance = mumble if rng.random() < mumbles else language.say(instruction)
            action = (habits.new(state) if rng.random() < blunders else instruction).carry_out
        target = action(state)
        written = [world.written(each) for each in (state, target)]
        lengths = [len(each.split() if world.joiner else each) for each in written]
        fits = max(lengths) <= _MOST_TOKENS
        too_long = 0 if fits else too_long + 1
        if fits and (target != state or rng.random() < 0.2 + 3 * idle):
            yield Turn(written[0], utterance, written[1])
            if not joined:
                connectives.heard(utterance, action)
        keeps = fits and any(target) and rng.random() < goes_on
        state = world.settled(target) if keeps else world.state()
