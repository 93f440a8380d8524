"""The keys that run notebooks before, during, after or instead of a load."""

from easyfabric.metadata import kinds
from easyfabric.metadata.keys.key import LANDING, NOTHING, SHARED, SILVER, THROUGH_OTHER_KEYS, Key, Levels, Nested

_NOTEBOOK: Levels = ("notebook",)
_HOOK = Nested("notebook")

# fmt: off
KEYS = (
    *(
        key
        for layer, group, step in (("Bronze", "bronze", LANDING), ("Silver", "silver", SILVER))
        for key in (
            Key(f"Pre{layer}Notebook", SHARED, _HOOK, f"Runs before {layer}.", shapes=NOTHING, field=f"{group}.pre",
                computed=True),
            Key(f"Mid{layer}Notebook", SHARED, _HOOK, f"Runs between the two {layer} tables.", shapes=step,
                field=f"{group}.mid", computed=True),
            Key(f"Post{layer}Notebook", SHARED, _HOOK, f"Runs after {layer}.", shapes=NOTHING, field=f"{group}.post",
                computed=True),
            Key(f"{layer}Notebook", SHARED, _HOOK, f"Replaces the {layer} load.", shapes=step,
                field=f"{group}.replacement", computed=True),
        )
    ),
    Key("Notebook", _NOTEBOOK, kinds.NAME, "A `.py` or `.ipynb` file below `notebooks/`.", shapes=THROUGH_OTHER_KEYS,
        required=True),
    Key("Timeout", _NOTEBOOK, kinds.TIMEOUT, "The notebook is stopped, and fails, if it runs for longer.",
        shapes=NOTHING),
    *(
        Key(f"Param00{n}", _NOTEBOOK, kinds.VERBATIM, "Handed to the notebook as text.", shapes=THROUGH_OTHER_KEYS)
        for n in (1, 2, 3)
    ),
)
# fmt: on
