# What would tamoxifen have done for the node-positive patients of the Rotterdam tumour bank?
#
#   pip install "omoptwin[examples]"
#   python write_data.py
#   omoptwin run --cores all
#
# Expect "use with care": not every GBSG patient was randomised, and the report notices.
studies:
  tamoxifen:
    kind: trials
    data: gbsg.parquet
    target: rotterdam.parquet
    arm: hormon
    control: 0
    time: rfstime        # days to recurrence or death
    event: status
    horizon: 1825
    covariates: [age, meno, size, grade, nodes, pgr, er]
