"""Audits become ever rarer, but not rarer than one in ten minutes."""

from batchviz.probe.audit.schedule import Schedule


def audited_updates(updates, steps_each, seconds_each):
    schedule, audited = Schedule(started=0), []
    for update in range(1, updates + 1):
        schedule.note_update(update * steps_each)
        if schedule.is_due(update * steps_each):
            audited.append(update)
            schedule.note_audit(update * steps_each, 4, update * seconds_each)
    return audited


def test_audits_become_ever_rarer():
    assert audited_updates(300, 128, 0.1) == [1, 2, 4, 16, 64, 256]


def test_a_long_job_is_audited_every_ten_minutes():
    *_, third_last, second_last, last = audited_updates(1000, 128, 60)
    assert (second_last - third_last, last - second_last) == (10, 10)
