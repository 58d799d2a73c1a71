"""Writes every measured figure into the docs, so that none is typed by hand.

    python launch/write_docs.py [RUN_DIR...]

Each run's results.json is copied into docs/results/, where it gets a page of its own. The text
between `<!-- generated: NAME -->` and `<!-- end -->` is then rewritten in the README and the docs,
and the tuned settings of Tables 2 and 3 become the package's defaults. It takes a few seconds.
"""

import importlib
import json
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType

import headlines
import suite
import table2
from absl import flags

from fastflex_jax.cli import shell
from fastflex_jax.cli.experiments import Figures
from fastflex_jax.errors import InputError
from fastflex_jax.evaluation.page import Item, Plot, Table
from fastflex_jax.storage import files, paths, runs

TAKES_OPERANDS = True
ROOT = Path(__file__).resolve().parent.parent
KEPT = ROOT / "docs" / "results"
TUNED = ROOT / "fastflex_jax" / "bundled" / "tuned.json"
PAGES = (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
_BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def keep(folder: Path) -> None:
    results = runs.read_results(folder)
    if "figures" not in results:
        raise InputError(f"{folder} is not a run of a launch script or a benchmark")
    results["figures"].pop("quotations", None)  # The speakers' words are not ours to publish.
    text = json.dumps(results, indent=1)
    # One line for each list of plain values.
    text = re.sub(r"\[\n[^\[\]{}]*\]", lambda found: json.dumps(json.loads(found[0])), text)
    name = Path(results["command"]).stem + "_minilm" * ("edits-minilm" in results["figures"])
    files.write_whole(KEPT / f"{name}.json", text + "\n")


def generated_files() -> dict[Path, str]:
    """What each file should hold, given the results in the repository."""
    kept = {path.stem: json.loads(path.read_text("utf-8")) for path in sorted(KEPT.glob("*.json"))}
    outputs: dict[Path, str] = {}

    def markdown(name: str, item: Item) -> str:
        if isinstance(item, Plot):
            file = f"plots/{name}-{item.name.replace(' ', '-')}.svg"
            outputs[ROOT / "docs" / file] = item.svg
            return f"![{item.name}](../{file})"
        return item.markdown() if isinstance(item, Table) else item

    for name, results in kept.items():
        experiment = script(results["command"]).EXPERIMENT
        parts = [f"# {experiment.title}", provenance(results)]
        for section in experiment.present(results["figures"]):
            parts += [f"## {section.title}", *(markdown(name, item) for item in section.items)]
        outputs[KEPT / f"{name}.md"] = "\n\n".join(parts) + "\n"

    figures = {name: results["figures"] for name, results in kept.items()}
    blocks = {
        "suite": suite.headline(figures["suite"]),
        "papers": headlines.tables(figures),
        "speed": [script("benchmarks/speed.py").speed_ups(figures["speed"])],
    }

    def block(match: re.Match[str]) -> str:
        parts = (markdown(match[2], item) for item in blocks[match[2]])
        return match[1] + "\n\n".join(parts) + "\n" + match[3]

    for page in PAGES:
        outputs[page] = _BLOCK.sub(block, page.read_text("utf-8"))
    outputs[TUNED] = json.dumps(tuned_settings(kept), indent=1) + "\n"
    return outputs


def tuned_settings(kept: Mapping[str, Figures]) -> Figures:
    """A regime that both tables search takes the settings of Table 3, which has real speakers."""
    searches = [
        search
        for table in ("table2", "table3")
        for row, search in kept[table]["figures"]["searches"].items()
        if row != table2.SINGLE
    ]
    return {search["regime"]: search["default"] for search in searches}


def script(path: str) -> ModuleType:
    if (folder := str((ROOT / path).parent)) not in sys.path:
        sys.path.append(folder)
    return importlib.import_module(Path(path).stem)


def provenance(results: Figures) -> str:
    config, device = results["config"], results["device"]
    options = [] if config["size"] == "two_cores" else [f"--{config['size']}"]
    options += [f"--share runs/{name}" for name in config.get("shared_runs", ())]
    options += ["--split test"] if config.get("split") == "test" else []
    options += ["--model MODEL"] if config.get("model") else []
    options += [f"--only {','.join(config['only'])}"] if config.get("only") else []
    if "earlier_searches" in config:
        options.append(f"--settings docs/results/{Path(results['command']).stem}.json")
    earlier = results.get("extends")
    options += ["--extend FIRST/results.json"] if earlier else []
    out = f"--out runs/{Path(results['command']).stem}"
    cores = f"{device['cpu_cores']} core{'s' * (device['cpu_cores'] > 1)} of"
    count = cores if device["platform"] == "cpu" else device["count"]
    return (f"{provenance(earlier)} Then " if earlier else "") + (
        f"`{' '.join(['python', results['command'], out, *options])}` took "
        f"{results['seconds'] / 60:.1f} minutes on {count} {device['kind']}, with fastflex "
        f"{results['versions']['fastflex-jax']} and JAX {results['versions']['jax']}."
    )


def define_flags(values: flags.FlagValues) -> None:
    """It has none."""


def main(call: shell.Call) -> None:
    for folder in call.operands:
        keep(paths.locate(folder))
    for path, text in generated_files().items():
        files.write_whole(path, text)


if __name__ == "__main__":
    sys.exit(shell.run("launch/write_docs.py", sys.modules[__name__], sys.argv[1:]))
