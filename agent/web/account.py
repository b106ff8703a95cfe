"""Signing a browser in and out."""

from aiohttp import web

from agent.web.access import ACCESS
from agent.web.control import reply

routes = web.RouteTableDef()


@routes.post("/sign-in")
async def sign_in(request: web.Request) -> web.Response:
    await request.app[ACCESS].sign_in(request, response := reply({"ok": True}))
    return response


@routes.post("/sign-out")
async def sign_out(request: web.Request) -> web.Response:
    await request.app[ACCESS].sign_out(request, response := reply({"ok": True}))
    return response
