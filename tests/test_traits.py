"""Python's table of the schemes agrees with the core."""

import pytest
import wmrs
from wmrs import _core
from wmrs._schemes import TRAITS


def test_every_scheme_is_listed():
    assert [*TRAITS] == _core.SCHEMES


@pytest.mark.parametrize("scheme", TRAITS)
def test_a_key_needs_and_has_what_the_table_says(scheme):
    traits = TRAITS[scheme]
    needed = {"device": "cpu"} if traits.has_device else {}
    needed |= {"vocab_size": 1000} if traits.size_from else {}
    fields = wmrs.Key.generate(scheme=scheme, **needed).to_dict(secret=True)
    assert ("secrets" in fields) == traits.has_layers
    assert (len(fields.get("secret", "")) == 64) == traits.is_own
    for name in needed:
        with pytest.raises(wmrs.Error, match=name):
            wmrs.Key.generate(scheme=scheme, **needed | {name: None})
