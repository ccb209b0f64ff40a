"""The parts of the OpenAPI document that FastAPI cannot see, because the routes read their requests themselves."""

from typing import Any

from hdanet.api import Job
from hdanet.options import Options
from hdanet_service.listing import JobsQuery
from hdanet_service.negotiation import MAX_WAIT_SECONDS
from hdanet_service.problems import Problem, documented
from hdanet_service.views import JOB_EXAMPLE

Spec = dict[str, Any]
Responses = dict[int | str, Spec]

DESCRIPTION = """Enlarges images by any scale, or to any size: the same picture, larger.

Post an image to `/v1/upscale`. With `Accept: image/*` the answer is the enlarged image. Otherwise it is a job,
to follow at `/v1/jobs/{id}`. Every error is `application/problem+json` with a stable `code`."""

_BINARY = {"type": "string", "format": "binary"}


def _header(name: str, description: str, example: str) -> Spec:
    return {"name": name, "in": "header", "description": description, "schema": {"type": "string"}, "example": example}


def _headers(**descriptions: str) -> Spec:
    return {
        name.replace("_", "-"): {"description": text, "schema": {"type": "string"}}
        for name, text in descriptions.items()
    }


def _option_schemas(filled: bool) -> dict[str, Spec]:
    """Swagger UI fills in defaults and examples, so only the form has them, and not the query too."""
    schemas = Options.model_json_schema()["properties"]
    for schema in schemas.values():
        schema |= schema.pop("anyOf", [{}])[0]
        default, examples = schema.pop("default"), schema.pop("examples")
        if filled:
            schema |= {"default": default} if isinstance(default, str) else {"examples": examples}
    told = "Gets a POST when the job ends, signed as in Standard Webhooks. Its host must be in HDANET_WEBHOOK_HOSTS."
    shown = "Also makes PNG copies of an input or result that some browsers cannot show. They go with the job."
    webhook = {"type": "string", "description": told} | ({"examples": [""]} if filled else {})
    return dict(schemas) | {"webhook": webhook, "previews": {"type": "boolean", "description": shown, "default": False}}


_PREFER = _header(
    "Prefer", f"`wait=N` waits up to N seconds, at most {MAX_WAIT_SECONDS}, for the job to end.", "wait=30"
)
_IMAGES = {"image/*": {"schema": _BINARY}}
_DOWNLOAD = _headers(ETag="For `If-None-Match` and `If-Range`.", Content_Disposition="A name made from the upload's.")
_SEE_RESULT = {
    "description": "With `Accept: image/*`, the job outlasted the wait. The result's address waits again.",
    "headers": _headers(Location="The result's address."),
}
_EVERYWHERE = {
    "unauthorized": "Send an API key, as a Bearer token or in X-API-Key.",
    "forbidden": "This key may only read /metrics.",
    "foreign_site": "A page of another site needs its origin in HDANET_ALLOWED_ORIGINS.",
    "redis_unavailable": "Redis does not answer.",
}
_OF_A_JOB = _EVERYWHERE | {
    "job_not_found": "There is no such job. It may have expired or been deleted.",
    "incompatible_job": "The job's record has format 4, and this release reads up to 3.",
}
_OF_A_RESULT = _OF_A_JOB | {
    "job_failed": "The job failed (deadline_exceeded): The job ran for longer than the limit of 3600 seconds.",
    "job_canceled": "The job was canceled, so it has no result.",
    "file_lost": "The job's file is missing from the store, or incomplete. Submit the image again.",
    "store_unavailable": "The disk is full.",
}

MODELS_RESPONSES = documented(**_EVERYWHERE)
JOB_RESPONSES = documented(**_OF_A_JOB)
LIST_RESPONSES = documented(**_EVERYWHERE, invalid_option="There is no key named 'bob'.")
LIST_REQUEST = {
    "parameters": [
        {"name": name, "in": "query", "description": schema["description"], "schema": schema.get("anyOf", [schema])[0]}
        for name, schema in JobsQuery.model_json_schema()["properties"].items()
    ]
}
WAIT_REQUEST = {"parameters": [_PREFER]}

UPSCALE_REQUEST = {
    "parameters": [
        *(
            {"name": name, "in": "query", "description": schema["description"], "schema": schema}
            for name, schema in _option_schemas(filled=False).items()
        ),
        _PREFER,
        {
            "name": "Idempotency-Key",
            "in": "header",
            "description": "Any text, such as a UUID. A repeat of the key, image and options gives the same job.",
            "schema": {"type": "string"},
        },
    ],
    "requestBody": {
        "required": True,
        "description": "An image in any format that is read, told by its content.",
        "content": {
            "multipart/form-data": {
                "schema": {
                    "type": "object",
                    "required": ["image"],
                    "properties": {"image": _BINARY, **_option_schemas(filled=True)},
                    "additionalProperties": False,
                }
            },
            "application/octet-stream": {"schema": _BINARY},
        },
    },
}
UPSCALE_RESPONSES: Responses = {
    200: {
        "model": Job,
        "description": "The job, which has ended; or with `Accept: image/*`, the enlarged image.",
        "content": _IMAGES,
        "headers": _headers(Location="The job's address.") | _DOWNLOAD,
    },
    202: {"description": "The job, which is under way.", "headers": _headers(Location="The job's address.")},
    303: _SEE_RESULT,
    **documented(
        **_OF_A_RESULT,
        malformed_request="The multipart body ends before its closing boundary.",
        upload_stalled="The upload stalled: less than 1000 bytes came in 30 seconds.",
        too_many_bytes="The upload has 120,000,000 bytes; the limit is 100,000,000 bytes (100 MB).",
        not_an_image="The file is not an image.",
        missing_image="The upload is empty. Send an image as the body, or in the field 'image'.",
        invalid_option="scale must be a number from 1 to 16, not '20'.",
        damaged_image="The file is damaged or truncated.",
        too_many_pixels="The result has 768 megapixels; the limit is 400.",
        unsuitable_format="JPEG holds one frame, and the image has 12.",
        idempotency_key_reused="This Idempotency-Key was already used with another image or other options.",
        no_worker="No worker is ready, and until one is, model must be auto or a shipped one.",
        intake_paused="New jobs are paused for maintenance.",
        queue_full="The queue is full: 1000 jobs are waiting, and the limit is 1000.",
        store_full="Uploads and results would take 50012 MB, and the limit is 50000 MB.",
    ),
}

RESULT_REQUEST = {
    "parameters": [
        _PREFER,
        {"name": "Range", "in": "header", "description": "One range: `bytes=0-1023`.", "schema": {"type": "string"}},
        {"name": "If-None-Match", "in": "header", "description": "An earlier ETag.", "schema": {"type": "string"}},
    ]
}
RESULT_RESPONSES: Responses = {
    200: {"description": "The enlarged image.", "content": _IMAGES, "headers": _DOWNLOAD},
    206: {"description": "A range of it.", "content": _IMAGES, "headers": _headers(Content_Range="Which range.")},
    303: _SEE_RESULT,
    304: {"description": "The client's copy is current."},
    **documented(
        **_OF_A_RESULT,
        job_not_finished="The job is still processing, so it has no result yet.",
        range_not_satisfiable="The range starts at byte 9000, and the result has 4096 bytes.",
    ),
}
PREVIEW_RESPONSES: Responses = {
    status: answer for status, answer in RESULT_RESPONSES.items() if status not in (303, 409)
} | {200: {"description": "The preview.", "content": {"image/png": {"schema": _BINARY}}, "headers": _DOWNLOAD}}


def complete(document: Spec) -> Spec:
    schemas = document["components"]["schemas"]
    schemas["Job"]["examples"] = [JOB_EXAMPLE]
    schemas["Problem"] = Problem.model_json_schema()
    document["components"]["securitySchemes"] = {
        "bearer": {"type": "http", "scheme": "bearer", "description": "An API key, if the server has any."},
        "key": {"type": "apiKey", "in": "header", "name": "X-API-Key", "description": "The same, in its own header."},
    }
    # FastAPI announces a 422 of its own for every route with a parameter, but any text passes as a job's id.
    for name in ("HTTPValidationError", "ValidationError"):
        schemas.pop(name, None)
    for path, operations in document["paths"].items():
        for operation in operations.values():
            if "{id}" in path:
                operation["responses"].pop("422", None)
            if path.startswith("/v1/") and "/shared/" not in path:
                operation["security"] = [{"bearer": []}, {"key": []}, {}]
    return document
