"""The dates or the times of a simulated program, and how a user says them in English."""

import datetime as dt
import functools
import random
from typing import Any

_Changed = tuple[str, dict[str, str]]


class Calendar:
    def __init__(self, rng: random.Random, has_dates: bool) -> None:
        self._has_dates, self._is_afternoon = has_dates, rng.random() < 0.6
        dates, times = ["%Y-%m-%d"] * 3 + ["%d.%m.%Y"], ["%H:%M"] * 4 + ["%H:%M:%S"]
        self._format, self._shifts = rng.choice(dates if has_dates else times), rng.random() < 0.6

    def value(self, rng: random.Random) -> str:
        offset = dt.timedelta(rng.randrange(200), minutes=30 * rng.randint(14, 42))
        return (dt.datetime(2029, 1, 1) + offset).strftime(self._format)

    def changes(self) -> list[Any]:
        """As for a `Field`."""
        signs = [("later", 1), ("earlier", -1)] * self._shifts
        return [
            ("set", "v", self.said),
            *((v, "n", functools.partial(self._shifted, s)) for v, s in signs),
        ]

    def said(self, old: str, rng: random.Random) -> _Changed:
        before = dt.datetime.strptime(old, self._format)
        if self._has_dates:
            new = before + dt.timedelta(rng.randint(1, 6))
            ways = [f"{new:%A}", f"next {new:%A}", f"{new:%B} {new.day}", f"{new.day} {new:%b}"]
        else:
            new = dt.datetime.strptime(self.value(rng), self._format)
            hour, half = new.hour % 12 or 12, f"{new:%p}".lower()
            clock = f"{hour}:{new:%M}" if new.minute else str(hour)
            ways = [f"{clock}{half}", f"{clock} {half}", f"{new:%H:%M}"]
            if (new.hour >= 12) == self._is_afternoon:
                ways += [clock, f"half past {hour}" if new.minute else f"{hour} o'clock"]
        return new.strftime(self._format), {"v": rng.choice(ways)}

    def _shifted(self, sign: int, old: str, rng: random.Random) -> _Changed:
        unit = rng.choice(["days", "days", "weeks"] if self._has_dates else ["hours", "minutes"])
        count = rng.randint(1, 3) * (15 if unit == "minutes" else 1)
        new = dt.datetime.strptime(old, self._format) + sign * dt.timedelta(**{unit: count})
        one = "an hour" if unit == "hours" else f"a {unit[:-1]}"
        return new.strftime(self._format), {"n": one if count == 1 else f"{count} {unit}"}
