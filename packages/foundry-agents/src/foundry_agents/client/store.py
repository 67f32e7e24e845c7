"""The state store: JSON documents in one private container of Azure Blob Storage."""

from base64 import b64decode, b64encode
from codecs import BOM_UTF8
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from azure.core import MatchConditions
from azure.core.credentials_async import AsyncTokenCredential
from azure.storage.blob.aio import ContainerClient
from pydantic_core import from_json, to_json

from ..concurrency import for_each
from ..errors import RunError
from ..settings import is_loopback
from .failures import with_retries

CONDITION_FAILED = ("ConditionNotMet", "BlobAlreadyExists", "BlobNotFound")
MAX_ENTRY_BYTES = 5000  # as Base64, within the 8 KB that metadata may have


@dataclass(frozen=True)
class Blob:
    """A document as it was read or written. `etag` stands for that version of it."""

    value: Any
    etag: str


class Store:
    """Reads are fresh, and a write happens only if nobody else has written since the read."""

    def __init__(self, url: str, credential: AsyncTokenCredential) -> None:
        self.url = url.partition("?")[0]
        is_local = is_loopback(url)
        self._container = ContainerClient.from_container_url(
            url,
            credential=None if is_local else credential,  # the SDK sends no token over HTTP
            use_env_settings=not is_local,  # proxies are not for loopback
            retry_total=0,
            connection_timeout=10,
            read_timeout=20,
        )
        # Making a blob's client is a quarter of a request's CPU time, and names come again.
        self._client = lru_cache(maxsize=256)(self._container.get_blob_client)

    async def close(self) -> None:
        """Close its connections."""
        await self._container.close()

    async def read(self, name: str) -> Blob | None:
        """The document, if there is one."""

        async def request() -> Blob:
            download = await self._client(name).download_blob()
            content = await download.readall()
            try:
                return Blob(from_json(content.removeprefix(BOM_UTF8)), download.properties.etag)
            except ValueError as error:  # someone edited it, or copied it wrongly
                message = f"{name} in the state store is not JSON: {error}. Restore it."
                raise RunError("store_damaged", message) from None

        try:
            return await with_retries(request)
        except RunError as error:
            if error.code == "BlobNotFound":
                return None
            raise

    async def write(
        self,
        name: str,
        value: Any,
        *,
        replaces: Blob | None,
        is_entry: bool = False,
    ) -> Blob | None:
        """Write in place of the version that was read or, with None, where there is none.

        Returns None if that condition fails. The other writer may be an earlier attempt of this
        very request, whose answer was lost, so read the document to see what happened.
        With `is_entry`, `entries` gets its value without a request of its own.
        """
        content = to_json(value)
        metadata = _as_metadata(content) if is_entry else None
        options: dict[str, Any] = {"overwrite": replaces is not None, "metadata": metadata}
        if replaces:
            options |= {"etag": replaces.etag, "match_condition": MatchConditions.IfNotModified}
        blob = self._client(name)
        try:
            written = await with_retries(lambda: blob.upload_blob(content, **options))
        except RunError as error:
            if error.code in CONDITION_FAILED:
                return None
            raise
        return Blob(value, str(written["etag"]))

    async def put_entry(self, name: str, value: Any) -> None:
        """Write a small document, whatever is there. `entries` lists it with its value."""
        content = to_json(value)
        metadata = _as_metadata(content)
        blob = self._client(name)
        await with_retries(lambda: blob.upload_blob(content, overwrite=True, metadata=metadata))

    async def entries(self, prefix: str) -> dict[str, Any]:
        """The values under a prefix, by name. Small entries come with the listing itself."""

        async def request() -> dict[str, str | None]:
            blobs = self._container.list_blobs(name_starts_with=prefix, include=["metadata"])
            return {blob.name: (blob.metadata or {}).get("entry") async for blob in blobs}

        listed = await with_retries(request)
        values = {name: from_json(b64decode(entry)) for name, entry in listed.items() if entry}
        others = [name for name in listed if name not in values]
        blobs = zip(others, await for_each(others, self.read), strict=True)
        return values | {name: blob.value for name, blob in blobs if blob}

    async def delete(self, name: str) -> None:
        """Delete a document, if it is there."""
        try:
            await with_retries(lambda: self._container.delete_blob(name))
        except RunError as error:
            if error.code != "BlobNotFound":
                raise

    async def names(self, prefix: str) -> list[str]:
        """The names that start with `prefix`, in order."""

        async def request() -> list[str]:
            names = self._container.list_blob_names(name_starts_with=prefix)
            return [name async for name in names]

        return await with_retries(request)


def _as_metadata(content: bytes) -> dict[str, str] | None:
    return {"entry": b64encode(content).decode()} if len(content) <= MAX_ENTRY_BYTES else None
