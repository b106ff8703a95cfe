import asyncio

import pytest

from agent.tasks import all_of


async def test_results_come_in_the_order_of_the_work():
    second_is_done = asyncio.Event()

    async def first():
        await second_is_done.wait()
        return 1

    async def second():
        second_is_done.set()
        return 2

    assert await all_of(first(), second()) == [1, 2]
    assert await all_of() == []


@pytest.mark.parametrize("ending", [asyncio.CancelledError, OSError])
async def test_work_is_cancelled_only_once_so_that_it_can_clean_up(ending):
    started, cleaned = asyncio.Event(), []
    sibling = asyncio.get_running_loop().create_future()

    async def slow_to_stop():
        try:
            started.set()
            await asyncio.Event().wait()
        finally:
            for step in range(10):
                await asyncio.sleep(0)
                cleaned.append(step)

    whole = asyncio.create_task(all_of(slow_to_stop(), sibling))
    await started.wait()
    if ending is OSError:
        sibling.set_exception(OSError())
    else:
        whole.cancel()

    with pytest.raises(ending):
        await whole
    assert cleaned == list(range(10))
