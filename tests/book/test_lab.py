"""`make lab` serves the whole book, in an environment that can run it."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from configparser import ConfigParser
from contextlib import suppress
from importlib.metadata import packages_distributions
from pathlib import Path

from website import NBS, ROOT
from website.pages import cells


def test_the_real_command_serves_the_chapters_and_opens_the_tutorials(tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    options = f"--no-browser --allow-root --ip=127.0.0.1 --port={port} --IdentityProvider.token=test"
    command = ["make", "lab", "-o", ".venv/has-lab", f"BIN={Path(sys.executable).parent}", f"LAB_OPTIONS={options}"]
    command.append(f"LAB={tmp_path / 'book'}")
    settings = {"JUPYTER_RUNTIME_DIR": str(tmp_path), "JUPYTER_CONFIG_DIR": str(tmp_path)}
    server = subprocess.Popen(command, cwd=ROOT, env=os.environ | settings, start_new_session=True)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(path):
        return direct.open(f"http://127.0.0.1:{port}/{path}token=test", timeout=30)

    try:
        for _ in range(600):
            with suppress(OSError):
                get("api/status?")
                break
            time.sleep(0.1)
        assert "/lab/tree/tutorials" in get("?").url
        for page in ("tutorials/01_quick_start.ipynb", "05_costs/01_gain.ipynb", "guide/01_choosing.ipynb"):
            assert json.load(get(f"api/contents/{page}?content=0&"))["path"] == page
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def test_every_link_between_pages_leads_to_a_file():
    texts = {path: path.read_text(encoding="utf-8") for path in NBS.rglob("*.md")}
    for path in NBS.rglob("*.ipynb"):
        if ".ipynb_checkpoints" not in path.parts:
            texts[path] = "\n".join("".join(cell["source"]) for cell in cells(path))
    links = [(path, link) for path, text in texts.items() for link in re.findall(r"\]\(([\w./]+\.(?:ipynb|md))", text)]
    assert [(str(path.relative_to(NBS)), link) for path, link in links if not (path.parent / link).exists()] == []


def test_the_lab_extra_has_what_the_notebooks_import():
    settings = ConfigParser()
    settings.read(ROOT / "settings.ini", encoding="utf-8")
    keys = ["requirements", *(f"{extra}_requirements" for extra in ("lab", "boosting", "sampling", "dask"))]
    declared = {re.match(r"[\w-]+", line)[0] for key in keys for line in settings["DEFAULT"][key].split()}
    declared |= {"distributed", "ipython", "threadpoolctl"}  # these come with Dask, JupyterLab and scikit-learn
    code = "\n".join(
        "".join(cell["source"]) for path in NBS.rglob("*.ipynb") for cell in cells(path) if cell["cell_type"] == "code"
    )
    imported = set(re.findall(r"^\s*import (\w+)", code, re.M) + re.findall(r"^\s*from (\w+)[\w.]* import", code, re.M))
    providers = packages_distributions()
    others = imported - set(sys.stdlib_module_names) - {"empulse_nb"}
    assert [name for name in others if not {each.lower() for each in providers[name]} & declared] == []
