"""A webhook receiver on loopback, so that the demo can show a signed delivery arriving."""

import base64
import hmac
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web

from agent.config.notify import Notifier
from agent.config.root import Config


@asynccontextmanager
async def receiving(say: Callable[[str], None]) -> AsyncIterator[Callable[[Config], Config]]:
    """Yields a function that subscribes the receiver to a configuration's projects."""
    key = secrets.token_bytes(32)

    async def receive(request: web.Request) -> web.Response:
        body, headers = await request.read(), request.headers
        signed = f"{headers.get('webhook-id')}.{headers.get('webhook-timestamp')}.".encode() + body
        expected = b"v1," + base64.b64encode(hmac.digest(key, signed, "sha256"))
        if not hmac.compare_digest(expected, headers.get("webhook-signature", "").encode()):
            return web.Response(status=401)
        event = await request.json()
        say(f"Webhook received, signature valid: {event['type']} for run {event['data']['id']}")
        return web.Response(status=204)

    app = web.Application()
    app.router.add_post("/", receive)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        notifier = Notifier.model_validate(
            {
                "kind": "webhook",
                "url": f"http://127.0.0.1:{runner.addresses[0][1]}/",
                "secret": f"whsec_{base64.b64encode(key).decode()}",
                "events": ["run.succeeded", "run.failed"],
            }
        )

        def subscribe(config: Config) -> Config:
            told = (p.model_copy(update={"notify": (*p.notify, notifier)}) for p in config.projects)
            return config.model_copy(update={"projects": tuple(told)})

        yield subscribe
    finally:
        await runner.cleanup()
