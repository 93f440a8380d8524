"""What a feed of events adds to Bronze.his."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from easyfabric.errors import Place
from easyfabric.metadata.feeds import EVENT, POSITION
from easyfabric.metadata.model import SparkSql
from easyfabric.sparksql import Filter, Guarded
from easyfabric.sql.attachment import digest_of
from easyfabric.sql.history import CHANGE, HistoryPlan, Keep
from easyfabric.sql.sequence import comes_after, restored_column

IS_DELETE = "is delete"
# Whether the key was live before the delivery.
WAS_LIVE = "was live"
# The delivery can give one key several versions: the position of this one, and how many there are.
NUMBER, TOTAL = "version number", "version count"
_UPSERTS = "upserts so far"
_IS_CHANGE = "is change"
_IS_NEWER = "is newer"

# The intermediate results that later steps read more than once.
REUSED = ("last_versions", "repeated_keys", "numbered")


@dataclass(frozen=True)
class EventSteps:
    """The relations of a delivery's events on their way to history."""

    # The stored versions of the delivery's keys: all, the last, and those from before a restart of the sequence.
    touched: str
    last_versions: str
    before_restart: str
    # With a sequence, each event and whether it is newer than its key's last. Replays from before a restart are gone.
    judged: str
    # With a sequence, the events without stale ones and repeats.
    fresh: str
    # One row for each new version.
    numbered: str


@dataclass(frozen=True, kw_only=True)
class EventPlan(HistoryPlan):
    # The object's file, for errors in its SQL.
    place: Place

    @cached_property
    def typed_sequence(self) -> list[Guarded]:
        columns = (restored_column(stored, self.place) for stored in self.settings.sequence)
        return [self.dialect.conversion(column, self.settings.names) for column in columns]

    @cached_property
    def delete_test(self) -> Filter:
        if self.settings.delete_when is None:
            return Filter("false", "false", False)
        condition = SparkSql(self.settings.delete_when, self.place)
        return self.dialect.filter(condition, self.settings.names, {}, self.settings.ansi, "DeleteWhen")

    @property
    def order(self) -> list[str]:
        """The working columns that order a key's events."""
        return [f"sequence {number}" for number in range(1, max(len(self.settings.sequence), 1) + 1)]

    def events(self, landed: str, attachment: str | None) -> str:
        """Select each event with its order, and whether it deletes. `attachment` has the order of unsequenced ones."""
        dialect, columns = self.dialect, self.settings.columns
        source, order = f"{landed} as candidate", [typed.value for typed in self.typed_sequence] or ["0"]
        if not self.settings.sequence and attachment is not None:
            # Identical rows share a digest. The attachment lists every position at which that row was in the file.
            digest, ordinal = dialect.quote("row digest"), dialect.quote("row ordinal")
            source = (
                f"(select distinct {dialect.listed(columns)} from {landed}) as candidate\n"
                f"left join (select digest as {digest}, ordinal as {ordinal} from {attachment}) as places\n"
                f"    on {digest_of(dialect, columns, 'candidate')} = places.{digest}"
            )
            order = [f"coalesce(places.{ordinal}, 0)"]
        outputs = [
            dialect.listed(columns),
            f"{self.delete_test.value} as {dialect.quote(IS_DELETE)}",
            *self._named(order),
        ]
        return _select(outputs, source)

    def steps(
        self,
        landed: str,
        attachment: str | None,
        history: str,
        restart: str | None,
        keep: Keep,
        *,
        repeats: bool = True,
    ) -> EventSteps:
        """Return the steps from events to versions, which loads, guards, previews and generated models share.

        `restart` is the last stamp before the sequence started anew. Pass `repeats` unless no event occurs twice.
        """
        touched = keep("touched", self.versions.with_keys_of(history, landed))
        last = keep("last_versions", self.versions.newest(touched))
        only_events = None
        if not self.settings.sequence:
            # Putting events in order takes a digest and two sorts, which a key with one event can do without.
            key = self.dialect.listed(self.settings.key)
            repeated = keep("repeated_keys", f"select {key} from {landed} group by {key} having count(*) > 1")
            alone = f"({self.versions.without_keys_of(landed, repeated)})"
            only_events = keep("only_events", self.events(alone, None))
            landed = keep("several_events", self.versions.with_keys_of(landed, repeated))
        events = judged = keep("events", self.events(landed, attachment))
        before_restart = ""
        if self.settings.sequence:
            if restart:
                earlier = f"select * from {touched} as versions where abs({self.versions.stamp}) <= {restart}"
                before_restart = keep("before_restart", earlier)
                events = keep("since_restart", self.without_versions(events, before_restart))
            judged = keep("judged", self._judged(events, last, attachment, restart))
            events = keep("newer", f"select * from {judged} as judged where {self.dialect.quote(_IS_NEWER)}")
            if repeats:
                events = keep("without_repeats", self._without_repeats(events))
        fresh = events
        if not self.settings.keep_every_change:
            events = keep("last_events", self.last_events(events))
        if only_events:
            changing = keep("changing", self._changing(events, last))
            only_changes = keep("only_changes", self._changing(only_events, last, is_alone=True))
            numbered = f"{self._numbered(changing)}\nunion all\n{self._numbered(only_changes, is_alone=True)}"
        else:
            numbered = self._numbered(events)
        return EventSteps(touched, last, before_restart, judged, fresh, keep("numbered", numbered))

    def last_events(self, events: str) -> str:
        newest_first = ", ".join(f"{self.dialect.quote(name)} desc" for name in self.order)
        return self._first_of(events, self.settings.key, newest_first, "place from last")

    def late(self, steps: EventSteps) -> str:
        """Select the events that would have become versions had they come in time."""
        events = steps.judged if self.settings.keep_every_change else f"({self.last_events(steps.judged)})"
        stale = f"(select * from {events} as judged where not {self.dialect.quote(_IS_NEWER)})"
        return self.without_versions(stale, steps.touched)

    def without_versions(self, events: str, versions: str) -> str:
        """Select the events that are no replay of one of these versions."""
        return (
            f"select events.* from {events} as events\n"
            f"anti join ({self._in_order(versions, self.settings.columns)}) as stored\n"
            f"    on {self.dialect.match([*self.settings.key, *self.order], 'events', 'stored')}\n"
            f"    and {self.has_values_of('events', 'stored')}"
        )

    def has_values_of(self, event: str, version: str) -> str:
        quote, stamp = self.dialect.quote, f"{version}.{self.versions.stamp}"
        # A column that was added since is NULL in the stored version, also when the event is a replay.
        same = [
            f"({version}.{name} is null or {version}.{name} = {event}.{name})"
            for name in map(quote, self.settings.compared)
        ]
        return f"case when {event}.{quote(IS_DELETE)} then {stamp} < 0 else {' and '.join([f'{stamp} > 0', *same])} end"

    def older_than_a_version(self, events: str, versions: str) -> str:
        return (
            f"select events.* from {events} as events\n"
            f"semi join ({self._in_order(versions, self.settings.key)}) as stored\n"
            f"    on {self.versions.same_key('events', 'stored')} and ({self._comes_after('stored', 'events')})"
        )

    def _in_order(self, versions: str, columns: Sequence[str]) -> str:
        order = self._named([typed.value for typed in self.typed_sequence] or ["0"])
        return _select([self.dialect.listed(columns), self.versions.stamp, *order], f"{versions} as candidate")

    def _comes_after(self, later: str, earlier: str) -> str:
        return comes_after(
            *([f"{alias}.{self.dialect.quote(name)}" for name in self.order] for alias in (later, earlier))
        )

    def _named(self, order: Sequence[str]) -> list[str]:
        return [f"{sql} as {self.dialect.quote(name)}" for sql, name in zip(order, self.order, strict=True)]

    def _window(self, alias: str = "") -> str:
        listed = self.dialect.listed
        return f"partition by {listed(self.settings.key, alias)} order by {listed(self.order, alias)}"

    def _judged(self, events: str, last: str, attachment: str | None, restart: str | None) -> str:
        quote, stamp = self.dialect.quote, f"reached.{self.versions.stamp}"
        source = (
            f"{events} as events\n"
            f"left join ({self._in_order(last, self.settings.key)}) as reached\n"
            f"    on {self.versions.same_key('events', 'reached')}"
        )
        tests = [self._comes_after("events", "reached") + (f" or abs({stamp}) <= {restart}" if restart else "")]
        if attachment:
            digest = digest_of(self.dialect, self.settings.columns, "events")
            source += f"\nleft join {attachment} as verdicts on {digest} = verdicts.digest"
            tests.insert(0, "verdicts.ordinal > 0")
        is_newer = f"coalesce({', '.join(tests)}, false) as {quote(_IS_NEWER)}"
        return _select(["events.*", f"coalesce({stamp} > 0, false) as {quote(WAS_LIVE)}", is_newer], source)

    def _without_repeats(self, events: str) -> str:
        """Keep one of each repeated event. Repeats differ at most in uncompared columns, so we choose by those."""
        deciding = ", ".join(
            f"{self.dialect.quote(name)} nulls last" for name in self.settings.uncompared or self.order
        )
        return self._first_of(events, [*self.settings.key, *self.order], deciding, "repeat number")

    def _first_of(self, events: str, group: Sequence[str], order: str, name: str) -> str:
        quote, listed = self.dialect.quote, self.dialect.listed
        rank = f"row_number() over (partition by {listed(group)} order by {order}) as {quote(name)}"
        return f"select *\nfrom (select *, {rank} from {events}) as ranked\nwhere {quote(name)} = 1"

    def _changing(self, events: str, last: str, *, is_alone: bool = False) -> str:
        """Leave out the events that change nothing. Without SequenceBy, such an event adds no version."""
        quote, window = self.dialect.quote, f"over ({self._window('events')})"
        was_live, is_delete = f"coalesce(earlier.{self.versions.stamp} > 0, false)", f"events.{quote(IS_DELETE)}"

        def before(in_history: str, in_delivery: str) -> str:
            if is_alone:
                return in_history
            return f"(case when row_number() {window} = 1 then {in_history} else lag({in_delivery}) {window} end)"

        follows_live = before(was_live, f"not {is_delete}")
        differs = [
            f"(events.{name} is distinct from {before(f'earlier.{name}', f'events.{name}')})"
            for name in map(quote, self.settings.compared)
        ]
        is_change = (
            f"case when {is_delete} then {follows_live}\n        else "
            + "\n        or ".join([f"not {follows_live}", *differs])
            + " end"
        )
        judged = _select(
            ["events.*", f"{was_live} as {quote(WAS_LIVE)}", f"{is_change} as {quote(_IS_CHANGE)}"],
            f"{events} as events\nleft join {last} as earlier on {self.versions.same_key('events', 'earlier')}",
        )
        return f"select * from (\n{judged}\n) as judged where {quote(_IS_CHANGE)}"

    def _numbered(self, events: str, *, is_alone: bool = False) -> str:
        quote, window = self.dialect.quote, self._window()
        is_delete, so_far = quote(IS_DELETE), f"{window} rows between unbounded preceding and"
        if is_alone:
            follows_live, number, total, upserts = quote(WAS_LIVE), "1", "1", f"cast(not {is_delete} as int)"
        else:
            follows_live = f"coalesce(not lag({is_delete}) over ({window}), {quote(WAS_LIVE)})"
            number, total = f"row_number() over ({window})", f"count(*) over ({so_far} unbounded following)"
            upserts = f"count(case when not {is_delete} then 1 end) over ({so_far} current row)"
        outputs = [
            self.dialect.listed([*self.settings.columns, IS_DELETE, WAS_LIVE]),
            f"{number} as {quote(NUMBER)}",
            f"{total} as {quote(TOTAL)}",
            f"{upserts} as {quote(_UPSERTS)}",
            f"case when {is_delete} then 'deleted' when {follows_live} then 'updated' else 'inserted' end"
            f" as {quote(CHANGE)}",
        ]
        return _select(outputs, events)

    def appended(self, steps: EventSteps, stamp: str, previous: str, keep: Keep) -> str:
        """Select the rows to append. `stamp` is the load's, and `previous` is history's last one, or NULL."""
        number, total = self.dialect.quote(NUMBER), self.dialect.quote(TOTAL)
        ending_on_time = self.dialect.stamp_plus(stamp, f"{number} - {total}")
        running_ahead = self.dialect.stamp_plus(previous, number)
        changes = keep("changes", f"{self._upserts(steps)}\nunion all\n{self._deletes(steps)}")
        return self.new_versions(changes, f"greatest({ending_on_time}, {running_ahead})")

    def _upserts(self, steps: EventSteps) -> str:
        quote, listed = self.dialect.quote, self.dialect.listed
        retired = [f"cast(null as string) as {quote(name)}" for name in self.retired]
        outputs = [listed(self.settings.columns), *retired, listed([CHANGE, NUMBER, TOTAL])]
        return _select(outputs, f"{steps.numbered}\nwhere not {quote(IS_DELETE)}")

    def _deletes(self, steps: EventSteps) -> str:
        """A delete repeats its key's last values: from this delivery, else from history, else its own."""
        quote, same_key = self.dialect.quote, self.versions.same_key
        upserts, is_delete = quote(_UPSERTS), quote(IS_DELETE)

        def value(name: str) -> str:
            column = quote(name)
            if name in (*self.settings.key, *self.settings.sequence_names, EVENT, POSITION):
                return f"deletes.{column}"
            return (
                f"case when deletes.{upserts} > 0 then upserts.{column} when earlier.{self.versions.stamp} is not null "
                f"then earlier.{column} else deletes.{column} end as {column}"
            )

        outputs = [
            *map(value, self.settings.columns),
            *(f"case when deletes.{upserts} = 0 then earlier.{c} end as {c}" for c in map(quote, self.retired)),
            self.dialect.listed([CHANGE, NUMBER, TOTAL], "deletes"),
        ]
        return _select(
            outputs,
            f"(select * from {steps.numbered} where {is_delete}) as deletes\n"
            f"left join (select * from {steps.numbered} where not {is_delete}) as upserts\n"
            f"    on {same_key('deletes', 'upserts')} and deletes.{upserts} = upserts.{upserts}\n"
            f"left join {steps.last_versions} as earlier\n"
            f"    on {same_key('deletes', 'earlier')}",
        )


def _select(outputs: Sequence[str], source: str) -> str:
    return "select\n    " + ",\n    ".join(outputs) + f"\nfrom {source}"
