"""A feed loses no event unseen: files that grow, late events, a restarted sequence, and stamps near the clock."""

import json
import shutil
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from feeds import BY_ROW, EVENTS, FEED, TOGETHER, csv, history, load
from projects import STAMP, TABLES, column

from easyfabric.errors import DeliveryRefused
from easyfabric.load.bronze import file_records
from easyfabric.load.delivery import grown_files
from easyfabric.load.history import stamp_limit
from easyfabric.sql import stamps


def json_lines(*events):
    names = [each["SourceColumn"] for each in EVENTS]
    return "".join(json.dumps(dict(zip(names, event.split(","), strict=True))) + "\n" for event in events)


def late(project):
    rejects = project.records("Meta.dbo", "rejects")
    return sorted((json.loads(row["row_key"])["sku"], json.loads(row["value"])["seq"]) for row in rejects)


def assert_verified(project):
    project.load("stock", only=TABLES[2:])
    result = project.command("verify", "--source")
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize(("settings", "kind"), [(BY_ROW, "csv"), (BY_ROW, "json"), (FEED, "csv")])
def test_a_file_that_grows_gives_its_new_events_also_after_a_rollback(project, settings, kind):
    project.define("stock", EVENTS, {"FileType": kind}, SourceTable=f"*.{kind}", **settings)
    events = ["1,I,A,1", "2,U,A,2", "3,I,B,5", "4,D,B,", "5,U,A,1", "6,U,A,2", "7,I,C,7"]
    for size in (4, 6, 7):
        load(project, {f"1.{kind}": (csv if kind == "csv" else json_lines)(*events[:size])}, run_id=f"run{size}")
    assert project.command("rollback", "stock", "--run-id", "run6", "--and-later", "--yes").exit_code == 0
    load(project)
    assert history(project) == {"A": [1, 2, 1, 2], "B": [5, -5], "C": [7]}
    assert [each["rows"] for each in project.loads("stock", "Bronze.dbo") if "files" in each] == [4, 2, 1, 3]
    assert project.warnings == []


def test_a_file_grows_whose_size_was_not_recorded(project, monkeypatch):
    monkeypatch.setattr(grown_files, "size_record", lambda name: file_records.size_record(name + 1))
    project.define("stock", EVENTS, **BY_ROW)
    load(project, csv("1,I,A,1").strip())
    load(project, csv("1,I,A,1", "2,U,A,2"))
    load(project, csv("1,I,A,1", "2,U,A,2", "3,U,A,3"))
    load(project, csv("4,U,A,4", "5,U,A,5", "6,U,A,6", "7,U,A,7"))
    assert history(project) == {"A": [1, 2, 3, 4, 5, 6, 7]}
    assert [each["rows"] for each in project.loads("stock", "Bronze.dbo")] == [1, 1, 1, 4]


@pytest.mark.parametrize("settings", [BY_ROW, FEED, TOGETHER])
def test_a_last_event_that_was_cut_is_corrected(project, settings):
    project.define("stock", EVENTS, **settings)
    whole = csv("1,I,A,1", "2,U,A,12345", "3,I,B,1")
    load(project, whole[: whole.index("345")])
    load(project, whole)
    assert (history(project), late(project)) == ({"A": [1, 12, 12345], "B": [1]}, [])
    assert_verified(project)


def test_a_cut_that_a_restore_brings_back_is_corrected_again(project):
    project.define("stock", EVENTS, **TOGETHER)
    load(project, csv("1,I,A,12").strip())
    project.back_up("Bronze/Tables/his")
    load(project, csv("1,I,A,123"))
    load(project, csv("1,I,A,123", "2,I,B,1"))
    project.restore("Bronze/Tables/his")
    load(project)
    assert history(project) == {"A": [12, 123], "B": [1]}


def test_a_cut_is_corrected_although_a_column_was_added(project):
    project.define("stock", EVENTS, **TOGETHER)
    load(project, "bin,seq,op,sku,qty\n7,1,I,A,12")
    project.define("stock", [column("bin"), *EVENTS], **TOGETHER)
    load(project, "bin,seq,op,sku,qty\n7,1,I,A,123\n")
    assert (history(project), late(project)) == ({"A": [12, 123]}, [])


def test_a_correction_does_not_undo_a_later_file(project):
    project.define("stock", EVENTS, **BY_ROW)
    load(project, {"1.csv": csv("1,I,A,12").strip(), "2.csv": csv("2,U,A,7")})
    load(project, {"1.csv": csv("1,I,A,123")})
    assert history(project) == {"A": [12, 7]}


def test_a_key_that_was_cut_needs_a_rollback(project):
    project.define("stock", EVENTS, **BY_ROW)
    load(project, "seq,op,qty,sku\n1,I,1,A\n")
    load(project, "seq,op,qty,sku\n1,I,1,A\n2,I,2,B", run_id="cut", allow_deletes=True)
    with pytest.raises(DeliveryRefused, match=r"middle of an event.*easyfabric rollback"):
        load(project, "seq,op,qty,sku\n1,I,1,A\n2,I,2,B2\n")
    assert project.command("rollback", "stock", "--run-id", "cut", "--yes").exit_code == 0
    load(project)
    assert history(project) == {"A": [1], "B2": [2]}


@pytest.mark.parametrize("keep_every_change", [True, False])
def test_late_events_are_rejected_and_replays_are_silent(project, keep_every_change):
    project.define("stock", EVENTS, **FEED, KeepEveryChange=keep_every_change)
    first = csv("1,I,A,1", "3,U,A,3", "4,I,B,1", "5,D,B,", "6,I,C,1")
    load(project, {"1.csv": first, "2.csv": first})
    assert (project.warnings, late(project)) == ([], [])
    before = history(project)
    load(project, {"3.csv": csv("2,U,A,2", "5,U,B,1", "6,I,C,9"), "4.csv": csv()})
    load(project)
    assert (history(project), late(project)) == (before, [("A", "2"), ("B", "5"), ("C", "6")])
    assert "dropped 3 late events" in project.command("check").output
    load(project, {"5.csv": csv("7,U,A,7")})
    assert "late event" not in project.command("check").output


def round_of(first, qty, keys=range(25)):
    return csv(*(f"{first + key},U,K{key},{qty}" for key in keys))


@pytest.mark.parametrize("settings", [FEED, TOGETHER])
def test_a_restarted_sequence_is_refused_until_it_is_started_anew(project, settings):
    project.define("stock", EVENTS, **settings)
    files = {"1.csv": round_of(9000, 1, range(30))}
    load(project, files)
    with pytest.raises(DeliveryRefused, match=r"25 events.*restart_sequence: \[t_stock\]"):
        load(project, files := files | {"2.csv": round_of(0, 2)})
    load(project, restart_sequence=True, run_id="restart")
    load(project, files | {"3.csv": round_of(100, 3, [0, 29]), "4.csv": files["1.csv"]})
    assert [history(project)[key] for key in ("K0", "K1", "K28", "K29")] == [[1, 2, 3], [1, 2], [1], [1, 3]]
    assert late(project) == []
    assert_verified(project)
    assert project.command("rollback", "stock", "--run-id", "restart", "--and-later", "--yes").exit_code == 0
    with pytest.raises(DeliveryRefused, match="restart_sequence"):
        load(project)
    load(project, drop_late_events=True)
    assert (history(project)["K0"], len(late(project))) == ([1], 27)


def test_a_restart_that_is_repeated_after_a_restore_counts_once(project):
    project.define("stock", EVENTS, **FEED | {"FileMode": "together"})
    load(project, {"1.csv": csv("900,I,A,1")})
    before = project.delta("Bronze.his", "stock").version()
    load(project, {"2.csv": csv("1,U,A,2", "3,U,A,4")}, restart_sequence=True)
    project.delta("Bronze.his", "stock").restore(before)
    load(project, restart_sequence=True)
    load(project, {"3.csv": csv("2,U,A,3")})
    assert history(project)["A"] == [1, 2, 4]


def test_an_old_event_without_a_version_does_not_pass_for_a_new_one(project):
    project.define("stock", EVENTS, **FEED, KeepEveryChange=False)
    old = csv("900,I,A,1", "901,U,A,2")
    load(project, {"1.csv": old})
    load(project, {"2.csv": csv("1,U,A,3")}, restart_sequence=True)
    with pytest.raises(DeliveryRefused, match="Take the files from before the restart away"):
        load(project, {"3.csv": old})
    assert history(project) == {"A": [2, 3]}


def test_an_event_without_a_key_is_refused_unless_a_filter_drops_it(project):
    project.define("stock", EVENTS, **BY_ROW)
    with pytest.raises(DeliveryRefused, match=r"1 event whose key \(sku\) is NULL.*SourceFilterQuery: sku IS NOT NULL"):
        load(project, csv("1,I,A,1", "2,T,,"))
    project.define("stock", EVENTS, **BY_ROW, HistorySettings={"SourceFilterQuery": "sku IS NOT NULL"})
    load(project)
    assert history(project) == {"A": [1]}


def test_after_sequence_by_is_added_no_older_event_brings_a_key_back(project):
    project.define("stock", EVENTS, **BY_ROW)
    load(project, {"1.csv": csv("1,I,A,1", "2,I,B,1", "5,D,A,", "6,D,B,")})
    project.define("stock", EVENTS, **FEED)
    load(project, {"2.csv": csv("3,U,A,3", "7,I,B,7")})
    load(project, {"3.csv": csv("4,U,A,4")})
    assert (history(project), late(project)) == ({"A": [1, -1], "B": [1, -1, 7]}, [("A", "3"), ("A", "4")])
    assert_verified(project)


def test_the_last_deletes_before_sequence_by_hold_through_later_deliveries(project):
    project.define("stock", EVENTS, **BY_ROW)
    load(project, {"1.csv": csv("1,I,A,1", "5,D,A,"), "2.csv": csv()})
    project.define("stock", EVENTS, **FEED)
    load(project, {"3.csv": csv("3,U,A,3"), "4.csv": csv("4,U,A,4")})
    project.back_up("Bronze/Tables/his")
    load(project, {"5.csv": csv("6,I,A,6"), "6.csv": csv("7,I,B,7")})
    project.restore("Bronze/Tables/his")
    load(project)
    assert (history(project), late(project)) == ({"A": [1, -1, 6], "B": [7]}, [("A", "3"), ("A", "4")])


@pytest.mark.parametrize(
    ("request_", "expected"),
    [("drop_late_events", {"A": [1, -1], "B": [1, 2]}), ("restart_sequence", {"A": [1, -1, 1], "B": [1, 2, 1]})],
)
def test_history_without_any_sequence_cannot_tell_old_events(project, request_, expected):
    project.define("stock", EVENTS[1:], **BY_ROW)
    load(project, {"1.csv": csv("1,I,A,1", "2,I,B,1", "3,U,B,2", "4,D,A,")})
    project.define("stock", EVENTS, **FEED)
    with pytest.raises(DeliveryRefused, match=f"before SequenceBy.*{request_}"):
        load(project, {"2.csv": csv("1,I,A,1", "2,I,B,1")})
    load(project, **{request_: True})
    assert history(project) == expected


def test_a_filter_keeps_the_deletes_of_the_keys_that_it_let_in(project):
    project.define("stock", EVENTS, **FEED, HistorySettings={"SourceFilterQuery": "qty > 0"})
    load(
        project, {"1.csv": csv("1,I,A,1", "1,I,D,1"), "2.csv": csv("2,D,A,", "1,I,B,1", "2,D,B,", "1,I,C,0", "2,D,C,")}
    )
    assert history(project) == {"A": [1, -1], "B": [1, -1], "D": [1]}
    with pytest.raises(DeliveryRefused, match="drops 1 delete event"):
        load(project, {"3.csv": csv("3,D,D,0")})
    project.define("stock", EVENTS, **FEED, HistorySettings={"SourceFilterQuery": "qty > 0 OR op = 'D'"})
    load(project)
    assert history(project)["D"] == [1, -1]


def test_numbers_that_would_be_ordered_as_text_are_refused(project):
    project.define("stock", [column("seq"), *EVENTS[1:]], **FEED)
    load(project, {"1.csv": csv("8,I,A,1", "9,U,A,2")})
    with pytest.raises(DeliveryRefused, match="10 would count as older than 9"):
        load(project, {"2.csv": csv("10,U,A,3")})
    project.define("stock", EVENTS, **FEED)
    load(project)
    assert history(project) == {"A": [1, 2, 3]}


def busy(first, events):
    return csv(*(f"{n},U,HOT,{n}" for n in range(first, first + events)))


def lead(project):
    return stamps.seconds_ahead(max(abs(row[STAMP]) for row in project.records("Bronze.his", "stock")))


def set_clock(monkeypatch, **offset):
    monkeypatch.setattr(stamps, "now", lambda: stamps.stamp_of(datetime.now(UTC) + timedelta(**offset)))


def test_a_builds_files_share_the_time_since_the_last_load(project, monkeypatch):
    project.define("stock", EVENTS, **FEED)
    load(project, {"1.csv": busy(0, 1), "2.csv": busy(1, 5000), "3.csv": csv("1,I,COLD,1")})
    assert lead(project) <= 0
    with pytest.raises(DeliveryRefused, match=r"1,000 changes of sku = 'HOT'.*Build again after"):
        load(project, {"4.csv": csv("2,U,COLD,2"), "5.csv": busy(6000, 1000)})
    set_clock(monkeypatch, hours=1)
    load(project, {"5.csv": busy(6000, 1000), "6.csv": busy(7000, 2000), "7.csv": csv("3,U,COLD,3")})
    assert lead(project) <= 0
    assert history(project) == {"HOT": [*range(5001), *range(6000, 9000)], "COLD": [1, 2, 3]}


def test_a_load_waits_for_a_few_seconds(project, monkeypatch):
    moment, waits = stamps.now(), []
    monkeypatch.setattr(stamps, "now", lambda: moment)
    monkeypatch.setattr(stamp_limit, "time", SimpleNamespace(time=stamp_limit.time.time, sleep=waits.append))
    project.define("stock", EVENTS, **FEED)
    load(project, {"1.csv": busy(0, 1)})
    load(project, {"2.csv": busy(1, 310)})
    assert (lead(project), waits) == (310, [10])


def test_a_history_that_is_hours_ahead_goes_on(project, monkeypatch):
    project.define("stock", EVENTS, **FEED)
    set_clock(monkeypatch, hours=5)
    load(project, {"1.csv": busy(0, 1)})
    monkeypatch.undo()
    load(project, {"2.csv": busy(1, 3)})
    assert history(project) == {"HOT": [0, 1, 2, 3]}
    assert ["ahead of the clock already" in warning for warning in project.warnings] == [True]


def test_a_snapshot_date_is_never_stamped_ahead(project):
    project.define("stock", FileMode="each", SnapshotDate=r"(\d{14})")
    in_local_time, in_two_days = (stamps.stamp_plus(stamps.now(), hours * 3600) for hours in (12, 48))
    with pytest.raises(DeliveryRefused, match=f"{in_two_days}.csv is dated .* in the future"):
        load(project, {f"{in_local_time}.csv": "sku,qty\nA,1\n", f"{in_two_days}.csv": "sku,qty\nA,2\n"})
    assert history(project) == {"A": [1]}
    assert lead(project) <= 0


@pytest.mark.parametrize("keeps_landing", [True, False])
def test_a_restart_can_be_repeated_when_a_restore_has_lost_it_and_a_later_delivery(project, keeps_landing):
    project.define("stock", EVENTS, **FEED | {"FileMode": "together"})
    load(project, {"1.csv": round_of(9000, 1)})
    before = project.delta("Bronze.his", "stock").version()
    load(project, files := {"2.csv": round_of(0, 2)}, restart_sequence=True)
    load(project, files | {"3.csv": round_of(100, 3)})
    project.delta("Bronze.his", "stock").restore(before)
    with pytest.raises(DeliveryRefused, match="delete the landing table"):
        load(project)
    if not keeps_landing:
        shutil.rmtree(project.path("Bronze.dbo", "stock"))
    load(project, restart_sequence=True)
    assert history(project)["K0"] == [1, 2, 3]
    assert_verified(project)
