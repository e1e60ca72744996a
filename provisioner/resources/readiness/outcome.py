"""Turns the end of a check on a worker thread into what the loop records."""

from __future__ import annotations

from collections.abc import Callable

from provisioner.engine.loop import Loop
from provisioner.errors import Failure, NotReadyError, ProvisionError
from provisioner.policy.observations import Failed, Observation
from provisioner.resources.cluster.commands import Cancelled
from provisioner.state.records import ResourceRecord

# None is the result of a check that was cancelled.
Result = Observation | ProvisionError | None


def result_of(step: Callable[[], Observation]) -> Result:
    try:
        return step()
    except Cancelled:
        return None
    except ProvisionError as error:
        return error


def record_failure(
    loop: Loop, record: ResourceRecord, error: ProvisionError, *also: Observation
) -> None:
    """Only a broken bring-up may fail over, since any other fault would recur anywhere."""
    # Only the first line is stored: the rest may hold log lines and command output.
    first, _, rest = str(error).partition("\n")
    local_fault = isinstance(error, NotReadyError) and error.error_class == "bringup"
    failure = Failure(error.error_class, f"{record.name}: {first}", final=not local_fault)
    loop.observe(record.key, [Failed(failure), *also])
    if rest:
        loop.say("warning", record.key, str(error))
