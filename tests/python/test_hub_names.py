"""How `revision=` becomes part of a hub name."""

import pytest

import bitlens
from bitlens.loading.options import lasting_name


def test_a_revision_goes_before_the_quant():
    assert lasting_name("owner/name", "refs/pr/7") == "owner/name@refs/pr/7"
    assert lasting_name("https://hf.co/owner/name:Q8_0", "v2") == "hf.co/owner/name@v2:Q8_0"


def test_a_revision_is_never_ignored(tmp_path):
    for model in (tmp_path, "owner/name@v1"):
        with pytest.raises(bitlens.Error, match="revision="):
            bitlens.load(model, revision="v2")
