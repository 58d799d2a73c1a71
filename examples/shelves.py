"""A domain of our own: things on shelves. It writes training rows, and users to learn online."""

import csv
import random

THINGS = "cup jar book lamp key bowl pen clock vase map comb ring sock coin bell rope".split()
SHELVES = ["top", "middle", "bottom"]
# Each says: move a thing, fetch a new one, remove one, and clear a shelf.
ENGLISH = [
    ["move the {thing} to the {shelf} shelf", "put the {thing} on the {shelf} shelf"],
    ["add a {thing} to the {shelf} shelf", "store a new {thing} on the {shelf} shelf"],
    ["remove the {thing}", "toss the {thing}"],
    ["clear the {shelf} shelf", "empty the {shelf} shelf"],
]
SLANG = [["{thing} goes {shelf}"], ["got a {thing} for {shelf}"], ["bye {thing}"], ["nuke {shelf}"]]
ITALIAN = [
    ["sposta {thing} {shelf}"],
    ["metti {thing} {shelf}"],
    ["via {thing}"],
    ["vuota {shelf}"],
]
ITALIAN_SHELVES = {"top": "sopra", "middle": "centro", "bottom": "sotto"}


def turn(rng, utterance, commands):
    """A command takes a thing, or a whole shelf, off the shelves, and may put it on one again."""
    while True:
        things = rng.sample(THINGS, rng.randint(3, 7))
        before = {thing: rng.choice(SHELVES) for thing in things}
        after, fits = dict(before), True
        for verb, thing, shelf in commands:
            fits &= verb == 3 or (thing in after) != (verb == 1)
            after = {t: s for t, s in after.items() if (s != shelf if verb == 3 else t != thing)}
            after |= {thing: shelf} if verb < 2 else {}
        if fits and show(before) != show(after):
            return show(before), utterance, show(after)


def show(places):
    return " | ".join(" ".join([s, *(t for t in places if places[t] == s)]) for s in SHELVES)


def speaker(rng, turns, phrases, shelves=None):
    for _ in range(turns):
        verb, thing, shelf = command = rng.randrange(4), rng.choice(THINGS), rng.choice(SHELVES)
        said = rng.choice(phrases[verb]).format(
            thing=thing, shelf=(shelves or {}).get(shelf, shelf)
        )
        yield turn(rng, said, [command])


def nicknamer(rng, turns):
    """Has names for routines of one or two commands, and gives them new meanings halfway."""
    for number in range(turns):
        if number % (turns // 2) == 0:
            routines = {
                name: [(rng.randrange(1, 4), rng.choice(THINGS), shelf) for shelf in shelves]
                for name in ("tidy up", "the usual", "make room", "monday")
                for shelves in [rng.sample(SHELVES, rng.randint(1, 2))]
            }
        name = rng.choice(list(routines))
        yield turn(rng, name, routines[name])


def write(path, speakers):
    with open(path, "w", encoding="utf-8", newline="") as file:
        (writer := csv.writer(file)).writerow(["speaker", "state", "utterance", "target"])
        writer.writerows([name, *row] for name, rows in speakers.items() for row in rows)


def main(train="train.csv", users="users.csv"):
    rng = random.Random(0)
    write(train, {number: speaker(rng, 30, ENGLISH) for number in range(120)})
    kinds = {
        "slang": lambda: speaker(rng, 40, SLANG),
        "italian": lambda: speaker(rng, 40, ITALIAN, ITALIAN_SHELVES),
        "nicknames": lambda: nicknamer(rng, 40),
    }
    write(users, {f"{kind} {n}": make() for kind, make in kinds.items() for n in (1, 2)})


if __name__ == "__main__":
    main()
