"""`config.yaml` to a `Project`, or to a message that lists what is wrong with it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from omoptwin.config.project import Project
from omoptwin.errors import InputError, suggest

Settings = dict[str, Any]
KEPT_TAGS = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for the model to convert. YAML's own guesses would turn the code
    250.00 into 250.0, the id 010 into 8 and the arm No into false."""

    yaml_implicit_resolvers = {
        first: [pair for pair in resolvers if pair[0] in KEPT_TAGS]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    None, None, f"'{key.value}' is set twice", key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _read(path: Path) -> Settings:
    try:
        settings = yaml.load(path.read_bytes(), _TextLoader)
    except OSError as error:
        raise InputError(
            f"{path}: {error.strerror}. Go to a project's folder, or run `omoptwin init`."
        ) from None
    except yaml.MarkedYAMLError as error:
        # PyYAML's own message quotes the line, which may hold a password.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"{path}, line {line}: {error.problem}. Indent with spaces, set each key once, and "
            "put single quotes around text with special characters."
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if not isinstance(settings, dict):
        raise InputError(f"{path} must hold settings, such as `seed: 1`.")
    return settings


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> Settings:
    merged = dict(base)
    for key, value in changes.items():
        both = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = _merged(base[key], value) if both else value
    return merged


def _place(error: ErrorDetails, settings: Any) -> str:
    """The keys that lead to the error, without the names that pydantic gives to union members."""
    keys = []
    for key in error["loc"]:
        if isinstance(settings, dict) and key in settings and key != settings.get("kind"):
            settings = settings[key]
            keys.append(str(key))
        elif isinstance(settings, list) and isinstance(key, int):
            settings = settings[key]
            keys.append(str(key + 1))
        elif isinstance(settings, dict) and key == settings.get("kind"):
            settings = {k: v for k, v in settings.items() if k != "kind"}
    if error["type"] == "missing":
        keys.append(str(error["loc"][-1]))
    return ".".join(keys)


def _problem(error: ErrorDetails) -> str:
    context = error.get("ctx", {})
    match error["type"]:
        case "missing":
            return "this setting is required"
        case "union_tag_not_found":
            return "say which 'kind' of study this is"
        case "union_tag_invalid":
            kinds = context["expected_tags"].replace("'", "").split(", ")
            return f"unknown kind '{context['tag']}'. {suggest(context['tag'], kinds)}"
        case "model_type" | "dict_type" | "model_attributes_type":
            return "should hold settings, such as {key: value}"
        case "path_type":
            return "should be a file's path"
    return error["msg"].removeprefix("Value error, ").removeprefix("Input ")


def load_project(files: Sequence[Path], overrides: Mapping[str, Any] | None = None) -> Project:
    """Later files, and then `overrides`, change what earlier ones set."""
    settings: Settings = {}
    for layer in (*map(_read, files), overrides or {}):
        settings = _merged(settings, layer)
    try:
        return Project.model_validate(settings)
    except ValidationError as invalid:
        problems: dict[str, list[str]] = {}
        for error in invalid.errors():
            problems.setdefault(_place(error, settings), []).append(_problem(error))
        lines = (
            ": ".join(filter(None, [str(files[-1]), place, ", or ".join(dict.fromkeys(texts))]))
            for place, texts in problems.items()
        )
        raise InputError("\n".join(lines)) from None
