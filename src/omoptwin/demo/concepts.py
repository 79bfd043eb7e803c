"""The demo hospital's concepts.

Genders, races, visits, units and LOINC tests have their real ids. The other ids are in the
range that OMOP leaves to sites, and the drug classes and their codes are invented.
"""

from collections.abc import Iterable
from typing import NamedTuple

FEMALE, MALE = 8532, 8507
WHITE, BLACK, ASIAN = 8527, 8516, 8515
INPATIENT, OUTPATIENT, EMERGENCY_ADMISSION = 9201, 9202, 262
EHR = 32817

UNITS = {
    "mg/dL": 8840,
    "mmol/L": 8753,
    "g/dL": 8713,
    "%": 8554,
    "mm[Hg]": 8876,
    "kg/m2": 9531,
    "/min": 8541,
    "mL/min/(173.10*-2.m2)": 720870,
    "pg/mL": 8845,
    "10*3/uL": 8848,
}


class Lab(NamedTuple):
    concept_id: int
    loinc: str
    unit: str
    low: float
    high: float
    decimals: int


LABS = {
    "Glucose": Lab(3004501, "2345-7", "mg/dL", 70, 140, 0),
    "Creatinine": Lab(3016723, "2160-0", "mg/dL", 0.6, 1.3, 2),
    "Potassium": Lab(3023103, "2823-3", "mmol/L", 3.5, 5.1, 1),
    "Sodium": Lab(3019550, "2951-2", "mmol/L", 135, 145, 0),
    "Haemoglobin A1c": Lab(3004410, "4548-4", "%", 4, 5.6, 1),
    "Body mass index": Lab(3038553, "39156-5", "kg/m2", 18.5, 25, 1),
    "Estimated GFR": Lab(3030354, "33914-3", "mL/min/(173.10*-2.m2)", 60, 140, 0),
    "Heart rate": Lab(3027018, "8867-4", "/min", 60, 100, 0),
    "Systolic pressure": Lab(3004249, "8480-6", "mm[Hg]", 90, 130, 0),
    "Ejection fraction": Lab(3027172, "10230-1", "%", 50, 70, 0),
    "NT-proBNP": Lab(3029187, "33762-6", "pg/mL", 0, 300, 0),
    "Bilirubin": Lab(3024128, "1975-2", "mg/dL", 0.1, 1.2, 2),
    "Albumin": Lab(3024561, "1751-7", "g/dL", 3.5, 5, 2),
    "Platelets": Lab(3024929, "777-3", "10*3/uL", 150, 400, 0),
}

# A family's first code stands for its general concept; the others map to its descendants.
CONDITIONS = {
    "Hypertension": {"I10": "Hypertension", "I11.9": "Hypertension affecting the heart"},
    "Diabetes": {
        "E11": "Diabetes",
        "E11.9": "Uncomplicated diabetes",
        "E11.22": "Diabetes affecting the kidneys",
    },
    "Heart failure": {
        "I50": "Heart failure",
        "I50.20": "Heart failure with weak contraction",
        "I50.30": "Heart failure with poor filling",
    },
    "Infarction": {"I21": "Infarction", "I21.4": "Infarction without ST elevation"},
    "Ventricular hypertrophy": {"I51.7": "Ventricular hypertrophy"},
    "Liver disease": {"K74": "Liver disease", "K74.3": "Liver disease of the bile ducts"},
    "Infection": {"J18": "Infection", "J18.9": "Lung infection"},
    "Transplant": {"Z94.0": "Transplant"},
    "Back pain": {"M54": "Back pain", "M54.50": "Lower back pain"},
    "Asthma": {"J45": "Asthma", "J45.20": "Mild asthma"},
}
PROCEDURES = {"LIVER-VISIT": "Liver clinic visit", "CHECK-UP": "Check-up", "ECHO": "Heart scan"}
OBSERVATIONS = {
    "FAMILY-CVD": "Heart disease in the family",
    "SMOKER": "Smokes",
    "REVIEW-DM": "Diabetes on chart review",
}

DRUG_GROUPS = {"W": "Metabolism and immunity", "X": "Circulation", "Y": "Germs", "Z": "Symptoms"}
# Each fourth-level class with its members. A tuple is a product with two ingredients.
DRUG_CLASSES: dict[str, tuple[str, list[str | tuple[str, str]]]] = {
    "W01AA": ("Injected sugar lowerers", ["insulin glargine"]),
    "W01BA": ("Swallowed sugar lowerers", ["metformin"]),
    "W01BB": ("Sugar lowerers in combination", [("metformin", "atorvastatin")]),
    "W02AA": ("Steroid immune dampers", ["prednisone"]),
    "W02BA": ("Transplant immune dampers", ["tacrolimus"]),
    "W03AA": ("Supplements", ["thiamine", "folic acid", "magnesium oxide", "ferrous sulfate"]),
    "X01AA": ("Cholesterol lowerers", ["atorvastatin", "simvastatin"]),
    "X02AA": ("Pressure lowerers", ["lisinopril", "amlodipine", "losartan", "metoprolol"]),
    "X02AB": ("Pressure lowerers in combination", [("lisinopril", "hydrochlorothiazide")]),
    "X02BA": ("Water tablets", ["furosemide", "hydrochlorothiazide", "spironolactone"]),
    "X03AA": ("Heart supporters", ["sacubitril", "digoxin"]),
    "X04AA": ("Clot preventers", ["heparin", "enoxaparin", "warfarin", "aspirin"]),
    "Y01AA": ("Swallowed germ killers", ["amoxicillin", "doxycycline", "azithromycin"]),
    "Y01AB": ("Injected germ killers", ["ceftriaxone", "vancomycin", "meropenem"]),
    "Y02AA": ("Swallowed parasite killers", ["quinine"]),
    "Y02BA": ("Injected parasite killers", ["pentamidine"]),
    "Z01AA": ("Mild painkillers", ["paracetamol", "ibuprofen", "aspirin"]),
    "Z01AB": ("Strong painkillers", ["morphine", "oxycodone", "codeine"]),
    "Z01AC": ("Painkillers in combination", [("codeine", "paracetamol")]),
    "Z02AA": ("Stomach settlers", ["omeprazole", "famotidine", "ondansetron", "senna"]),
    "Z03AA": ("Sleep aids", ["melatonin", "zopiclone"]),
}
EXTENSION_INGREDIENTS = {"zopiclone"}
"""Ingredients of the RxNorm Extension vocabulary, which a query for RxNorm alone loses."""


def _local_ids(block: int, names: Iterable[str]) -> dict[str, int]:
    first = 2_000_000_000 + 1000 * block + 1
    return {name: first + i for i, name in enumerate(dict.fromkeys(names))}


_MEMBERS = [member for _, members in DRUG_CLASSES.values() for member in members]
INGREDIENTS = _local_ids(1, (member for member in _MEMBERS if isinstance(member, str)))
COMBINATIONS = [member for member in _MEMBERS if isinstance(member, tuple)]
STRENGTHS = ("low dose", "high dose")
PRODUCT_INGREDIENTS: dict[str, tuple[str, ...]] = {
    **{f"{name} {strength}": (name,) for name in INGREDIENTS for strength in STRENGTHS},
    **{" / ".join(pair): pair for pair in COMBINATIONS},
}
PRODUCTS = _local_ids(2, PRODUCT_INGREDIENTS)
STANDARD_CONDITIONS = _local_ids(3, (n for codes in CONDITIONS.values() for n in codes.values()))
ICD10CM = _local_ids(4, (code for codes in CONDITIONS.values() for code in codes))
EVENTS = _local_ids(5, [*PROCEDURES, *OBSERVATIONS])
FIRST_CLASS_ID = 2_000_006_001
