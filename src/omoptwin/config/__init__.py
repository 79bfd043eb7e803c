"""The settings of a project: one strict model."""
