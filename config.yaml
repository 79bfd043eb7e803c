# The demo project: a simulated hospital and two simulated trials, with planted truths.
# docs/settings.md lists every key. `omoptwin init DIR` starts a project of your own.

source:
  demo: {patients: 20000}                 # or  path: cdm/   or  url: postgresql://me@db/omop

seed: 1
effort: standard                          # quick: a smoke run | standard | full: the papers' protocols
compare: false                            # true: also train each method as published
min_cell_count: 5                         # reports mask smaller counts

studies:
  # What does this lab look like in patients on these drugs?
  glucose:
    kind: labs
    measurement: {loinc: 2345-7}
    unit_factors: {8753: 18.016}          # mmol/L to mg/dL
    length: 10
    drugs: {level: rxnorm, top: 10}

  # What would this trial have shown in our patients? The benefit fades as GFR rises.
  trial: &trial
    kind: trials
    data: results/demo/older_trial.parquet
    target: {cohort: hypertension}
    arm: arm
    control: standard
    time: days
    event: event
    horizon: 1460
    covariates:
      [age, sex, black, bmi, gfr, heart_rate, sbp, lvh, prior_mi, statin, family_history, ldl, smoker]

  # Each trial, carried to the other's patients, should find the other's effect.
  older_to_younger:
    <<: *trial
    target: results/demo/younger_trial.parquet
  younger_to_older:
    <<: *trial
    data: results/demo/younger_trial.parquet
    target: results/demo/older_trial.parquet

  # How will this patient's visits go on, and who will drop out?
  visits:
    kind: journeys
    data: {cohort: liver_clinic}
    id: person_id
    time: day
    static: [age, sex]
    measures: [bilirubin, albumin, platelets]
    dropout: {column: ending, values: [dropout], ongoing: [censored]}

  # What outcome follows these treatments in this patient? Digoxin is inert, and the sickest get it.
  readmission:
    kind: treatments
    data: {cohort: heart_failure}
    features: [age, sex, lvef, nt_probnp, sodium, creatinine, sbp]
    treatments: [sacubitril, spironolactone, digoxin]
    outcome: readmitted

  # Can we classify everyone when a tenth of the charts are labelled?
  diabetes:
    kind: labels
    data: {cohort: check_up}
    label: diabetes

# docs/cohorts.md explains these. The demo's ATC codes are invented.
cohorts:
  hypertension:
    entry: {condition: {icd10cm: [I10, I11]}}
    min_age: 40
    prior_observation: 365
    exclude:
      diabetes: {condition: {icd10cm: E11}}
    features:
      age: age
      sex: sex
      black: {race: {concept_ids: 8516}}
      bmi: {measurement: {loinc: 39156-5}, value: last, window: [-365, 0]}
      gfr: {measurement: {loinc: 33914-3}, value: last, window: [-365, 0]}
      heart_rate: {measurement: {loinc: 8867-4}, value: last, window: [-365, 0]}
      sbp: {measurement: {loinc: 8480-6}, value: last, window: [-365, 0]}
      lvh: {condition: {icd10cm: I51.7}}
      prior_mi: {condition: {icd10cm: I21}}
      statin: {drug: {atc: X01AA}, window: [-365, 0]}   # C10AA in the real ATC
      family_history: {observation: {codes: {Demo: FAMILY-CVD}}}

  heart_failure:
    entry:
      condition: {icd10cm: I50}
      during: {concept_ids: [9201, 262]}
    features:
      age: age
      sex: sex
      lvef: {measurement: {loinc: 10230-1}, value: last}
      nt_probnp: {measurement: {loinc: 33762-6}, value: last}
      sodium: {measurement: {loinc: 2951-2}, value: last, window: [-7, 0]}
      creatinine: {measurement: {loinc: 2160-0}, value: last, window: [-7, 0]}
      sbp: {measurement: {loinc: 8480-6}, value: last, window: [-7, 0]}
    treatments:
      sacubitril: {drug: {atc: X03AA01}, window: [0, end]}
      spironolactone: {drug: {atc: X02BA03}, window: [0, end]}
      digoxin: {drug: {atc: X03AA02}, window: [0, end]}
    outcomes:
      readmitted: {visit: {concept_ids: [9201, 262]}, window: [end+1, end+30]}
      died: {death: true, window: [end+1, end+1826], time: days}

  check_up:
    entry: {procedure: {codes: {Demo: CHECK-UP}}}
    features:
      age: age
      a1c: {measurement: {loinc: 4548-4}, value: last}
      bmi: {measurement: {loinc: 39156-5}, value: last}
    prevalent: {domains: [condition, drug], share: 0.02}
    outcomes:
      diabetes: {observation: {codes: {Demo: REVIEW-DM}}, value: last, window: [0, 0]}

  liver_clinic:
    entry: {procedure: {codes: {Demo: LIVER-VISIT}}}
    features: {age: age, sex: sex}
    visits:
      procedure: {codes: {Demo: LIVER-VISIT}}
      dropout_after: 180
      complete_after: 12
      measures:
        bilirubin: {measurement: {loinc: 1975-2}, value: last}
        albumin: {measurement: {loinc: 1751-7}, value: last}
        platelets: {measurement: {loinc: 777-3}, value: last}
