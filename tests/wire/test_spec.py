"""The AsyncAPI document and the docs' tables follow the catalog."""

import re
import subprocess

import pytest
from jsonschema import Draft7Validator

from covey_schemas import catalog, limits
from covey_schemas.errors import Code
from covey_schemas.output import CHUNK_BYTES
from schemas import generate
from tests.wire import manual
from tests.wire.conformance import check, spec

SECTIONS = {"Commands": catalog.COMMANDS, "Queries": catalog.QUERIES, "Events": catalog.EVENTS}


def test_the_file_is_current():
    is_current = generate.SPEC.read_text() == generate.render()
    assert is_current, "schemas/asyncapi.yaml is stale. Run `make spec`."


def test_schemas_are_valid_and_described():
    schemas = spec()["components"]["schemas"]
    for name, schema in schemas.items():
        Draft7Validator.check_schema(schema)
        assert schema["description"], f"give {name} a docstring"
    assert "logged as written" in schemas["SubmitJob"]["properties"]["env"]["description"]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("command.job.submit", {"command": "true"}),
        ("command.job.submit", {"command": ["true"], "replica": 2}),
        ("command.job.submit", {"command": ["true"], "resources": {"cpus": "many"}}),
        ("command.job.cancel", {"job": "a.b"}),
        ("query.input.write", {"node": "a", "process": "b", "window": [1, -1]}),
        ("event.node.left", {"node": "a"}),
    ],
)
def test_the_spec_refuses_wrong_messages(name, data):
    with pytest.raises(AssertionError, match="breaks the spec"):
        check(name, {"type": name.partition(".")[2], "id": "c1", "data": data})


@pytest.mark.parametrize("heading", [*SECTIONS, "Rejection codes"])
def test_the_docs_have_one_row_for_each(heading):
    known = set(map(str, SECTIONS.get(heading, Code)))
    rows = set(manual.table(heading))
    where = f"under '{heading}' in docs/message-types.md"
    assert not known - rows, f"add a row for each of {sorted(known - rows)} {where}"
    assert not rows - known, f"remove the rows {sorted(rows - known)} {where}"


@pytest.mark.parametrize("heading", SECTIONS)
def test_the_docs_name_only_real_fields(heading):
    for kind, cells in manual.table(heading).items():
        named = set(re.findall(r"`(\w+)[`:]", cells[-2]))
        assert named <= set(SECTIONS[heading][kind].__struct_fields__), kind


def test_the_docs_state_the_real_limits():
    rows = manual.table("Limits", "messages.md")
    assert [int(cells[0].split()[0].replace(",", "")) for cells in rows.values()] == [
        limits.COMMAND_BYTES,
        limits.NESTING,
        limits.REPEAT_WINDOW,
        limits.WATCH_SECONDS,
        limits.REPLICAS,
        CHUNK_BYTES,
    ]


PARSE = """
const { Parser } = require("@asyncapi/parser");
new Parser().parse(require("fs").readFileSync(0, "utf8")).then(({ document, diagnostics }) => {
  const errors = diagnostics.filter((one) => one.severity === 0);
  console.log(errors.length ? JSON.stringify(errors) : document.operations().length);
});
"""


@pytest.mark.full
def test_the_official_parser_accepts_it(tmp_path):
    install = ["npm", "install", "--prefix", ".", "--ignore-scripts", "@asyncapi/parser@3"]
    subprocess.run(install, cwd=tmp_path, check=True)
    parsed = subprocess.check_output(
        ["node", "-e", PARSE], input=generate.render(), cwd=tmp_path, text=True
    )
    assert parsed.strip() == str(len(spec()["operations"]))
