# The jobs' environment under `--software-deployment-method conda`.
# omoptwin itself is imported from the installation that starts the run.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - beautifulsoup4
  - faiss-cpu
  - fastexcel
  - jinja2
  - lifelines
  - numpy>=2
  - plotly
  - pyarrow
  - pydantic>=2.11
  - pyreadstat
  - pytorch-cpu>=2.11
  - pyyaml
  - safetensors
  - scikit-learn
  - scipy
  - sqlalchemy>=2
  - tqdm
  - pip
  # From their makers, as conda-forge lags behind the versions needed.
  - pip:
      - adbc-driver-postgresql
      - duckdb>=2
      - polars>=2
