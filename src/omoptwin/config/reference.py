"""The JSON schema and the settings reference, from the model. `make reference` rewrites both."""

import json
from pathlib import Path
from typing import Any

from omoptwin.config.project import Project

Schema = dict[str, Any]
WORDS = {"integer": "whole number", "string": "text", "boolean": "true or false"}
HEADING = """# Settings

Every key of `config.yaml`. An unknown key is an error. A list of one item may be written without
brackets. `make reference` writes this page and `workflow/config.schema.json` from the model in
`src/omoptwin/config`.
"""


def _values(schema: Schema) -> str:
    if "$ref" in schema:
        name = schema["$ref"].rsplit("/", 1)[1]
        return f"[{name}](#{name.lower()})"
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return " or ".join(_values(choice) for choice in choices if choice.get("type") != "null")
    if "enum" in schema or "const" in schema:
        return ", ".join(f"`{value}`" for value in schema.get("enum") or [schema["const"]])
    if "prefixItems" in schema:
        return f"[{', '.join(map(_values, schema['prefixItems']))}]"
    if "items" in schema:
        return f"list of {_values(schema['items'])}"
    if isinstance(values := schema.get("additionalProperties"), dict):
        return f"mapping to {_values(values)}"
    kind = schema.get("format") or schema.get("type", "any")
    low, high = schema.get("minimum"), schema.get("maximum")
    limits = f", {low:,} to {high:,}" if low is not None and high is not None else ""
    return f"{WORDS.get(kind, kind)}{limits}"


def _section(name: str, schema: Schema) -> str:
    lines = [f"## {name}", "", schema.get("description", ""), ""]
    lines += ["| Key | Value | Default | Meaning |", "|---|---|---|---|"]
    for key, field in schema["properties"].items():
        default = field.get("default")
        shown = "" if default in (None, [], {}) else f"`{json.dumps(default)}`".replace('"', "")
        cells = [
            f"`{key}`",
            _values(field),
            "required" if key in schema.get("required", ()) else shown,
            " ".join(field.get("description", "").split()),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def generated() -> dict[Path, str]:
    """Each generated file's text, by its path in the repository."""
    schema = Project.model_json_schema()
    sections = {"Project": schema, **schema["$defs"]}
    page = "\n".join([HEADING, *(_section(*section) for section in sections.items())])
    return {
        Path("workflow/config.schema.json"): json.dumps(schema, indent=1) + "\n",
        Path("docs/settings.md"): page,
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
