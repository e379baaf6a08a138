"""Maps the source roots to import names; everything else is in pyproject.toml."""

from setuptools import find_packages, setup

folders = {"accelcheck_hw": "hw", "accelcheck_suites": "suites"}
packages = list(folders)
for root in ("harness", "plugins"):
    found = find_packages(root)
    packages += found
    folders |= {name: f"{root}/{name}" for name in found if "." not in name}

setup(packages=packages, package_dir=folders)
