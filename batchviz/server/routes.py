"""The routes beside Streamlit's own. A visitor names entries by id, and never a path."""

import gzip
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from batchviz.formats import tokenizer
from batchviz.model import BatchvizError, UnreadableError
from batchviz.present.file_names import stem_of
from batchviz.server.folders import FormToZip, MalformedError, zipped
from batchviz.server.forms import MAX_CHANGE_BYTES, apply_change
from batchviz.server.loading import load_pages
from batchviz.workspace import BusyError, RefusedError, Workspace, WorkspaceError
from batchviz.workspace.intake.drops import MAX_NOTICE_BYTES, DropNotice, is_notice_name
from batchviz.workspace.workers.worker_jobs import seconds_allowed

# The first kind that matches counts. Recorders send a capture again after a 503.
STATUS = {
    MalformedError: 400,
    RefusedError: 400,
    UnreadableError: 404,
    BusyError: 503,
    WorkspaceError: 507,
}
Handler = Callable[[Workspace, Request], Awaitable[Response]]


def routes(workspace: Workspace) -> list[Route]:
    """Everything under `/api`."""

    def route(path: str, handler: Handler, method: str = "GET") -> Route:
        async def endpoint(request: Request) -> Response:
            try:
                return await handler(workspace, request)
            except ClientDisconnect:
                return _error("The request was cut short.", 400)
            except BatchvizError as error:
                status = next((s for kind, s in STATUS.items() if isinstance(error, kind)), 400)
                return _error(str(error), status)

        return Route(path, endpoint, methods=[method])

    return [
        route("/api/upload", _upload, "POST"),
        route("/api/changes", _change, "POST"),
        route("/api/downloads/{kind}", _download),
        route("/api/entries/{id}/original", _original),
        route("/api/entries/{id}/hdf5", _hdf5),
        Route("/api/plotly.min.js", _plotly),
        Route("/api/figures.js", _figures),
        # Streamlit answers any unknown path with its page, and status 200.
        Route("/api/{rest:path}", lambda _: _error("No such route.", 404), methods=["GET", "POST"]),
    ]


async def _upload(workspace: Workspace, request: Request) -> Response:
    """Stores the body: one file or, from a multipart form, a folder of them."""
    name, run = (request.query_params.get(key, "").strip() for key in ("name", "run"))
    if not name:
        return _error("Name the file: POST /api/upload?name=batch.pkl", 400)
    if run and is_notice_name(name):
        return await _drop_notice(workspace, request, run)
    if name.endswith(tokenizer.FILE_NAME):
        return await _keep_tokenizer(workspace, request)
    too_large = _error(
        f"This file is larger than the whole workspace, {workspace.budget / 1e9:g} GB. "
        "BATCHVIZ_WORKSPACE_GB raises that.",
        413,
    )
    size = int(request.headers.get("content-length", 0))
    if size > workspace.budget:
        return too_large
    content_type = request.headers.get("content-type", "")
    with ExitStack() as stack:
        # Making room can take a while, so it stays off the thread that serves everyone.
        incoming = await run_in_threadpool(stack.enter_context, workspace.receive(size))
        form = FormToZip(content_type, incoming) if content_type.startswith("multipart/") else None
        async for chunk in request.stream():
            await run_in_threadpool(form.write if form else incoming.write, chunk)
            if incoming.size > workspace.budget:
                return too_large
        if form:
            await run_in_threadpool(form.finish)
        ids = await run_in_threadpool(workspace.keep, incoming, name, run, is_folder=bool(form))
        return JSONResponse({"stored": ids})


async def _keep_tokenizer(workspace: Workspace, request: Request) -> Response:
    """Keeps a `tokenizer.json` for showing token ids as text. It makes no entry."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > tokenizer.MOST_BYTES:
            break
    try:
        kept = await run_in_threadpool(workspace.tokenizers.add, bytes(body))
    except UnreadableError as error:
        return _error(str(error), 400)
    return JSONResponse({"stored": [], "tokenizer": kept})


async def _drop_notice(workspace: Workspace, request: Request, run: str) -> Response:
    """Counts a Recorder's drops. The body stays in memory, so a full disk cannot refuse it."""
    notice = DropNotice.parse(await _head_of_body(request, MAX_NOTICE_BYTES))
    if notice is None:
        return _error('A drop notice must hold {"writer": text, "dropped": count}.', 400)
    await run_in_threadpool(workspace.record_drops, run, notice)
    return JSONResponse({"stored": []})


async def _change(workspace: Workspace, request: Request) -> Response:
    await run_in_threadpool(apply_change, workspace, await _head_of_body(request, MAX_CHANGE_BYTES))
    return JSONResponse({})


async def _head_of_body(request: Request, size: int) -> bytes:
    """Returns the first `size` bytes of a request's body, and reads little more."""
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > size:
            break
    return body[:size]


async def _download(workspace: Workspace, request: Request) -> Response:
    await run_in_threadpool(load_pages)
    from batchviz.ui.share.downloads import make

    name, text = await run_in_threadpool(make, request.path_params["kind"], request.query_params)
    return Response(text.encode(errors="replace"), headers=_attachment(name))


async def _original(workspace: Workspace, request: Request) -> Response:
    entry = await run_in_threadpool(workspace.stored, request.path_params["id"])
    path = await run_in_threadpool(workspace.original, entry.id)
    if path.is_dir():
        return StreamingResponse(zipped(path), headers=_attachment(f"{entry.name}.zip"))
    if entry.member:
        name = entry.filename
        suffix = ".zip" if await run_in_threadpool(_is_zip, path) else ""  # A folder has none yet.
    else:
        name, suffix = entry.name, PurePosixPath(entry.filename).suffix
    name = name.removesuffix(suffix) + suffix
    return FileResponse(path, headers=_attachment(name))


async def _hdf5(workspace: Workspace, request: Request) -> Response:
    entry = await run_in_threadpool(workspace.stored, request.path_params["id"])
    await run_in_threadpool(workspace.wait, entry.id, seconds_allowed(entry.size))
    path = await run_in_threadpool(workspace.hdf5_copy, entry.id)
    return FileResponse(path, headers=_attachment(f"{stem_of(entry.name)}.h5"))


def _is_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"PK"


def _attachment(name: str) -> dict[str, str]:
    return {
        "content-type": "application/octet-stream",
        "content-disposition": f"attachment; filename*=utf-8''{quote(name.rpartition('/')[2])}",
        # Keeps Streamlit from compressing gigabytes on the thread that serves everyone.
        "content-encoding": "identity",
    }


def _figures(request: Request) -> Response:
    """The script that draws figures. Inside the chart component, it would be sent on every zoom."""
    load_pages()
    from batchviz import figures

    return Response(figures.script(), 200, {"cache-control": "no-cache"}, "text/javascript")


def _plotly(request: Request) -> Response:
    headers = {
        "cache-control": "private, max-age=86400",
        "etag": f'W/"{version("plotly")}"',
        "vary": "accept-encoding",
    }
    if request.headers.get("if-none-match") == headers["etag"]:
        return Response(None, 304, headers)
    if "gzip" not in request.headers.get("accept-encoding", ""):
        return Response(gzip.decompress(packed_plotly()), 200, headers, "text/javascript")
    return Response(packed_plotly(), 200, headers | {"content-encoding": "gzip"}, "text/javascript")


@cache
def packed_plotly() -> bytes:
    """The plotly package's own plotly.min.js, compressed."""
    return gzip.compress((files("plotly") / "package_data" / "plotly.min.js").read_bytes(), 4)


def _error(sentence: str, status: int) -> Response:
    return JSONResponse({"error": sentence}, status)
