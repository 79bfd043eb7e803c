# The jobs' environment under `--software-deployment-method conda`, for training on a GPU.
# omoptwin itself is imported from the installation that starts the run.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - adbc-driver-postgresql
  - beautifulsoup4
  - faiss-cpu
  - fastexcel
  - jinja2
  - lifelines
  - numpy>=2
  - plotly
  - polars>=2
  - pyarrow
  - pydantic>=2.11
  - pyreadstat
  - python-duckdb>=2
  - pytorch-gpu>=2.11
  - pyyaml
  - safetensors
  - scikit-learn
  - scipy
  - sqlalchemy>=2
  - tqdm
