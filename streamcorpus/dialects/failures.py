"""What a provider's error says: its message, and whether its cause will have passed on a second try.

Gateways hand on the errors of whichever provider is behind them, so one table serves every dialect.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from streamcorpus.core import jsontext
from streamcorpus.core.model import Json


def _spelled(name: object) -> str:
    """Bedrock writes one name as `validationException`, `ValidationException:URL` and `prefix#ValidationException`."""
    return str(name).partition(":")[0].rpartition("#")[2].lower()


def _names(*lines: str) -> frozenset[str]:
    return frozenset(map(_spelled, " ".join(lines).split()))


# The request or the account is at fault, whatever the status says.
_LASTING = _names(
    # OpenAI
    "insufficient_quota billing_hard_limit_reached billing_not_active usage_limit_reached usage_not_included",
    "access_terminated account_deactivated invalid_api_key model_not_found context_length_exceeded",
    "string_above_max_length invalid_prompt data_residency_mismatch previous_response_not_found",
    "bio_policy cyber_policy misalignment_policy_violation content_policy_violation content_filter moderation_blocked",
    "invalid_image invalid_image_format invalid_base64_image invalid_image_url invalid_image_mode image_too_large",
    "image_too_small image_parse_error image_content_policy_violation image_file_too_large empty_image_file",
    "unsupported_image_media_type failed_to_download_image image_file_not_found",
    # Anthropic
    "authentication_error billing_error permission_error not_found_error request_too_large",
    "memory_precondition_failed_error memory_path_conflict_error",
    # Gemini
    "INVALID_ARGUMENT FAILED_PRECONDITION OUT_OF_RANGE UNAUTHENTICATED PERMISSION_DENIED NOT_FOUND ALREADY_EXISTS",
    "UNIMPLEMENTED",
    # Bedrock
    "ValidationException AccessDeniedException ResourceNotFoundException ServiceQuotaExceededException",
    "ConflictException ModelErrorException UnrecognizedClientException ExpiredTokenException",
    # Moonshot, llama.cpp, LiteLLM and text-generation-inference
    "exceeded_current_quota_error exceed_context_size_error not_supported_error budget_exceeded validation",
    # Finish reasons
    "MISSING_THOUGHT_SIGNATURE cancelled",
)
# Some servers give this type to every error, so it counts only where nothing says more.
_BLAMES_REQUEST = _names("invalid_request_error invalid_request bad_request BadRequestError")
_THROTTLED = _names("rate_limit_exceeded rate_limit_error slow_down overloaded_error server_is_overloaded")
# These pass although their status is one that blames the request.
_PASSING = _names("ModelStreamErrorException ModelNotReadyException ThrottlingException capacity_exceeded")
# JSON-RPC's codes for a bad request, and those that MCP and A2A add. -32006 is an agent's own failure.
_LASTING_RPC = {-32700, -32600, -32601, -32602, -32042, *range(-32022, -32019), *range(-32009, -32000)} - {-32006}
_NAME_KEYS = ("code", "type", "status", "error_type", "__type")
_STATUS_KEYS = ("code", "status", "status_code", "http_status_code")
_SHOWN = 200


class Failure(NamedTuple):
    message: str
    passing: bool  # the same request may succeed later


def of_event(error: Any) -> Failure:
    """An error inside a stream. The provider had accepted the request, so it passes unless it says otherwise."""
    fields = _fields(error)
    names, codes = _named(fields), _codes(fields)
    statuses = [code for code in codes if 400 <= code < 600]
    if names & _LASTING or _LASTING_RPC.intersection(codes):
        passing = False
    elif names & _PASSING:
        passing = True
    elif names & _BLAMES_REQUEST and not names & _THROTTLED and 429 not in statuses:
        passing = False
    else:
        passing = all(map(_passes, statuses))
    return Failure(_message(fields), passing)


def of_response(status: int, body: bytes, error: Any = None) -> Failure:
    """An error instead of a stream. `error` is what a dialect found, if the body was framed as a stream."""
    said: Any = body.decode(errors="replace").strip()
    with suppress(ValueError):
        said = jsontext.loads(body)
    fields = _fields(error or said)
    names = _named(fields)
    return Failure(_message(fields), not names & _LASTING and (_passes(status) or bool(names & _PASSING)))


def passing_by_headers(headers: Mapping[str, str]) -> bool | None:
    """What the headers of an HTTP error say of a retry, if anything. They overrule its status and its body."""
    lowered = {name.lower(): value for name, value in headers.items()}
    if (advice := lowered.get("x-should-retry")) in ("true", "false"):
        return advice == "true"
    name = _spelled(lowered.get("x-amzn-errortype"))
    return name in _PASSING if name in _PASSING | _LASTING else None


def _passes(status: int) -> bool:
    return status in (408, 409, 429) or (status >= 500 and status not in (501, 505))


def _fields(error: Any) -> Json:
    """An error is a string or an object, which may be under `error` and in a list."""
    if isinstance(error, list) and error:
        error = error[0]
    if not isinstance(error, dict):
        return {"message": error}
    inner = error.get("error")
    return error | inner if isinstance(inner, dict) else error


def _named(fields: Json) -> set[str]:
    return {_spelled(fields[key]) for key in _NAME_KEYS if isinstance(fields.get(key), str)}


def _codes(fields: Json) -> list[int]:
    """LiteLLM sends a status as a string."""
    spelled = (str(fields.get(key)) for key in _STATUS_KEYS)
    return [int(code) for code in spelled if len(code) < 8 and code.removeprefix("-").isdecimal()]


def _message(fields: Json) -> str:
    said = next((fields[key] for key in ("message", "Message", "error", "detail") if fields.get(key)), None)
    return " ".join(str(said or fields.get("message", fields) or "").split())[:_SHOWN]
