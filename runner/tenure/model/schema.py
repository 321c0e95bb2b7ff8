"""JSON Schemas of the files that people write, for their editors."""

from typing import Any, Literal

from tenure.model.batch import BatchFile
from tenure.model.site import Site


def json_schema(kind: Literal["site", "batch"]) -> dict[str, Any]:
    schema = _as_yaml_types((Site if kind == "site" else BatchFile).model_json_schema())
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "patternProperties": {r"^(x-|\.)": {}},
    }


def _as_yaml_types(node: Any) -> Any:
    """An editor reads `template: 9000` as a number, where tenure keeps the text."""
    if isinstance(node, list):
        return [_as_yaml_types(item) for item in node]
    if not isinstance(node, dict):
        return node
    typed = {key: _as_yaml_types(value) for key, value in node.items()}
    if typed.get("type") == "string" and not typed.keys() & {"enum", "const"}:
        typed["type"] = ["string", "number", "boolean"]
    # Bounds on a size are in MiB, and would be misread on `2G` or a number of GiB.
    return {
        key: value for key, value in typed.items() if key not in ("ge", "le") or "type" not in node
    }
