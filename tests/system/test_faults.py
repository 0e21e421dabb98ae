import pytest

from tests.system.faults import FaultRun


@pytest.mark.needs("prlimit")
def test_one_fault_of_each_kind_loses_nothing_and_keeps_every_session_in_order(capture, database_server):
    run = FaultRun(capture, database_server, seed=1)
    findings = run.run(messages=900, faults=len(run.faults))
    assert findings.accepted == 900
    assert findings.promises_held, findings
