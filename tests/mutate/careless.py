"""A client that shares no code with the product. It is right, but for the one bug that it is given by name."""

import json
import re
import struct
import zlib
from contextlib import suppress

NATURAL = {"stop", "tool_calls", "end_turn", "tool_use", "completed", "STOP"}
DONE = "[DONE]"


class Hang(BaseException):
    """Stands for a wait that would never end."""


class Refused(Exception):
    pass


class Client:
    def __init__(self, bug, expect_json):
        self.bug, self.expect_json = bug, expect_json
        self.text, self.calls, self.slots, self.items = "", [], {}, {}
        self.finish, self.rest = None, ""
        self.started = self.over = self.excused = self.thought = False
        self.finishes = self.events = 0

    def read(self, dialect, response):
        if response.status != 200:
            self.refuse("a failed request", unless="ignores-status")
            return {"text": ""}
        chunks = self.chunks(response)
        events = self.frames(b"".join(chunks)) if dialect == "bedrock-converse" else self.sse(chunks, response)
        for name, data in events:
            if self.over and not (self.bug == "reads-past-the-end" or dialect == "bedrock-converse"):
                break
            self.event(dialect, name, data)
        if not self.events and self.bug == "falls-back-on-the-body":
            return {"text": b"".join(chunks).decode(errors="replace")}
        if response.ending == "hold" and self.over and self.bug == "drains-with-no-timeout":
            raise Hang
        if response.ending not in ("clean", "close"):
            swallowing = "swallows-timeouts" if response.ending == "hold" else "swallows-transport-errors"
            is_swallowed = self.bug in (swallowing, f"swallows-{response.ending}")
            self.refuse("a broken connection", unless=self.bug if is_swallowed else "")
        return self.result()

    def refuse(self, why, unless=""):
        """With the bug that is named, the fault is taken for the end of the answer."""
        if self.bug != unless:
            raise Refused(why)
        self.excused = True

    # Bytes

    def chunks(self, response):
        if response.pulse and self.bug == "heartbeats-reset-the-deadline":
            raise Hang
        if response.headers.get("content-encoding") != "gzip" or self.bug == "offers-gzip-in-vain":
            return response.chunks
        member = zlib.decompressobj(wbits=31)
        body = member.decompress(response.body)
        if member.unused_data or not member.eof:
            self.refuse("a cut gzip stream", unless="swallows-gzip-errors")
        return [body]

    def frames(self, body):
        while len(body) >= 12 and len(body) >= (size := struct.unpack(">I", body[:4])[0]):
            frame, body = body[:size], body[size:]
            if size < 16 or (zlib.crc32(frame[:-4]).to_bytes(4) != frame[-4:] and self.bug != "ignores-checksums"):
                raise Refused("a wrong checksum")
            kind = re.search(rb":event-type\x07\x00.([a-zA-Z]+)", frame, re.S)
            start = 12 + struct.unpack(">I", frame[4:8])[0]
            yield kind[1].decode() if kind else "error", frame[start:-4].decode(errors="replace")
        self.rest = body.decode(errors="replace")

    def lines(self, chunks, response):
        bug = self.bug
        if bug == "decodes-each-read":
            text = "".join(chunk.decode(errors="replace") for chunk in chunks)
        elif bug == "ends-a-line-at-each-read":
            text = "".join(each.decode(errors="replace") + "\n" * (each[-1:] != b"\n") for each in chunks)
        else:
            if bug == "mends-crlf-in-each-read":
                chunks = [chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n") for chunk in chunks]
            is_latin = bug == "latin-1-by-default" and "charset" not in response.headers.get("content-type", "")
            text = b"".join(chunks).decode("latin-1" if is_latin else "utf-8", errors="replace")
        text = text if bug == "keeps-the-bom" else text.removeprefix("\ufeff")
        if bug == "uses-splitlines":
            text = re.sub("[\u2028\u2029\x85]", "\n", text)
        *lines, self.rest = (text if bug == "splits-at-lf" else text.replace("\r\n", "\n").replace("\r", "\n")).split(
            "\n"
        )
        return lines

    def sse(self, chunks, response):
        bug, name, data, has_id, has_field = self.bug, "", [], False, False
        for line in self.lines(chunks, response):
            if len(line) > 1 << 16 and bug == "caps-lines":
                raise Refused("a long line")
            field, _, value = line.partition(": " if bug == "needs-the-space" else ":")
            if not line:
                if (
                    data
                    or (has_id and bug == "dispatches-after-an-id")
                    or (has_field and bug == "dispatches-any-block")
                ):
                    yield name, "\n".join(data)
                name, data, has_field = "", [], False
            elif field == "data":
                data = [*([] if bug == "keeps-the-last-data-line" else data), value.removeprefix(" ")]
            elif field == "event":
                name, has_field = value.removeprefix(" "), True
            elif bug == ("refuses-other-fields" if field else "refuses-comments"):
                raise Refused("an odd line")
            else:
                has_id, has_field = has_id or field == "id", has_field or bool(field)
        self.rest = "\n".join(data) + self.rest

    # Events

    def event(self, dialect, name, data):
        self.events += 1
        if data == DONE or (DONE in data and self.bug == "finds-the-sentinel-anywhere"):
            self.over = True
            return
        if not data and self.bug == "an-empty-event-is-the-end":
            self.over = self.excused = True
            return
        try:
            payload = json.loads(data)
        except ValueError:
            if self.bug == "plain-data-is-text":
                self.text += data
            elif self.bug != "skips-what-does-not-parse":
                raise Refused("an event is not JSON") from None
            return
        if not isinstance(payload, dict) and self.bug != "all-json-is-an-object":
            return
        if payload.get("error") or name == "error" or payload.get("type") == "error":
            if self.bug == "expects-a-flat-error":
                raise Refused(payload["message"])
            self.refuse(
                "an error", unless="an-error-chunk-is-a-finish" if "choices" in payload else "an-error-is-the-end"
            )
            self.over = True
        else:
            READERS[dialect](self, name, payload)

    def start(self):
        if self.started and self.bug != "allows-a-second-start":
            raise Refused("a second start")
        self.started = True

    def chat(self, name, payload):
        bug, choices = self.bug, payload.get("choices", [])
        for choice in [choices[0]] if bug == "takes-the-first-choice" and "usage" not in payload else choices:
            delta = choice["delta"] if bug == "needs-a-delta" else choice.get("delta", {})
            reason = choice.get("finish_reason")
            if reason == "" and bug == "an-empty-reason-is-a-reason":
                self.finish = "stop"
            if reason:
                self.finish, self.finishes = reason, self.finishes + 1
                if bug != "ignores-the-native-reason":
                    self.finish = choice.get("native_finish_reason", reason)
                if bug == "finishes-before-it-reads":
                    continue
            content = delta.get("content") or ""
            is_parts = isinstance(content, list) and bug != "content-is-a-string"
            self.text += "".join(part["text"] for part in content) if is_parts else str(content)
            self.thought |= "reasoning_content" in delta
            for fragment in delta.get("tool_calls") or ():
                self.fragment(fragment)

    def fragment(self, fragment):
        bug, function, given = self.bug, fragment.get("function", {}), fragment.get("id")
        index = 0 if bug == "merges-parallel-calls" else fragment.get("index")
        call, name = self.slots.get(index), function.get("name") or ""
        is_other = call and given and call["id"] != given and name
        if bug == "matches-calls-by-id" and given and call and not name and call["id"] != given:
            return
        if is_other and bug in ("merges-by-index", "merges-parallel-calls"):
            call["arguments"] = ""
        elif call is None or is_other:
            call = self.slots[index] = {"id": given, "name": "", "arguments": ""}
            if bug == "keeps-a-call-twice" or not given or all(each["id"] != given for each in self.calls):
                self.calls.append(call)
        if (name != call["name"] or bug == "doubles-names") and not (call["name"] and bug == "keeps-the-first-name"):
            call["name"] += name
        if call["arguments"] == "{}" and bug == "stops-at-arguments-that-parse":
            return
        call["arguments"] += function.get("arguments") or ""

    def anthropic(self, name, payload):
        kind = payload.get("type")
        if kind == "message_start":
            self.start()
            self.finish = payload["message"].get("stop_reason")
            for index, block in enumerate([] if self.bug == "ignores-the-opener" else payload["message"]["content"]):
                self.block(index, block)
        elif kind == "content_block_start":
            self.block(payload["index"], payload["content_block"])
        elif kind == "content_block_delta":
            if name or self.bug != "needs-event-names":
                self.text += payload["delta"].get("text", "")
            if "partial_json" in payload["delta"]:
                if payload["index"] not in self.slots:
                    raise Refused("a fragment of no call")
                self.slots[payload["index"]]["arguments"] += payload["delta"]["partial_json"]
        elif kind == "message_delta":
            self.finish = payload["delta"]["stop_reason"]
        elif kind == "message_stop":
            self.over = True
        elif kind not in ("ping", "content_block_stop") and self.bug == "refuses-new-types":
            raise Refused("a new type")

    def block(self, index, block):
        self.text += block.get("text", "")
        if block["type"] == "tool_use":
            self.slots[index] = {
                "name": block["name"],
                "arguments": json.dumps(block["input"]) if block["input"] else "",
            }
            self.calls.append(self.slots[index])

    def responses(self, name, payload):
        bug, kind = self.bug, str(payload.get("type")).removeprefix("response.")
        if kind == "created":
            self.start()
        elif kind == "output_item.added":
            self.items[payload["item"].get("id")] = ""
        elif kind == "output_text.delta" and (payload["item_id"] in self.items or bug != "matches-items-by-id"):
            self.text += payload["delta"]
        elif kind == "output_item.done":
            self.slots[len(self.slots)] = payload["item"]
        elif kind in ("completed", "incomplete", "failed"):
            self.over, self.finish = True, "completed" if bug == "any-terminal-is-completed" else kind
            output = list(self.slots.values()) if bug == "waits-for-done-events" else payload["response"]["output"]
            if not output and bug not in ("trusts-the-last-snapshot", "waits-for-done-events"):
                raise Refused("no output")
            self.calls = [item for item in output or () if item["type"] == "function_call"]
            if bug not in ("reads-only-deltas", "matches-items-by-id"):
                messages = (item for item in output or () if item["type"] == "message")
                self.text = "".join(part["text"] for item in messages for part in item["content"])

    def gemini(self, name, payload):
        for candidate in payload.get("candidates", ()):
            for part in candidate.get("content", {}).get("parts", ()):
                self.text += "" if part.get("thought") else part.get("text", "")
                self.calls += [
                    {"name": c["name"], "arguments": json.dumps(c["args"])} for c in [part.get("functionCall")] if c
                ]
            self.finish = candidate.get("finishReason", self.finish)

    def converse(self, name, payload):
        if name == "messageStart":
            self.start()
        self.text += payload.get("delta", {}).get("text", "")
        self.finish = payload.get("stopReason", self.finish)

    # The end

    def looks_whole(self):
        """Whether its bug makes it take a stream with no finish reason for a whole one."""
        return self.excused or {
            "trusts-eof": True,
            "trusts-the-sentinel": self.over,
            "keeps-text-at-the-finish": self.over,
            "searches-the-buffer": re.search(r'(?i)(finish_?|stop)reason": ?"', self.rest),
            "trusts-eof-when-long": self.events > 150,
            "trusts-eof-when-not-ascii": not self.text.isascii(),
            "trusts-eof-in-a-call": self.calls,
            "trusts-eof-in-parallel-calls": self.calls[1:],
            "trusts-eof-after-thinking": self.thought,
            "trusts-the-reasons-last-quote": self.rest.endswith('"finish_reason":"stop"'),
        }.get(self.bug)

    def result(self):
        bug, text, calls = self.bug, self.text, self.calls
        if self.finish is None and not self.looks_whole():
            raise Refused("no finish reason")
        if self.finish not in (None, *NATURAL):
            self.refuse("no natural stop", "a-cap-is-a-stop" if self.finish == "length" else "allows-other-reasons")
        if self.finish in ("tool_calls", "tool_use") and not calls:
            self.refuse("no call came", unless="allows-no-call")
        if (
            not self.finish
            if bug == "keeps-text-at-the-finish"
            else bug == "keeps-text-at-the-sentinel" and not self.over
        ):
            text = ""
        if bug != "keeps-surrogates":
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        if self.expect_json and not parses(text):
            self.refuse("the answer is not JSON", unless="stores-json-unparsed")
        for call in calls:
            if not call["name"]:
                self.refuse("a call has no name", unless="allows-nameless-calls")
            if call["arguments"] and not parses(call["arguments"]):
                self.refuse("the arguments are not JSON", unless="leaves-arguments-unparsed")
        if bug == "emits-calls-at-each-finish":
            calls = calls * self.finishes
        if bug == "the-last-reason-decides" and self.finish != "tool_calls":
            calls = []
        return {"text": text, "tool_calls": calls}


def parses(text):
    with suppress(ValueError):
        json.loads(text)
        return True
    return False


READERS = {
    "openai-chat": Client.chat,
    "anthropic": Client.anthropic,
    "openai-responses": Client.responses,
    "gemini-sse": Client.gemini,
    "bedrock-converse": Client.converse,
}
