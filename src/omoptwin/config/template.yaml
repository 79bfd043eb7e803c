# An omoptwin project. Edit this file, then run `omoptwin check` and `omoptwin run` in its folder.
# Paths are relative to that folder.

source:
  # A simulated hospital, so that the project runs as it is. Replace it with one of the others.
  demo: {patients: 20000}
  # path: cdm/                          # a folder of CSV or Parquet tables
  # url: postgresql://me@db/omop        # the password goes in OMOPTWIN_PASSWORD
  # schema: cdm
  # vocabulary_schema: vocabulary       # or, with either:  vocabulary_path: athena/

seed: 1
effort: standard                        # quick: a smoke run | standard | full: the papers' protocols
compare: false                          # true: also train each method as published
min_cell_count: 5                       # reports mask smaller counts

studies:
  # What does this lab look like in patients on these drugs?
  glucose:
    kind: labs
    measurement: {loinc: 2345-7}        # or {concept_ids: [3004501, 3000483]}
    unit_factors: {8753: 18.016}        # mmol/L to mg/dL; values in other units are excluded
    length: 10
    drugs: {level: rxnorm, top: 10}     # rxnorm | atc3 | atc4 | atc5; or none

  # What would this trial have shown in our patients?
  # trial:
  #   kind: trials
  #   data: trial.csv                   # any `data` or `target` may also be {cohort: NAME}
  #   target: our_patients.csv
  #   arm: arm
  #   control: Placebo
  #   time: days
  #   event: died
  #   covariates: [age, sex, gfr]

  # How will this patient's visits go on, and who will drop out?
  # visits:
  #   kind: journeys
  #   data: visits.csv                  # one row per visit
  #   id: id
  #   time: day
  #   static: [age, sex]
  #   measures: [bilirubin, stage]
  #   dropout: {column: status, values: [withdrew, lost]}

  # What outcome follows these treatments in this patient?
  # outcome:
  #   kind: treatments
  #   data: stays.csv
  #   id: id
  #   features: [age, lvef]
  #   treatments: [aspirin, statin]
  #   outcome: readmitted

  # Can we classify everyone with few labelled charts?
  # phenotype:
  #   kind: labels
  #   data: charts.csv
  #   id: id
  #   features: [age, a1c]
  #   label: diabetes                   # an empty cell is unlabelled
