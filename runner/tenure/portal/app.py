"""The portal's routes."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles

from tenure.api import LINK_PATH
from tenure.portal.guards import SecurityHeaders
from tenure.portal.pages import admin, changes, console, job, new_vm, sign_in, vms
from tenure.portal.state import Portal
from tenure.portal.visit import Arrival, plain_error, public, signed_in

_POST = ["POST"]


def application(portal: Portal) -> Starlette:
    routes: list[BaseRoute] = [
        Route("/healthz", public(_health)),
        Route("/sign-in", public(sign_in.sign_in)),
        Route(LINK_PATH, public(sign_in.show_link)),
        Route(LINK_PATH, public(sign_in.use_link), methods=_POST),
        Route("/sign-in/openid", public(sign_in.leave_for_openid)),
        Route(sign_in.CALLBACK_PATH, public(sign_in.return_from_openid)),
        Route("/sign-out", signed_in(sign_in.sign_out), methods=_POST),
        Route("/", signed_in(vms.my_vms)),
        Route("/new", signed_in(new_vm.show_form)),
        Route("/new", signed_in(new_vm.create), methods=_POST),
        Route("/vms/{name}", signed_in(vms.one_vm)),
        *(
            Route(f"/vms/{{name}}/{verb}", signed_in(change.send), methods=_POST)
            for verb, change in changes.CHANGES.items()
        ),
        Route("/vms/{name}/console", signed_in(console.show_console)),
        WebSocketRoute("/vms/{name}/console/socket", console.relay),
        Route("/jobs/{job}", signed_in(job.show_job)),
        Route("/everyone", signed_in(admin.everyone)),
        Route("/report", signed_in(admin.report)),
        Route("/audit", signed_in(admin.audit)),
        Mount("/static", StaticFiles(packages=[("tenure.portal", "static")])),
    ]
    if portal.novnc:
        # Its library, and none of its own pages. Debian links some of these files to others.
        routes += (
            Mount(f"/novnc/{part}", StaticFiles(directory=portal.novnc / part, follow_symlink=True))
            for part in ("core", "vendor")
            if (portal.novnc / part).is_dir()
        )
    app = Starlette(
        routes=routes,
        middleware=[Middleware(SecurityHeaders, is_https=portal.is_https)],
        exception_handlers={HTTPException: plain_error, Exception: plain_error},
    )
    # Its redirect would be built from the Host header.
    app.router.redirect_slashes = False
    app.state.portal = portal
    return app


def _health(arrival: Arrival) -> Response:
    """Well while the site file and the ledger can be read, even if the cluster is down."""
    arrival.portal.sessions(arrival.site).caller_of("session", "")
    return PlainTextResponse("ok\n")
