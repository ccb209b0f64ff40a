"""Streams a request's image into a file, and gathers its options."""

import asyncio
import json
from collections.abc import AsyncIterator
from hashlib import sha256
from pathlib import Path

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.requests import Request

from hdanet.errors import InvalidOption, TooManyBytes
from hdanet.options import Options, quoted, unknown_option
from hdanet_jobs.store import disk_errors
from hdanet_service.problems import Refusal
from hdanet_service.settings import GatewaySettings
from hdanet_service.webhooks import receiver_of

_FIRST_OPTIONS = ("scale", "model", "output_format", "output_quality", "metadata")
_FORM_BYTES = 1 << 16
"""Room in a multipart body for all that is not the image."""
_FIELD_BYTES = 1000
_LIVELY_BYTES = 1000


def _file_name(disposition: str | bytes | None) -> str | None:
    name = parse_options_header(disposition)[1].get(b"filename", b"").decode(errors="replace")
    # Browsers and curl escape these three in a form's file names, and not the percent sign itself.
    return name.replace("%22", '"').replace("%0D", "\r").replace("%0A", "\n") or None


class Upload:
    """Creating one refuses what the request's headers and query already rule out, before any of the body is sent."""

    path: Path

    def __init__(self, request: Request, max_bytes: float, hashed: bool, settings: GatewaySettings) -> None:
        self.size, self._settings = 0, settings
        self.webhook: str | None = None
        self.receiver: str | None = None
        self.previews: bool | None = None
        self.name = _file_name(request.headers.get("content-disposition"))
        self.options = Options()
        self._request, self._max_bytes = request, max_bytes
        self._hash = sha256() if hashed else None
        self._given: dict[str, str] = {}
        self._pieces: list[bytes] = []
        for name, value in request.query_params.multi_items():
            self.set_option(name, value)
        media_type, parameters = parse_options_header(request.headers.get("content-type"))
        self._form = _Form(self, parameters.get(b"boundary")) if media_type == b"multipart/form-data" else None
        self._max_body_bytes = max_bytes + (_FORM_BYTES if self._form else 0)
        if (declared := int(request.headers.get("content-length", 0))) > self._max_body_bytes:
            raise self._too_large(f"{declared:,}")

    @property
    def fingerprint(self) -> str:
        """The same for the same image and options, however they were sent or spelt."""
        # Fingerprints are stored, so an option that was added since the first release counts only where it is used.
        given = self.options.as_given()
        names = [*_FIRST_OPTIONS, *(name for name in given if name not in _FIRST_OPTIONS and self.options.uses(name))]
        options = json.dumps({name: given[name] for name in names}, separators=(",", ":")).encode()
        return sha256(self._hash.digest() + options + (self.webhook or "").encode()).hexdigest() if self._hash else ""

    def _too_large(self, size: str) -> TooManyBytes:
        limit = f"{self._max_bytes:,.0f} bytes ({self._max_bytes / 1e6:g} MB)"
        return TooManyBytes(f"The upload has {size} bytes; the limit is {limit}.")

    def _set_webhook(self, address: str) -> None:
        if address and self.webhook not in (None, address):
            raise InvalidOption("webhook is given twice, with different values.")
        if address:
            self.webhook, self.receiver = address, receiver_of(address, self._settings)

    def _set_previews(self, word: str) -> None:
        if word not in ("true", "false", ""):
            raise InvalidOption(f"previews must be true or false, not {quoted(word)}.")
        if word and self.previews not in (None, word == "true"):
            raise InvalidOption("previews is given twice, as true and false.")
        if word:
            self.previews = word == "true"

    def set_option(self, name: str, value: str) -> None:
        if name == "webhook":
            return self._set_webhook(value.strip())
        if name == "previews":
            return self._set_previews(value.strip().lower())
        if name not in Options.model_fields:
            raise InvalidOption(unknown_option(name, "webhook", "previews"))
        options = Options.parse(self._given | {name: value})
        if value.strip():
            if name in self._given and options != self.options:
                values = f"{self.options.as_given()[name]} and {options.as_given()[name]}"
                raise InvalidOption(f"{name} is given twice, as {values}.")
            self._given[name] = value
            self.options = options

    def add(self, piece: bytes) -> None:
        self.size += len(piece)
        if self.size > self._max_bytes:
            raise self._too_large(f"at least {self.size:,}")
        self._pieces.append(piece)

    def flush(self) -> None:
        """Blocks. The caller of `receive` does the last one, together with its other work on the file."""
        with disk_errors(), self.path.open("ab") as file:
            for piece in self._pieces:
                file.write(piece)
                if self._hash:
                    self._hash.update(piece)
        self._pieces.clear()

    async def receive(self, path: Path) -> None:
        self.path = path
        async for chunk in self._chunks(self._settings.upload_timeout_seconds):
            if self._pieces:
                await asyncio.to_thread(self.flush)
            (self._form.write if self._form else self.add)(chunk)
        if self._form:
            self._form.close()
        if not self.size:
            raise Refusal("missing_image", "The upload is empty. Send an image as the body, or in the field 'image'.")

    async def _chunks(self, stall_seconds: float) -> AsyncIterator[bytes]:
        stream, total, lately, patience = self._request.stream(), 0, 0, stall_seconds
        clock = asyncio.get_running_loop().time
        while True:
            began = clock()
            try:
                async with asyncio.timeout(patience):
                    chunk = await anext(stream)
            except TimeoutError:
                detail = f"The upload stalled: less than {_LIVELY_BYTES} bytes came in {stall_seconds:g} seconds."
                raise Refusal("upload_stalled", detail, {"Connection": "close"}) from None
            if not chunk:
                await stream.aclose()
                return
            total, lately, patience = total + len(chunk), lately + len(chunk), patience - (clock() - began)
            if lately >= _LIVELY_BYTES:
                lately, patience = 0, stall_seconds
            if total > self._max_body_bytes:
                raise self._too_large(f"at least {total:,}")
            yield chunk


class _Form:
    """Sorts the parts of a multipart body as they stream by. Starlette's parser would spool a copy of any size."""

    def __init__(self, upload: Upload, boundary: bytes | None) -> None:
        self._upload = upload
        self._header = self._disposition = self._value = b""
        self._field = ""
        self._parts = self._images = 0
        self._complete = False
        if not boundary or len(boundary) > 200:
            raise Refusal("malformed_request", "The Content-Type multipart/form-data has no usable boundary.")
        self._parser = MultipartParser(
            boundary,
            {
                "on_header_field": self._on_header_name,
                "on_header_value": self._on_header_value,
                "on_header_end": self._on_header_end,
                "on_headers_finished": self._on_part_start,
                "on_part_data": self._on_data,
                "on_part_end": self._on_part_end,
                "on_end": self._on_end,
            },
        )

    def write(self, chunk: bytes) -> None:
        try:
            self._parser.write(chunk)
        except FormParserError:
            raise Refusal("malformed_request", "The body is not valid multipart/form-data.") from None

    def close(self) -> None:
        if not self._complete:
            raise Refusal("malformed_request", "The multipart body ends before its closing boundary.")

    def _on_header_name(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _on_header_value(self, data: bytes, start: int, end: int) -> None:
        if self._header.lower() == b"content-disposition":
            self._disposition += data[start:end]

    def _on_header_end(self) -> None:
        self._header = b""

    def _on_part_start(self) -> None:
        disposition, self._disposition, self._value = self._disposition, b"", b""
        self._field = parse_options_header(disposition)[1].get(b"name", b"").decode(errors="replace")
        self._parts += 1
        if self._parts > 100:
            raise Refusal("malformed_request", "The form has more than 100 fields.")
        if self._field == "image":
            self._images += 1
            self._upload.name = _file_name(disposition)
            if self._images > 1:
                raise InvalidOption("The field 'image' is given twice. Send one image in each request.")
        elif _file_name(disposition) and self._field not in Options.model_fields:
            raise InvalidOption(f"Unknown field {self._field[:60]!r}: the file belongs in the field 'image'.")

    def _on_data(self, data: bytes, start: int, end: int) -> None:
        if self._field == "image":
            return self._upload.add(data[start:end])
        self._value += data[start:end]
        if len(self._value) > _FIELD_BYTES:
            raise InvalidOption(f"The field {self._field[:60]!r} has over {_FIELD_BYTES} bytes; no option is so long.")

    def _on_part_end(self) -> None:
        if self._field != "image":
            self._upload.set_option(self._field, self._value.decode(errors="replace"))

    def _on_end(self) -> None:
        self._complete = True
