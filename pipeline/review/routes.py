"""FiftyOne's routes for tags and operators, with a check before and a look at the result after."""

from datetime import UTC, datetime
from urllib.parse import quote

from fiftyone.operators.server import ExecuteOperator
from fiftyone.server.routes.tag import Tag
from fiftyone.server.tags import get_tag_view
from fiftyone.server.utils import json
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from aoi.pipeline.review import schema
from aoi.pipeline.review.refusals import RefusedError, check_operator, check_tagging
from aoi.pipeline.review.store import ReviewStore

_NOTICE_HEADER = "X-Aoi-Notice"  # app/saving.js puts its text on the screen


class CheckedTag(Tag):
    """Adds and removes tags of samples or labels."""

    async def post(self, request: Request) -> Response:
        """Answers like FiftyOne also when it refuses, since the App would hang on an error."""
        store: ReviewStore = request.app.state.store
        data, started, notice = json.loads(await request.body()), datetime.now(UTC), ""
        on_labels = bool(data.get("target_labels"))
        view = await get_tag_view(
            data["dataset"],
            stages=data.get("view"),
            filters=data.get("filters"),
            extended_stages=data.get("extended"),
            labels=data.get("labels"),
            hidden_labels=data.get("hidden_labels"),
            target_labels=on_labels,
            sample_ids=data.get("sample_ids"),
        )
        added = [tag for tag, is_added in data["changes"].items() if is_added]
        tag = Tag.post.__wrapped__  # takes the body parsed, and returns the samples to redraw
        try:
            if data["dataset"] == store.name:
                await run_in_threadpool(check_tagging, view, added, on_labels=on_labels)
            await tag(self, request, data)
            notice = await request.app.state.tabs.absorb(started)
        except RefusedError as refusal:
            notice = f"Not saved: {refusal}."
        return _with_notice(
            json.JSONResponse(await tag(self, request, data | {"changes": {}})), notice
        )


class CheckedOperator(ExecuteOperator):
    """Runs one of the App's operations, such as deleting the selected labels."""

    async def post(self, request: Request) -> Response:
        """A refusal is answered as an operator that failed."""
        store: ReviewStore = request.app.state.store
        data, started = json.loads(await request.body()), datetime.now(UTC)
        name = data["operator_uri"].rpartition("/")[2]
        try:
            if data.get("dataset_name") == store.name:
                own_fields = schema.own_fields(await run_in_threadpool(store.open))
                check_operator(name, data.get("params") or {}, own_fields)
        except RefusedError as refusal:
            failed = json.JSONResponse({"error": str(refusal), "error_message": str(refusal)})
            return _with_notice(failed, f"Not done: {refusal}.")
        response = await super().post(request)
        await request.app.state.tabs.absorb(started)
        return response


def _with_notice(response: Response, notice: str) -> Response:
    response.headers[_NOTICE_HEADER] = quote(notice)
    return response
