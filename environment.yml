# From the repository's root: conda env create -f environment.yml
name: fewmed
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - jupyterlab
  - ipywidgets
  - numpy>=2
  - scipy
  - pandas
  - matplotlib-base
  - pip
  - pip:
      - --editable .[all]
