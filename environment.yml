# conda env create -f environment.yml, from the root of the checkout
name: whisper-workbench
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch-cpu>=2.4,<2.14
  - ipywidgets
  - jupyterlab
  - librosa
  - matplotlib-base
  - pip
  - pip:
      - --editable .[lab]  # brings faster-whisper, which conda-forge does not have
