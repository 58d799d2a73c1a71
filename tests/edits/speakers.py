"""Small simulated speakers for the edits learner."""

import random

import fastflex_jax as ff

ROOMS = ("kitchen", "hall", "attic", "garage", "study")
WORDS = ("table", "garden", "river", "stone", "cloud", "lantern", "bridge", "orange", "pencil")


def first_guesses(learner, turns):
    """Whether each turn was predicted before it was taught."""
    right = []
    for state, utterance, target in turns:
        right.append(learner.predict(state, utterance) == target)
        learner.learn(state, utterance, target)
    return right


def taught(turns, **options):
    learner = ff.make_learner(task="text" if isinstance(turns[0][0], str) else "json", **options)
    for turn in turns:
        learner.learn(*turn)
    return learner


def switches(count, seed=0, on="turn {} on", off="turn {} off", names=("wifi", "fan", "lamp")):
    rng, turns = random.Random(seed), []
    for number in range(count):
        state = {name: rng.random() < 0.5 for name in names}
        state[name := rng.choice(names)] = bool(number % 2)
        said = (off if state[name] else on).format(name)
        turns.append(ff.Turn(state, said, {**state, name: not state[name]}))
    return turns


def referring(seed, again, undo, same, rounds=36):
    """A plain order, and then a turn that refers to it. Gives the turns and each one's phrase."""
    rng = random.Random(seed)
    state, turns, phrases = {room: rng.randint(30, 60) for room in ROOMS}, [], []
    for number in range(rounds):
        room, other = rng.sample(ROOMS, 2)
        amount, (verb, sign) = rng.randint(1, 5), rng.choice([("raise", 1), ("lower", -1)])
        after = {**state, room: state[room] + sign * amount}
        turns.append(ff.Turn(state, f"{verb} {room} by {amount}", after))
        phrase = (again, undo, same)[number % 3]
        place = other if phrase == same else room
        state = state if phrase == undo else {**after, place: after[place] + sign * amount}
        turns.append(ff.Turn(after, phrase.format(other), state))
        phrases += [None, phrase]
    return turns, phrases


def word_edits(seed, edits, rounds=6):
    """Each phrase edits a word that is new to it."""
    rng = random.Random(seed)
    words = {phrase: rng.sample(WORDS, rounds) for phrase in edits}
    return [
        ff.Turn(word := words[phrase][number], phrase, edit(word))
        for number in range(rounds)
        for phrase, edit in edits.items()
    ]
