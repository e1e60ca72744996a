"""The simulation's judge of leftovers finds the faults that it is there for."""

import pytest

from tests.guarantees.simulation import simulate

_CODE = "provisioner.resources.leftovers"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "broken", "violation"),
    [
        (f"{_CODE}.findings._may_hold_data", lambda finding: False, "data: "),
        (f"{_CODE}.findings._may_hold_data", lambda finding: True, "no leak: "),
        (f"{_CODE}.wording.describe", lambda *_, **__: (), "was never named"),
        (f"{_CODE}.proofs.Evidence.is_node_tag", lambda evidence, tag: True, "stranger: "),
    ],
)
def test_a_wrong_delete_or_a_leak_is_found(monkeypatch, function, broken, violation):
    monkeypatch.setattr(function, broken)
    assert any(violation in (simulate(seed).failure or "") for seed in range(100))
