# For `--software-deployment-method conda`. omoptwin itself comes from the running installation.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - pytorch-cpu>=2.11
