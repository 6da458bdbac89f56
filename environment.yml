# From the repository's root: conda env create -f environment.yml
# pip installs every library, so that NumPy and torch come from one source and share one runtime.
name: fewmed
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - pip:
      - --editable .[all]
