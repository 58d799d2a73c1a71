"""A domain of our own: things on shelves. It writes training rows, and speakers to learn online."""

import csv
import random
import sys

THINGS = "cup jar book lamp key bowl pen clock vase map comb ring sock coin bell rope".split()
SHELVES = ["top", "middle", "bottom"]


def turn(rng, verbs):
    things = rng.sample(THINGS, rng.randint(3, 7))
    places = {thing: rng.choice(SHELVES) for thing in things}
    (a, b), to, verb = rng.sample(things, 2), rng.choice(SHELVES), rng.randrange(4)
    moved = [*(thing for thing in things if thing != a), a]  # A thing that moves goes last.
    wording, order, changes = [
        (f"the {a} to the {to} shelf", moved, {a: to}),
        (f"the {a} next to the {b}", moved, {a: places[b]}),
        (f"the {a}", things, {a: None}),
        (f"the {to} shelf", things, {thing: None for thing in things if places[thing] == to}),
    ][verb]

    def show(order, where):
        return " | ".join(" ".join([s, *(t for t in order if where[t] == s)]) for s in SHELVES)

    return show(things, places), f"{verbs[verb]} {wording}", show(order, places | changes)


def write(path, speakers, turns, verbs):
    with open(path, "w", encoding="utf-8", newline="") as file:
        (writer := csv.writer(file)).writerow(["speaker", "state", "utterance", "target"])
        for number in range(speakers):
            rng = random.Random(f"{verbs} {number}")
            own = [rng.choice(choices.split()) for choices in verbs]
            writer.writerows([number, *turn(rng, own)] for _ in range(turns))


def main(train="train.csv", speakers="speakers.csv"):
    write(train, 120, 30, ["move put take", "move put set", "remove drop toss", "clear empty"])
    write(speakers, 6, 30, ["shift bring", "place stand", "discard lose", "strip sweep"])


if __name__ == "__main__":
    main(*sys.argv[1:])
