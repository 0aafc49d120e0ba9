"""What a request says about itself."""

import re
from urllib.parse import unquote

from streamcorpus.core import jsontext
from streamcorpus.core.model import Request

_MODEL_IN_PATH = re.compile(r"/models?/([^/?]+?)(?::[a-z]\w+(?:Content|Predict)|/converse|/invoke)")
_JSON_FORMATS = ("response_format.type", "text.format.type", "output_config.format.type", "output_format.type")


def model_of(request: Request) -> str | None:
    if in_path := _MODEL_IN_PATH.search(request.url):
        return unquote(in_path[1])
    model = jsontext.as_object(request.body).get("model")
    return model if isinstance(model, str) else None


def asks_for_json(request: Request) -> bool:
    body = jsontext.as_object(request.body)
    kinds = [kind for path in _JSON_FORMATS for kind in jsontext.pluck(body, path)]
    kinds += jsontext.pluck(body, "generationConfig.responseMimeType")
    return bool(body.get("format")) or any("json" in str(kind) for kind in kinds)
