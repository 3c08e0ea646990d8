#!/usr/bin/python3
"""Validate a report against its published schema, and print what it must keep byte for byte.

usage: check_report.py REPORT.json|REPORT.xml
Prints two lines of hexadecimal: the ranks' output, and rank 0's arguments joined by NUL bytes.
"""
from __future__ import annotations

import base64
import json
import subprocess
import sys
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import jsonschema

SCHEMAS = Path(__file__).resolve().parent.parent / "docs" / "schema"


def read_json(path: Path) -> tuple[list[bytes], list[bytes]]:
    schema: dict[str, Any] = json.loads((SCHEMAS / "report.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    # Readers must allow new fields, but this release must write none that is not published.
    for part in (schema, *schema["$defs"].values()):
        if "properties" in part:
            part["additionalProperties"] = False
    report = json.loads(path.read_bytes().decode())
    jsonschema.Draft202012Validator(schema).validate(report)
    output = [chunk["text"].encode() if "text" in chunk else base64.b64decode(chunk["base64"])
              for chunk in report.get("output", [])]
    rank = report["ranks"][0] if report["ranks"] else {"argv": []}
    if "argv_base64" in rank:
        return output, [base64.b64decode(word) for word in rank["argv_base64"]]
    return output, [word.encode() for word in rank["argv"]]


def read_xml(path: Path) -> tuple[list[bytes], list[bytes]]:
    subprocess.run(["xmllint", "--quiet", "--noout", "--schema", SCHEMAS / "report.xsd", path],
                   check=True)
    report = ElementTree.parse(path)

    def contents(where: str) -> list[bytes]:
        return [base64.b64decode(element.text or "") if element.get("encoding") == "base64"
                else (element.text or "").encode() for element in report.findall(where)]

    return contents("output/chunk"), contents("ranks/rank[1]/argv/arg")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    path = Path(sys.argv[1])
    output, argv = read_xml(path) if path.suffix == ".xml" else read_json(path)
    print(b"".join(output).hex())
    print(b"\0".join(argv).hex())


if __name__ == "__main__":
    main()
