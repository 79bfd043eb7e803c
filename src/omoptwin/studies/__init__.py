"""One package per kind of study, each with the steps that `steps` describes."""
