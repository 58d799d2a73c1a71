import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
GCS = ["gcsfs>=2025.1", "universal-pathlib>=0.3"]
# Version 1 of tokenizers has no `encode`.
HUB = ["huggingface-hub>=0.30", "sentencepiece>=0.2", "tokenizers>=0.20,<1"]

setup(
    name="fastflex-jax",
    description="Neural networks that learn to follow instructions, in JAX and Flax",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    version=re.search('__version__ = "(.+)"', (HERE / "fastflex_jax/__init__.py").read_text())[1],
    license="MIT",
    python_requires=">=3.11",
    packages=find_packages(include=["fastflex_jax*"]),
    package_data={
        "fastflex_jax": ["py.typed"],
        "fastflex_jax.bundled": ["tuned.json", "*/*.json", "*/*.safetensors", "*/*.txt"],
        "fastflex_jax.play": ["static/*"],
        "fastflex_jax.evaluation": ["page.html"],
        "fastflex_jax.regset": ["*.txt"],
    },
    install_requires=[
        "absl-py>=2.1",
        # Only the TFDS builders need it, and it has no other wheels.
        "array-record>=0.8; sys_platform == 'linux' or (sys_platform == 'darwin' and "
        "platform_machine == 'arm64')",
        "automata-lib>=9",
        "babel>=2.16",
        "beautifulsoup4>=4.13",
        "cloudpickle>=3",
        "dateparser>=1.2",
        "filelock>=3.13",
        "flax>=0.12.7",
        "importlib-resources>=6",  # tensorflow-datasets imports this without declaring it.
        "jax>=0.10.2,<0.12.2",  # With 0.12.2, `flax.nnx` does not import.
        "jaxtyping>=0.3",
        "jinja2>=3.1",
        "joblib>=1.4",
        "jsonschema>=4.23",
        "markupsafe>=2.1",
        "matplotlib>=3.8",
        "numpy>=2.0",
        "optax>=0.2.7",  # Muon in 0.2.6 scales its steps by the shape of each matrix.
        "orbax-checkpoint>=0.12",
        "platformdirs>=4",
        "rapidfuzz>=3",
        "referencing>=0.35",
        "regex>=2024.4.16",
        "safetensors>=0.5",
        "scipy>=1.13",
        "starlette>=0.46",
        "tensorboardX>=2.6.5",
        "tensorflow-datasets>=4.9.9",
        "text2num>=3",
        "threadpoolctl>=3.5",
        "tqdm>=4.66",
        "urllib3>=2",
        "uvicorn>=0.30",
    ],
    extras_require={
        "benchmarks": ["python-crfsuite>=0.9.11", "torch>=2.9", "transformers>=5"],
        "cuda": ["jax[cuda12]"],
        "gcs": GCS,
        "hub": HUB,
        "lora": ["qwix>=0.1"],
        "mpi": ["mpi4py>=4"],
        "tpu": ["jax[tpu]"],
        "dev": [
            *GCS,
            *HUB,
            "axe-playwright-python",
            "build",
            "gcp-storage-emulator",
            "httpx",
            "hypothesis",
            "jsonpatch",
            "mypy",
            "pandas",
            "playwright",
            "pydantic",
            "pytest",
            "pytest-xdist",
            "python-crfsuite>=0.9.11",
            "qwix>=0.1",
            "ruff",
            "setuptools>=70.1",
            "transformers>=5",
            "types-dateparser",
            "types-jsonschema",
            "types-regex",
            "types-tqdm",
        ],
    },
    entry_points={"console_scripts": ["fastflex = fastflex_jax.cli.main:main"]},
)
