"""The values of sensitive and restricted columns stay out of messages, the log, the report and Delta's statistics."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import duckdb
import pytest
from projects import column

from easyfabric.engines.spark_session import as_spark_failure
from easyfabric.errors import EasyFabricError
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.load.delivery.unmatched_files import report_unmatched_files
from easyfabric.load.history import live_rows
from easyfabric.load.models.events import log_model
from easyfabric.metadata import load_project
from easyfabric.metadata.confidential import HIDDEN, disclosure_of
from easyfabric.metadata.source_field import Field
from easyfabric.runlog import RunLog, init_logging
from easyfabric.runlog.results import log_result
from easyfabric.sources.connections.databases import read_database
from easyfabric.sources.model import ReadError

SENSITIVE, RESTRICTED = {"Classification": "sensitive"}, {"Classification": "restricted"}
ID, SSN = column("id", key=True), column("ssn", **SENSITIVE)
SECRETS = ("ZQX", "987654")


def told(project):
    """Everything that people are told, and every commit record."""
    project.command("report")
    texts = [*project.warnings, project.command("check").output, str(project.records("Meta.dbo", "logs"))]
    page = (project.root / "target/report.html").read_text()
    texts.append(page[page.index('<script id="data"') :].partition("</script>")[0])
    for file in project.root.glob("lakehouse/**/_delta_log/*.json"):
        texts += [json.loads(line).get("add", {}).get("stats") or "" for line in file.read_text().splitlines()]
    return "\n".join(texts)


def assert_kept(text):
    assert not [line for line in text.splitlines() if any(secret in line for secret in SECRETS)]


REFUSALS = {
    "conversion": ([ID, column("ssn", "int", **SENSITIVE)], {}, "id,ssn\nA,ZQX\n"),
    "hint": ([ID, column("ssn", "int", **SENSITIVE)], {}, "id,ssn\nA,ZQX12\n"),
    "key_of_a_bad_row": ([column("id", key=True, **RESTRICTED), column("ssn", "int")], {}, "id,ssn\nZQX,x\n"),
    "duplicate_key": ([column("id", key=True, **RESTRICTED)], {}, "id\nZQX\nZQX\n"),
    "collision": ([column("id", "int", key=True, **SENSITIVE)], {}, "id\n987654\n0987654\n"),
    "silver_expression": ([ID, SSN | {"SilverExpression": "CAST(ssn AS INT)"}], {}, "id,ssn\nA,ZQX\n"),
    "source_expression": ([ID, SSN | {"SourceExpression": "CAST(raw AS INT)"}], {}, "id,raw\nA,ZQX\n"),
    "derived": ([ID, SSN, column("copy", "int", SourceExpression="upper(ssn)")], {}, "id,ssn\nA,ZQX\n"),
    "source_filter": ([ID, SSN], {"HistorySettings": {"SourceFilterQuery": "ssn > 1"}}, "id,ssn\nA,ZQX\n"),
    "filter_select": (
        [ID, SSN],
        {"HistorySettings": {"SourceFilterQuery": "SELECT id FROM dbo.t_people WHERE CAST(ssn AS INT) > 1"}},
        "id,ssn\nA,ZQX\n",
    ),
    "silver_filter": ([ID, SSN], {"HistorySettings": {"SilverFilterQuery": "ssn > 1"}}, "id,ssn\nA,ZQX\n"),
    "rule": (
        [ID, SSN],
        {"Expectations": [{"Name": "r", "Condition": "ssn = ''", "Action": "fail"}]},
        "id,ssn\nA,ZQX\n",
    ),
    "wide_row": ([ID, SSN], {}, "id,ssn\nA,1\nB,ZQX,3\n"),
    "open_quote": ([ID, SSN], {}, 'id,ssn\nA,1\nB,"ZQX\n'),
    "no_header": ([ID, SSN], {}, "A,ZQX\nB,ZQX2\n"),
    "json": ([ID, SSN], {"FileType": "json"}, '[{"id": "A", "ssn": ZQX}]'),
    "json_row": ([ID, SSN], {"FileType": "json"}, '["ZQX"]'),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_refusal_quotes_no_confidential_value(project, case):
    columns, settings, file = REFUSALS[case]
    project.define("people", columns, **settings)
    with pytest.raises(EasyFabricError) as refusal:
        project.load("people", file)
    assert refusal.match("hidden")
    assert_kept(str(refusal.value) + str(project.records("Meta.dbo", "logs")))
    if case in ("conversion", "rule"):
        assert "id = 'A'" in str(refusal.value)
        assert_kept(told(project))


def test_statistics_and_the_report_stay_clean_through_loads_rollback_and_upkeep(project, monkeypatch):
    monkeypatch.setattr(live_rows, "FEWEST_VERSIONS_TO_CACHE", 2)
    columns = [column("id", "int", key=True, **RESTRICTED), column("ssn", "int", **SENSITIVE), column("city")]
    project.define("people", columns, ConversionViolationAction="setnull")
    for day in range(4):
        project.load("people", f"id,ssn,city\n9876541,987654{day},Delft\n9876542,ZQX{day},Gouda\n", run_id=f"day{day}")
    assert list(project.root.glob("lakehouse/Bronze/Files/_easyfabric/live/*/_delta_log"))
    assert_kept(told(project))
    assert project.command("rollback", "people", "--run-id", "day3", "--yes").exit_code == 0
    assert "z-order" in project.command("maintain").output
    (project.root / "metadata/Objects/people.yaml").unlink()
    text = told(project)
    assert "Delft" in text and "ssn is not int" in text
    assert_kept(text)


def test_the_report_hides_earlier_rejects_of_a_column_that_is_classified_now(project):
    project.define("people", [ID, column("ssn", "int")], ConversionViolationAction="setnull")
    project.load("people", "id,ssn\nA,ZQX\n")

    def page():
        project.command("report")
        return (project.root / "target/report.html").read_text()

    assert "ZQX" in page()
    project.define("people", [ID, column("ssn", "int", **SENSITIVE)], ConversionViolationAction="setnull")
    assert "ZQX" not in page()
    project.write("metadata/Objects/people.yaml", "Table: [")
    assert "ZQX" not in page()


def test_errors_of_spark_lose_their_details(project):
    project.define("people", [ID, SSN])
    (table,) = load_project(project.root).objects
    with (
        pytest.raises(EasyFabricError, match="CAST_INVALID_INPUT") as failure,
        as_spark_failure(table, disclosure_of(table)),
    ):
        raise RuntimeError("[CAST_INVALID_INPUT] The value 'ZQX' cannot be cast")
    assert_kept(str(failure.value))


def test_an_objects_unparsed_text_can_be_hidden_alone(project):
    project.define("people", [ID, column("name")])
    (table,) = load_project(project.root).objects
    error = ReadError(f"the row {HIDDEN} lacks {HIDDEN} ({HIDDEN})", 3, ["A,ZQX", ["name"], ValueError("at ZQX")])
    assert error.message(disclosure_of(table)) == "the row 'A,ZQX' lacks 'name' (at ZQX)"
    disclosure = replace(disclosure_of(table), quotes_unparsed_text=False)
    assert error.message(disclosure).startswith("the row <hidden> lacks 'name' (<hidden ValueError")
    assert disclosure.row(["id"], ["A"]) == "id = 'A'"
    assert_kept(str(error) + error.message(disclosure))


def test_an_error_of_a_database_is_hidden_whole_and_can_be_asked_for(project, monkeypatch, capsys):
    with closing(sqlite3.connect(project.root / "hr.db")) as source:
        source.execute("create table people as select 'A' as id, 'ZQX' as ssn")
    project.define("people", [ID, SSN], SourceFilter="json_extract('{}', ssn)")
    (table,) = load_project(project.root).objects
    connection = replace(table.connection, type="database", connection_string=f"sqlite:///{project.root}/hr.db")
    monkeypatch.setenv("EASYFABRIC_SHOW_HIDDEN", "1")
    with pytest.raises(EasyFabricError, match="hidden OperationalError") as failure:
        read_database(
            duckdb.connect(), replace(table, connection=connection, source_table="people"), [Field("id")], str, print
        )
    assert_kept(str(failure.value))
    assert "ZQX" in capsys.readouterr().err


def test_a_notebooks_output_is_hidden(project):
    project.define("people", [ID, SSN], PreBronzeNotebook={"Notebook": "Parse"})
    project.write("notebooks/Parse.py", "float(open('lakehouse/Bronze/Files/people/data.csv').read())\n")
    with pytest.raises(EasyFabricError, match=r"(?s)exit code 1.*<hidden output.*EASYFABRIC_SHOW_HIDDEN=1") as failure:
        project.load("people", "id,ssn\nA,ZQX\n")
    assert_kept(str(failure.value) + told(project))


def test_an_error_of_delta_rs_is_hidden(project):
    project.define("people", [ID, SSN])
    project.load("people", "id,ssn\nA,1\n")
    commit = (
        project.path("Bronze.his", "people")
        / "_delta_log"
        / f"{project.delta('Bronze.his', 'people').version() + 1:020}.json"
    )
    commit.write_text('{"protocol": {"minReaderVersion": "ZQX"}}')
    with pytest.raises(EasyFabricError, match="cannot be read: <hidden error") as failure:
        project.load("people", "id,ssn\nA,2\n")
    assert_kept(str(failure.value) + told(project))


FROM_PATHS = [(SSN, "ssn=ZQX/a.csv"), (SSN | {"SourceExpression": "input_file_name()"}, "ZQX 1.csv")]


@pytest.mark.parametrize(("ssn", "file"), FROM_PATHS)
def test_such_a_name_is_hidden_while_files_are_listed(project, ssn, file):
    project.define("people", [ID, ssn], SourceTable="**/*.csv", SourceOrder="(never)")
    project.load("people", {file: "id\nA\n"})
    (project.root / "lakehouse/Bronze/Files/people" / f"{file}.csv").symlink_to("nowhere")
    with pytest.raises(EasyFabricError, match="<hidden") as refusal:
        project.load("people")
    project.write(f"lakehouse/Bronze/Files/people/{file}.json", "")
    described = load_project(project.root)
    lakehouse = Lakehouse(described.config)
    init_logging(run_id="next")
    with duckdb.connect() as con:
        report_unmatched_files(con, lakehouse, RunLog(lakehouse), described, ["t_people"], project.warnings.append)
    assert "SourceOrder" in project.warnings[0] or "<hidden message" in project.warnings[0]
    assert "No object loads 1 new file" in project.warnings[-1]
    assert_kept(str(refusal.value) + told(project))


def test_check_hides_a_skipped_file_once_its_folder_is_classified(project):
    settings = {"SourceTable": "**/*.csv", "BronzeLoadViolationAction": "continue"}
    project.define("people", [ID, column("ssn")], **settings)
    project.load("people", {"ssn=1/a.csv": "id\nA\n", "ssn=ZQX/a.csv": "id\nB,2\n"})
    assert "ssn=ZQX" in project.command("check").output
    project.define("people", [ID, SSN], **settings)
    assert "left out <hidden>" in project.command("check").output


@pytest.mark.parametrize(("ssn", "file"), FROM_PATHS)
def test_a_file_name_that_fills_a_confidential_column_is_hidden(project, ssn, file):
    project.define("people", [ID, ssn], SourceTable="**/*.csv", MaxBadRows=1)
    project.load("people", {file: "id\nA\nB,2\n"})
    with pytest.raises(EasyFabricError, match="<hidden>") as refusal:
        project.load("people", {file: "id\nA\nA\n"})
    assert_kept(str(refusal.value) + told(project))


def test_the_report_hides_earlier_rejects_of_a_column_that_was_renamed_and_classified(project):
    project.define("people", [ID, column("number", "int")], ConversionViolationAction="setnull")
    project.load("people", "id,number\nA,ZQX\n")
    project.define("people", [ID, SSN])
    page = told(project).partition('<script id="data"')[2].splitlines()[0]
    assert "number is not int" in page
    assert_kept(page)


def test_the_cause_of_a_failed_count_is_shown_but_not_logged(project):
    project.define("people", [ID, SSN])
    project.load("people", "id,ssn\nA,1\n")
    (project.path("Bronze.his", "people") / "_delta_log" / f"{0:020}.json").write_text('{"protocol": "ZQX"}\n{')
    assert "delta-rs: " in project.command("sweep").output
    assert "`easyfabric sweep` shows it" in project.command("check").output
    assert "delta-rs: " not in str(project.records("Meta.dbo", "logs"))


def findings_and_page(project):
    project.command("report")
    return project.command("check").output + (project.root / "target/report.html").read_text()


def test_a_message_is_withheld_once_a_column_that_it_may_quote_is_classified(project):
    project.define("towns", [ID, column("size", "int")])
    project.define("people", [ID, column("pin", **SENSITIVE), column("ssn", "int")])
    for name, file in (("towns", "id,size\nA,huge\n"), ("people", "id,pin,ssn\nA,1,ZQX\n")):
        with pytest.raises(EasyFabricError):
            project.load(name, file)
    assert findings_and_page(project).count("ZQX") == 4
    project.define("people", [ID, column("pin", **SENSITIVE), column("ssn", "int", **SENSITIVE)])
    shown = findings_and_page(project)
    assert "ZQX" not in shown and "is withheld" in shown and "'huge'" in shown
    with pytest.raises(EasyFabricError):
        project.load("people")
    shown = findings_and_page(project)
    assert "ZQX" not in shown and "such as <hidden> at id = 'A'" in shown
    project.write("metadata/Objects/people.yaml", "Table: [")
    assert "ZQX" not in findings_and_page(project)


def test_messages_of_an_earlier_release_are_withheld_unless_their_object_is_known_to_be_open(project):
    project.define("people", [ID, SSN])
    project.define("towns", [ID])
    project.define("staff", [ID], HistorySettings={"SilverFilterQuery": "id IN (SELECT ssn FROM dbo.t_people)"})
    log = RunLog(Lakehouse(load_project(project.root).config))
    for layer, name in (("Silver", "t_people"), ("Silver", "t_staff"), ("Gold", "model"), ("Silver", "t_towns")):
        log_model(log, (layer, "dbo", name), "failed", "Delft" if name == "t_towns" else "ZQX", 0)
    log_result(log, "Test", ("Silver", "dbo", "t_towns"), "ZQX", unique_id="test.a", name="a", status="error")
    log.flush()
    shown = findings_and_page(project)
    assert "ZQX" not in shown and "Delft" in shown
    assert project.command("check").output.count("is withheld") == 4


def test_a_column_that_is_classified_and_inactive_is_hidden_too(project):
    project.define("people", [ID, column("ssn")])
    project.load("people", "id,ssn\nA,ZQX\n")
    project.define("people", [ID, SSN | {"IsActive": False}])
    project.load("people", "id,ssn\nA,ZQX\n")
    with pytest.raises(EasyFabricError) as refusal:
        project.load("people", "id,ssn\nA,ZQX,3\n")
    assert_kept(str(refusal.value) + told(project))
