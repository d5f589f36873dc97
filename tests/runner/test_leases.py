import pytest

from harness.errors import HarnessError
from harness.runner import CaptureFailed, progress
from harness.runner.leases import Leases, ipu_budget
from harness.settings import Settings
from tests.runner.projects import HARDWARE, OFFLINE, case, wait_until

WORK = "runner.call(HARDWARE, 'misbehaving:work', dict(name={!r}, until={!r}), ipus={})"


class WouldWait(Exception):
    pass


def refuse_to_wait(message):
    raise WouldWait(message)


@pytest.fixture
def impatient(project, monkeypatch):
    """Leases that raise where others would wait. Each stands for another worker."""
    monkeypatch.setattr(progress, "FIRST_SECONDS", 0)
    return lambda budget=4: Leases(budget, refuse_to_wait)


def can(lease):
    try:
        with lease:
            return True
    except WouldWait:
        return False


@pytest.mark.parametrize(
    "budget, held, asked, granted",
    [
        (4, 2, 2, True),
        (4, 2, 4, False),
        (4, 3, 1, False),  # Three IPUs take a device of four.
        (4, 4, 0, True),
        (None, 1, 1, False),
        (None, 0, 16, True),
    ],
)
def test_leases_never_pass_the_budget(impatient, budget, held, asked, granted):
    with impatient(budget).share(held):
        assert can(impatient(budget).share(asked)) == granted
    assert can(impatient(budget).share(asked))


def test_more_than_the_machine_has_is_skipped_rather_than_awaited(impatient):
    with pytest.raises(
        CaptureFailed, match="needs 8 IPUs, and the machine's budget is 4"
    ) as caught:
        can(impatient().share(8))
    assert caught.value.kind == "unsupported"


def test_a_waiter_holds_no_ipu(impatient):
    def meanwhile(_):
        raise WouldWait(can(impatient().share(2)))

    with impatient().share(2), pytest.raises(WouldWait, match="True"):
        Leases(4, meanwhile).share(4).__enter__()


def test_timed_work_and_compiles_keep_each_other_out(impatient):
    with impatient().share():
        assert not can(impatient().exclusive())
    timer = impatient()
    with timer.exclusive():
        assert not can(impatient().share())
        assert can(timer.share(4))


def test_timed_work_that_is_waiting_goes_before_new_compiles(impatient):
    def meanwhile(_):
        raise WouldWait(can(impatient().share()))

    with impatient().share(), pytest.raises(WouldWait, match="False"):
        Leases(4, meanwhile).exclusive().__enter__()


def test_a_structure_check_needs_no_ipu(project, impatient):
    with impatient().share(4):
        assert project.runner(ipus=4).capture(HARDWARE, case("recorded")).blob


def test_a_child_between_requests_holds_nothing(project, impatient):
    with project.runner(ipus=4).open(HARDWARE, case("recorded"), ipus=4) as child:
        child.request("call", function="os:getpid")
        assert can(impatient().share(4)) and can(impatient().exclusive())


def test_timed_work_can_capture_and_keep_children(project):
    runner = project.runner(ipus=1)
    with runner.open(HARDWARE) as first, runner.exclusive(), runner.open(HARDWARE) as second:
        assert runner.capture(OFFLINE, case("recorded")).blob
        assert len({child.request("call", function="os:getpid") for child in (first, second)}) == 2


def test_workers_take_turns_and_a_dead_ones_lease_is_freed(project, impatient):
    doomed = project.worker(WORK.format("doomed", "never", 2), ipus=4)
    project.worker(WORK.format("beside", "go", 2), ipus=4)
    project.wait_for("doomed-start")
    project.wait_for("beside-start")
    assert not can(impatient().share(1))
    whole = project.worker(WORK.format("whole", "", 4), ipus=4)
    doomed.kill()
    wait_until(lambda: can(impatient().share(2)))
    (project.root / "go").touch()
    assert whole.wait() == 0
    assert project.events()[2:] == ["beside-end", "whole-start", "whole-end"]


def test_the_machine_has_the_last_word_on_its_budget(project, monkeypatch):
    settings = Settings(project.root, ipus=4)
    assert ipu_budget(settings) == 4
    monkeypatch.setenv("IR_HARNESS_IPUS", "16")
    assert ipu_budget(settings) == 16
    monkeypatch.setenv("IR_HARNESS_IPUS", "many")
    with pytest.raises(HarnessError, match="number of IPUs, not 'many'"):
        ipu_budget(settings)
