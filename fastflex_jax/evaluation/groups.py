"""Runs grouped by configuration, so that seeds of one setting are one row and not rivals."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from fastflex_jax.evaluation import statistics
from fastflex_jax.evaluation.page import Table
from fastflex_jax.evaluation.statistics import Estimate

METHOD = (
    "Runs that differ only in their seed share a row. Intervals are 95%. They are t intervals over "
    "{units}, widened by a t interval over any seeds, so two or three seeds give wide ones. "
    "Differences use only the {units} that both rows had, exactly alike. With one seed a row, p is "
    "from a two-sided paired t-test over those. With more, it is the level at which the "
    "difference's interval reaches zero. It is not corrected for the number of comparisons."
)
_PAIRED_TEST, _TEST_WITH_SEEDS = "paired t-test", "from t intervals over {units} and seeds"
_DIGEST = re.compile("[0-9a-f]{16}")
_MOST_SETTING_COLUMNS = 6


class Trial(NamedTuple):
    """One run.

    Attributes:
      scores: by metric, and then by unit. A unit's key is its content, so equal units pair up.
      played: whatever the task needs for its plots.
      names: what to show in place of digests in `config`, such as a model's name.
    """

    name: str
    config: Mapping[str, Any]
    scores: Mapping[str, Mapping[Hashable, float]]
    played: Any
    names: Mapping[str, str]


class Group(NamedTuple):
    """`settings` holds only those that differ between the groups."""

    name: str
    settings: Mapping[str, Any]
    trials: Sequence[Trial]

    @property
    def units(self) -> list[Hashable]:
        return _units(self.trials[0])

    def estimate(self, metric: str) -> Estimate:
        return statistics.over_seeds(self._scores(metric, self.units))

    def paired(self, other: "Group", metric: str) -> tuple[list[list[float]], list[list[float]]]:
        """Both groups' scores, by seed and by the units that they share."""
        theirs = set(other.units)
        shared = [unit for unit in self.units if unit in theirs]
        return self._scores(metric, shared), other._scores(metric, shared)

    def describe(self, baseline: "Group", metric: str, units: str) -> dict[str, Any]:
        ours, theirs = self.paired(baseline, metric) if self is not baseline else ([[]], [[]])
        test = _test_name(units, [self.trials, baseline.trials])
        return {
            "run": self.name,
            "settings": self.settings,
            "seeds": [trial.config.get("seed") for trial in self.trials],
            units: len(self.units),
            f"paired_{units}": len(ours[0]),
            "difference": statistics.over_seeds(ours, theirs)._asdict() if ours[0] else None,
            "test": test if ours[0] else None,
            "p_value": statistics.p_value(ours, theirs) if ours[0] else None,
        }

    def _scores(self, metric: str, units: Sequence[Hashable]) -> list[list[float]]:
        return [[trial.scores[metric][unit] for unit in units] for trial in self.trials]


def group(trials: Sequence[Trial]) -> list[Group]:
    """A run that repeats another's seed is no further sample, and gets a row of its own."""
    found: list[tuple[dict[str, Any], list[Trial]]] = []
    for trial in trials:
        settings = dict(_settings(trial.config))
        for known, members in found:
            is_new_seed = all(trial.config.get("seed") != m.config.get("seed") for m in members)
            if known == settings and is_new_seed and {*_units(trial)} == {*_units(members[0])}:
                members.append(trial)
                break
        else:
            found.append((settings, [trial]))
    names = {digest: name for trial in trials for digest, name in trial.names.items()}
    keys = dict.fromkeys(key for settings, _ in found for key in settings)
    varied = [key for key in keys if len({str(s[key]) for s, _ in found if key in s}) > 1]
    groups = []
    for settings, members in found:
        shown = {
            key: names.get(str(settings[key]), settings[key]) for key in varied if key in settings
        }
        shown = {k: v for k, v in shown.items() if k == "model" or not _DIGEST.fullmatch(str(v))}
        runs = list(dict.fromkeys(member.name for member in members))
        name = ", ".join(runs) if len(runs) < 3 else f"{runs[0]} … {runs[-1]}"
        groups.append(Group(name, shown, members))
    return groups


def table(
    rows: Sequence[Mapping[str, Any]], units: str, metrics: Mapping[str, Sequence[str]]
) -> Table:
    """Rows that `Group.describe` began, with a column of text for each of `metrics`."""
    settings = [row.get("settings", {}) for row in rows]
    keys = list(dict.fromkeys(key for each in settings for key in each))
    columns: dict[str, Sequence[object]] = {"run": [row["run"] for row in rows]}
    if keys and all(row["run"] == settings_text(row.get("settings", {})) for row in rows):
        del columns["run"]
    if len(keys) > _MOST_SETTING_COLUMNS:
        columns["settings"] = list(map(settings_text, settings))
    else:
        columns |= {key: [each.get(key, "") for each in settings] for key in keys}
    seeds = [", ".join(str(s) for s in row.get("seeds", ()) if s is not None) for row in rows]
    if len(set(seeds)) > 1 or "," in seeds[0]:
        columns["seeds"] = seeds
    columns |= {units: [row[units] for row in rows], **metrics}
    if len(rows) > 1:
        none = f"no {'regex' if units == 'regexes' else 'session'} in common"
        gains = [Estimate(**d).text("+") if (d := r["difference"]) else none for r in rows[1:]]
        columns[f"minus {rows[0]['run'] if 'run' in columns else 'the first row'}"] = ["", *gains]
        chances = [row.get("p_value") for row in rows[1:]]
        test = _test_name(units, [row.get("seeds", ()) for row in rows])
        columns[f"p ({test})"] = ["", *("" if p is None else f"{p:.2g}" for p in chances)]
        if any(row[f"paired_{units}"] != row[units] for row in rows[1:]):
            columns[f"paired {units}"] = ["", *(row[f"paired_{units}"] for row in rows[1:])]
    return Table(list(columns), list(zip(*columns.values(), strict=True)))


def settings_text(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} {value}" for key, value in settings.items())


def _test_name(units: str, seeds: Sequence[Sequence[Any]]) -> str:
    """What `statistics.p_value` computes for rows with these seeds."""
    has_several = any(len(each) > 1 for each in seeds)
    return _TEST_WITH_SEEDS.format(units=units) if has_several else _PAIRED_TEST


def _units(trial: Trial) -> list[Hashable]:
    return list(next(iter(trial.scores.values())))


def _settings(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if key in ("seed", "sessions"):
            continue
        if isinstance(value, Mapping):
            yield from _settings(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
