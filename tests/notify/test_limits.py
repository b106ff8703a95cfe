from datetime import UTC, datetime, timedelta

from tests.notify.samples import event, webhook
from tests.support.receiver import Answer


async def test_a_receiver_cannot_ask_for_more_than_a_days_pause(office, receiver):
    receiver.script(Answer(429, headers={"Retry-After": "31536000"}))
    office.start(webhook(receiver.url))
    await office.emit(event())
    due = datetime.fromisoformat((await office.attempted()).due)
    assert due <= datetime.now(UTC) + timedelta(days=1)
