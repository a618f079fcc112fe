"""Open the lessons in JupyterLab: `python empulse_lessons.zip`, of which this file is the `__main__.py`.

The first run unpacks the lessons beside the zip, and installs what they need in a folder `.venv` among them. That takes
a network and a few minutes. Later runs need neither, and keep your work. Further arguments go to JupyterLab.
"""

import os
import subprocess
import sys
import zipfile
from pathlib import Path


def unpack(archive: Path) -> Path:
    """The folder of the lessons. No file that is already there is replaced."""
    if archive.is_dir():  # a browser has unpacked it
        return archive
    folder = archive.with_suffix("")
    with zipfile.ZipFile(archive) as packed:
        packed.extractall(folder, [name for name in packed.namelist() if not (folder / name).exists()])
    return folder


def install(folder: Path) -> Path:
    """The Python of an environment that holds the package and JupyterLab."""
    environment = folder / ".venv"
    python = environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    wheel = max(folder.glob("empulse_nb-*.whl"), key=lambda path: path.stat().st_mtime)
    done = environment / f"has-{wheel.stem}"
    if not done.exists():
        print(f"Installing into {environment}. This takes a few minutes, once.", flush=True)
        for command in ([sys.executable, "-m", "venv", environment], [python, "-m", "pip", "install", f"{wheel}[lab]"]):
            if subprocess.call(command):
                sys.exit("The installation failed, for the reason given above. Run this command again to retry.")
        done.touch()
    return python


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("The lessons need Python 3.11 or later. Get it from https://www.python.org/downloads/")
    folder = unpack(Path(__file__).resolve().parent)
    python = install(folder)
    options = [f"--ServerApp.root_dir={folder}", "--LabApp.default_url=/lab/tree/tutorials", *sys.argv[1:]]
    path = f"{python.parent}{os.pathsep}{os.environ.get('PATH', '')}"
    with subprocess.Popen([python, "-m", "jupyterlab", *options], env=os.environ | {"PATH": path}) as lab:
        while lab.poll() is None:
            try:
                lab.wait()
            except KeyboardInterrupt:  # JupyterLab gets it too, and asks whether to stop
                continue
    sys.exit(lab.returncode)


if __name__ == "__main__":
    main()
