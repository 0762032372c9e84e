"""Installs the peers, each kind in an environment of its own, on first use."""

import subprocess
import sys
from pathlib import Path

PACKAGES = {
    "adelie": ["adelie==1.1.52"],  # it pins numpy<2
    "python": ["scikit-learn", "celer", "skglm", "pycasso", "scikit-survival", "prox_tv", "setuptools"],
    "r": ["r-glmnet=5.0"],
}
NEEDS = {
    "python": "prox_tv builds against LAPACKE and OpenBLAS: apt-get install liblapacke-dev libopenblas-dev",
    "r": "glmnet comes from conda-forge, through micromamba",
    "adelie": "adelie needs a Python for which numpy<2 is built",
}


def interpreter(peers: Path, environment: str | None) -> str:
    """The program that runs a solver's worker."""
    if environment is None:
        return sys.executable
    folder, packages = peers.absolute() / environment, PACKAGES[environment]
    program = str(folder / "bin" / ("Rscript" if environment == "r" else "python"))
    if not (folder / "installed").exists():
        print(f"Installing {', '.join(packages)} in {folder} ({NEEDS[environment]})", flush=True)
        if environment == "r":
            subprocess.run(
                ["micromamba", "create", "-yq", "-p", folder, "-c", "conda-forge", *packages], check=True
            )
        else:
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            subprocess.run([program, "-m", "pip", "install", "-q", *packages], check=True)
        (folder / "installed").touch()
    return program
