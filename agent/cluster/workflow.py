"""One attempt at one ABI, as Temporal sees it. The daemon runs this; workers run the activity."""

from dataclasses import replace
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, TimeoutError, TimeoutType

from agent.cluster.messages import Answer, Call, Dispatch
from agent.units import format_duration

ACTIVITY = "build-abi"


# No sandbox: it would import the agent anew for each workflow, and this one reads no clock.
@workflow.defn(name="build-abi", sandboxed=False)
class BuildAbi:
    @workflow.run
    async def run(self, dispatch: Dispatch) -> Answer:
        answer = Answer(declined=True)
        if dispatch.warm_queue:
            call = replace(dispatch.call, patience=dispatch.warm_wait)
            answer = await _offer(dispatch, call, dispatch.warm_queue)
        while answer.declined:
            answer = await _offer(dispatch, dispatch.call, dispatch.call.queue)
        return answer


async def _offer(dispatch: Dispatch, call: Call, queue: str) -> Answer:
    try:
        answer: Answer = await workflow.execute_activity(
            ACTIVITY,
            call,
            result_type=Answer,
            task_queue=queue,
            schedule_to_start_timeout=timedelta(seconds=call.patience) if call.patience else None,
            start_to_close_timeout=timedelta(seconds=dispatch.timeout),
            heartbeat_timeout=timedelta(seconds=dispatch.worker_timeout),
            retry_policy=RetryPolicy(maximum_attempts=1),  # the pipeline retries, and counts
        )
    except ActivityError as error:
        kind = error.cause.type if isinstance(error.cause, TimeoutError) else None
        if kind is TimeoutType.SCHEDULE_TO_START:
            return Answer(declined=True)
        if kind is TimeoutType.HEARTBEAT:
            return Answer(
                problem="was lost: Temporal did not hear from it for "
                f"{format_duration(dispatch.worker_timeout)}. If it is alive, check its "
                "connection, or raise cluster.worker_timeout."
            )
        return Answer(problem=f"did not finish: {error.cause}. Its own log says more.")
    return answer
