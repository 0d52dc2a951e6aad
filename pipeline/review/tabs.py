"""The WebSocket of each open browser tab: edits come in, and changed samples go out."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypedDict
from urllib.parse import urlsplit

import fiftyone as fo
from fiftyone.core.json import stringify
from starlette.concurrency import run_in_threadpool
from starlette.websockets import WebSocket, WebSocketDisconnect

from aoi.pipeline.review.app_edits import Edit, apply_edit
from aoi.pipeline.review.documents import SampleDocument
from aoi.pipeline.review.refusals import RefusedError
from aoi.pipeline.review.store import Absorbed, ReviewStore

_LAST_EDITS_TIMEOUT = 10  # seconds that a tab gets to send its last edits at shutdown
_POLL = 0.05  # seconds


class Message(TypedDict, total=False):
    """A message to app/saving.js: an edit's reply, samples to redraw, or a request to close."""

    refused: bool
    notice: str
    stored: SampleDocument  # the edited sample, in which the edit may have changed more
    redrawn: bool  # whether that includes its boxes
    samples: list[SampleDocument]
    end: bool


class Tabs:
    """The tabs that have the review of `store` open."""

    def __init__(self, store: ReviewStore) -> None:
        self._store = store
        self._open: set[WebSocket] = set()

    async def serve(self, tab: WebSocket) -> None:
        """Store one tab's edits, in their order, until it hangs up."""
        # Browsers let any site open a WebSocket to any other.
        if urlsplit(tab.headers.get("origin", "")).netloc != tab.headers["host"]:
            await tab.close()
            return
        await tab.accept()
        self._open.add(tab)
        try:
            while (event := await tab.receive())["type"] == "websocket.receive":
                await self._take(tab, Edit.model_validate_json(event["text"]))
        finally:
            self._open.discard(tab)

    async def absorb(self, since: datetime) -> str:
        """Absorb the edits made from `since` on, redraw them in all tabs, and return a notice."""
        absorbed = await run_in_threadpool(self._store.absorb, since)
        await _show(absorbed.samples, self._open)
        return absorbed.notice

    async def end(self) -> None:
        """Ask every tab to disconnect once its last edit is stored, and wait until the timeout."""
        for tab in list(self._open):
            await _send(tab, Message(end=True))
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_EDITS_TIMEOUT):
                while self._open:
                    await asyncio.sleep(_POLL)

    async def _take(self, tab: WebSocket, edit: Edit) -> None:
        try:
            absorbed = await run_in_threadpool(self._store_edit, edit)
        except RefusedError as refusal:
            await _send(tab, Message(refused=True, notice=f"Not saved: {refusal}."))
            return
        samples = {str(sample["_id"]): sample for sample in absorbed.samples}
        edited = samples.pop(edit.sample)  # this tab shows it already, and may be editing it
        await _show(samples.values(), [tab])
        redrawn = edit.sample in absorbed.redrawn
        await _send(tab, Message(notice=absorbed.notice, stored=stringify(edited), redrawn=redrawn))
        await _show(absorbed.samples, self._open - {tab})

    def _store_edit(self, edit: Edit) -> Absorbed:
        with self._store.lock:
            started = datetime.now(UTC)
            apply_edit(fo.load_dataset(self._store.name), edit)
            return self._store.absorb(started)


async def _show(samples: Collection[SampleDocument], tabs: Collection[WebSocket]) -> None:
    for tab in list(tabs) if samples else ():
        await _send(tab, Message(samples=stringify(list(samples))))


async def _send(tab: WebSocket, message: Message) -> None:
    with suppress(WebSocketDisconnect, RuntimeError):  # it has hung up, but its edits still count
        await tab.send_json(message)
