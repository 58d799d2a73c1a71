import re
import shlex

import pytest
from absl import flags

from fastflex_jax.cli import main
from tests import helpers

PAGES = [helpers.ROOT / "README.md", *sorted((helpers.ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [
        pytest.param(code, id=f"{page.name}-{number}")
        for page in PAGES
        for number, code in enumerate(
            re.findall(f"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)
        )
    ]


@pytest.mark.slow
@pytest.mark.parametrize("code", blocks("python"))
def test_python_examples_run(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_speaker.csv").write_text(blocks("csv")[0].values[0])
    exec(code, {})


@pytest.mark.parametrize("code", blocks("sh"))
def test_shell_examples_use_commands_flags_and_files_that_exist(code):
    for program, *words in (shlex.split(line, comments=True) for line in code.splitlines()):
        if program == "python":
            assert (helpers.ROOT / words[0]).is_file()
        elif program == "make":
            assert f"\n{words[0]}:" in (helpers.ROOT / "Makefile").read_text()
        elif program == "fastflex":
            depth, values = 2 if main.COMMANDS[words[0]] else 1, flags.FlagValues()
            main.command(words[:depth]).define_flags(values)
            values([program, *words[depth:]])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
