"""Wraps FiftyOne's routes for tags and operators: checks each request, then reads its edits."""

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
from aoi.pipeline.review.refusals import RefusedError, check_operator
from aoi.pipeline.review.store import ReviewStore
from aoi.pipeline.review.tagging import Tagging, UnconfirmedError

_NOTICE_HEADER = "X-Aoi-Notice"  # app/saving.js puts its text on the screen
_QUESTION_HEADER = "X-Aoi-Question"  # it asks this, and on a yes resends with `?confirmed`


class CheckedTag(Tag):
    """Adds and removes tags of samples or labels."""

    async def post(self, request: Request) -> Response:
        """Apply the tags. A refusal is a normal reply with a header, as an error hangs the App."""
        store: ReviewStore = request.app.state.store
        data, started = json.loads(await request.body()), datetime.now(UTC)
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
        tagging = Tagging(
            view,
            data["changes"],
            on_labels=on_labels,
            has_selection=bool(data.get("sample_ids") or data.get("labels")),
            picks_boxes=bool(data.get("labels") or (data.get("sample_ids") and view._is_generated)),
            layers=data.get("label_fields"),
        )
        tag = Tag.post.__wrapped__  # takes the body parsed, and returns the samples to redraw
        changes, headers = data["changes"], {}
        try:
            notice = ""
            if data["dataset"] == store.name:
                confirmed = "confirmed" in request.query_params
                changes, notice = await run_in_threadpool(tagging.begin, store, confirmed=confirmed)
            await tag(self, request, data | {"changes": changes})
            headers[_NOTICE_HEADER] = await request.app.state.tabs.absorb(started) or notice
        except RefusedError as refusal:
            headers[_NOTICE_HEADER] = f"Not saved: {refusal}."
        except UnconfirmedError as question:
            headers[_QUESTION_HEADER] = str(question)
        return _response(await tag(self, request, data | {"changes": {}}), headers)


class CheckedOperator(ExecuteOperator):
    """Runs one of the App's operations, such as deleting the selected labels."""

    async def post(self, request: Request) -> Response:
        """Run the operator. A refusal is reported in the form of a failed operator."""
        store: ReviewStore = request.app.state.store
        data, started = json.loads(await request.body()), datetime.now(UTC)
        name = data["operator_uri"].rpartition("/")[2]
        try:
            if data.get("dataset_name") == store.name:
                own_fields = schema.own_fields(await run_in_threadpool(store.open))
                check_operator(name, data.get("params") or {}, own_fields)
        except RefusedError as refusal:
            failed = {"error": str(refusal), "error_message": str(refusal)}
            return _response(failed, {_NOTICE_HEADER: f"Not done: {refusal}."})
        response = await super().post(request)
        await request.app.state.tabs.absorb(started)
        return response


def _response(body: object, headers: dict[str, str]) -> Response:
    return json.JSONResponse(body, headers={name: quote(text) for name, text in headers.items()})
