name: podfit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - pip
  # The libraries come from pyproject.toml, so that they are listed once.
  - pip:
      - --editable .
