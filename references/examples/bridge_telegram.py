#!/usr/bin/env python3
"""Telegram as a channel, for private chats. Copy it to channels/telegram.py; see references/bridge.md."""

from __future__ import annotations

import json
import os
import sys
import threading
import time
import urllib.error
import urllib.request
from typing import Any

API = os.environ.get("TELEGRAM_URL", "https://api.telegram.org")
TOKEN = os.environ.get("TELEGRAM_TOKEN") or sys.exit("set TELEGRAM_TOKEN, and list it in channels.env")
ALLOW = os.environ.get("TELEGRAM_ALLOW", "").replace(",", " ").split()  # user ids; the first is the default chat
PIECE = 2048  # a message takes 4,096 UTF-16 units, and a character can be two

wants_text: dict[str, str] = {}  # by chat, the question that its next message answers


def call(method: str, **params: Any) -> Any:
    request = urllib.request.Request(f"{API}/bot{TOKEN}/{method}", json.dumps(params).encode())
    request.add_header("Content-Type", "application/json")
    for attempt in range(4):
        try:
            with urllib.request.urlopen(request, timeout=60) as response:
                return json.load(response)["result"]
        except urllib.error.HTTPError as error:
            if error.code != 429 or attempt == 3:
                raise
            time.sleep(json.load(error)["parameters"]["retry_after"])


def tell(kind: str, to: str, **fields: str) -> None:
    print(json.dumps({"type": kind, "to": to, **fields}), flush=True)


def receive(update: dict[str, Any]) -> None:
    click = update.get("callback_query")
    message = click["message"] if click else update.get("message", {})
    if message.get("chat", {}).get("type") != "private":
        return
    user, text = str((click or message)["from"]["id"]), message.get("text", "")
    if user not in ALLOW:
        print(f"ignored user {user}, who is not in TELEGRAM_ALLOW", file=sys.stderr)
    elif click:
        question, _, option = click["data"].partition(" ")
        tell("answer", user, requestId=question, optionId=option)
    elif text in ("/stop", "/clear"):
        tell("cancel" if text == "/stop" else "clear", user)
    elif question := wants_text.pop(user, ""):
        tell("answer", user, requestId=question, text=text)
    else:
        tell("message", user, text=text)


def poll() -> None:
    offset = 0
    while True:
        try:
            for update in call("getUpdates", offset=offset, timeout=50, allowed_updates=["message", "callback_query"]):
                offset = update["update_id"] + 1
                receive(update)
                if "callback_query" in update:
                    call("answerCallbackQuery", callback_query_id=update["callback_query"]["id"])
        except Exception as error:  # noqa: BLE001 (a poller that died would leave the bot deaf)
            print(f"polling failed: {error!r}", file=sys.stderr)
            time.sleep(5)


def send(chat: str, text: str, buttons: list[Any]) -> None:
    """Plain text and no previews, so that a link which the model wrote is neither disguised nor fetched."""
    for start in range(0, len(text), PIECE):
        markup = {"inline_keyboard": buttons if start + PIECE >= len(text) else []}
        piece, previews = text[start : start + PIECE], {"is_disabled": True}
        call("sendMessage", chat_id=chat, text=piece, reply_markup=markup, link_preview_options=previews)


def show(event: dict[str, Any]) -> None:
    chat, kind, data = event["to"] or ALLOW[0], event["type"], event["data"]
    if kind == "input.requested":
        question, options = data["requests"][0]["requestId"], data["requests"][0].get("options", [])
        if not options:
            wants_text[chat] = question
        send(chat, data["message"], [[{"text": o["label"], "callback_data": f"{question} {o['id']}"}] for o in options])
    elif kind == "input.resolved" and wants_text.get(chat) == data["answer"]["requestId"]:
        wants_text.pop(chat, "")
    elif kind in ("turn.completed", "turn.failed", "notice", "notification"):
        send(chat, ("✗ " if kind == "turn.failed" else "") + data.get("message", ""), [])


if not os.environ.get("SATCHEL_SEND_ONLY"):
    threading.Thread(target=poll, daemon=True).start()
status = 0
for line in sys.stdin.buffer:
    try:
        show(json.loads(line))
    except (OSError, IndexError) as error:
        print(f"a message was not sent: {error!r}", file=sys.stderr)
        status = 1
sys.exit(status)
