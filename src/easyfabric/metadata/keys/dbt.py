"""The keys that become dbt tests and properties."""

from easyfabric.metadata.dbt_values import FRESHNESS, META, TAGS, TESTS
from easyfabric.metadata.keys.key import COLUMN, NOTHING, OBJECT, SHARED, Key

# fmt: off
KEYS = (
    Key("Tests", OBJECT, TESTS, "dbt tests of the whole Silver table.", shapes=NOTHING, field="tests", ours=True),
    Key("Tags", SHARED, TAGS, "dbt tags for the object's models and source. They are added to the connection's.",
        shapes=NOTHING, field="tags", ours=True),
    Key("Meta", SHARED, META, "dbt meta for the object's models and source. It is added to the connection's.",
        shapes=NOTHING, field="meta", ours=True),
    Key("Freshness", SHARED, FRESHNESS, "The ages at which `dbt source freshness` warns and fails.", shapes=NOTHING,
        field="freshness", ours=True),
    Key("Tests", COLUMN, TESTS, "dbt tests of its value in Silver.", shapes=NOTHING, column_field="tests", ours=True),
    Key("Tags", COLUMN, TAGS, "dbt tags of the column and its tests.", shapes=NOTHING, column_field="tags", ours=True),
    Key("Meta", COLUMN, META, "dbt meta of the column.", shapes=NOTHING, column_field="meta", ours=True),
)
# fmt: on
