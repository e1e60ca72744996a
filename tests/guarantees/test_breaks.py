import pytest

from tests.guarantees.breaks import tables
from tests.guarantees.sabotage import ROOT


@pytest.mark.slow
def test_every_break_still_fits_the_source_and_names_tests_that_exist():
    stale = [
        one.safeguard
        for table in tables().values()
        for one in table
        if (ROOT / "provisioner" / one.file).read_text().count(one.old) != 1
        or not (ROOT / one.tests.partition("::")[0]).exists()
    ]
    assert stale == []
