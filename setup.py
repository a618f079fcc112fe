"""Package metadata, read from settings.ini."""

from configparser import ConfigParser
from pathlib import Path

from setuptools import find_packages, setup

parser = ConfigParser()
parser.read(Path(__file__).with_name("settings.ini"), encoding="utf-8")
settings = parser["DEFAULT"]


def lines(key: str) -> list[str]:
    return settings[key].strip().splitlines()


extras = {key.removesuffix("_requirements"): lines(key) for key in settings if key.endswith("_requirements")}
extras["lab"] += extras["boosting"] + extras["sampling"] + extras["dask"] + extras["deploy"]  # the chapters use all
extras["dev"] += extras["lab"]

setup(
    version=settings["version"],
    description=settings["description"],
    keywords=settings["keywords"].split(),
    author=settings["author"],
    install_requires=lines("requirements"),
    extras_require=extras,
    packages=find_packages(include=["empulse_nb*"]),
    package_data={"empulse_nb": ["py.typed"], "empulse_nb.datasets": ["data/*"]},
    include_package_data=False,
    entry_points={"nbdev": ["empulse_nb=empulse_nb._modidx:d"]},
)
