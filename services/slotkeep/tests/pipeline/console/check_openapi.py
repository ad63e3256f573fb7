"""Checks that a console's OpenAPI document is valid, and that each path answers exactly as it describes."""

import json
import sys
import urllib.request
from typing import Any

import jsonschema
import openapi_spec_validator

OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))
SAMPLES = {"integer": 100, "boolean": "true", "date-time": "2020-01-01T00:00:00Z", "string": "1" * 32}


def get(path: str) -> Any:  # noqa: ANN401
    with OPENER.open(sys.argv[1] + path) as response:
        return json.load(response)


def close(schema: Any) -> None:  # noqa: ANN401
    """Makes a field that is not described an error."""
    if isinstance(schema, dict):
        if "properties" in schema:
            schema["additionalProperties"] = False
        schema = list(schema.values())
    if isinstance(schema, list):
        for part in schema:
            close(part)


def sample_query(parameters: list[dict[str, Any]], shared: dict[str, Any]) -> str:
    pairs = []
    for parameter in parameters:
        if "$ref" in parameter:
            parameter = shared[parameter["$ref"].split("/")[-1]]
        schema = parameter["schema"]
        if parameter["in"] == "query":
            value = schema["enum"][0] if "enum" in schema else SAMPLES[schema.get("format", schema["type"])]
            pairs.append(f"{parameter['name']}={value}")
    return "&".join(pairs)


def main() -> None:
    document = get("/api/openapi.json")
    openapi_spec_validator.validate(document)
    close(document)
    signature = get("/api/transactions?success=true")["rows"][0]["signature"]
    for template, item in document["paths"].items():
        operation, path = item["get"], template.format(signature=signature)
        schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
        schema = {**schema, "components": document["components"]}
        answer = get(path)
        rows = answer.get("rows", answer) if isinstance(answer, dict) else answer
        assert rows, f"{path} has nothing to check"
        jsonschema.validate(answer, schema)
        query = sample_query(operation.get("parameters", []), document["components"]["parameters"])
        jsonschema.validate(get(f"{path}?{query}"), schema)


main()
