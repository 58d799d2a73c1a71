import shutil
import subprocess
import sys
import zipfile

import pytest

from tests import helpers


@pytest.mark.slow
def test_a_wheel_built_from_the_source_distribution_carries_every_file_of_the_package(tmp_path):
    ignored = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "runs", "build", "dist")
    source = shutil.copytree(helpers.ROOT, tmp_path / "source", ignore=ignored)
    wanted = {p.relative_to(source).as_posix() for p in source.glob("fastflex_jax/**/*.*")}
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", source], check=True)
    (wheel,) = source.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        sizes = {file.filename: file.file_size for file in archive.filelist}
    assert wanted <= set(sizes)
    assert any(name.endswith("LICENSE") for name in sizes)
    for name in ("prior", "meta", "strings", "general", "byt5-tiny"):
        assert sum(size for file, size in sizes.items() if f"/bundled/{name}/" in file) < 5e6
    assert sizes["fastflex_jax/bundled/automaton/model.safetensors"] < 2e6
