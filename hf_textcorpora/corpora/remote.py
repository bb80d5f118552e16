"""Files at a URL. A URL may hold a secret, so none is shown whole."""

import asyncio
import os
import re
from dataclasses import replace
from typing import Any

from datasets import DownloadConfig, DownloadManager
from datasets.utils.file_utils import hash_url_to_filename
from fsspec import available_protocols

from hf_textcorpora.core.counts import logger
from hf_textcorpora.core.strings import printable
from hf_textcorpora.corpora.errors import CorpusError

CONNECT_SECONDS, READ_SECONDS = 5, 60
ATTEMPTS, LONGEST_WAIT = 5, 60
BUSY = (429, 502, 503, 504)


def without_secrets(text: object) -> str:
    """With the password and the query of each URL left out."""
    return printable(
        re.sub(r"(://[^\s?#]*)[?#][^\s]*?(?=['\"),]*(\s|$))", r"\1", re.sub(r"(?<=://)[^\s/]*@", "", str(text)))
    )


async def _retry_when_busy(request: Any, send: Any) -> Any:
    for attempt in range(ATTEMPTS - 1):
        response = await send(request)
        if response.status not in BUSY:
            return response
        response.release()
        asked = response.headers.get("Retry-After", "")
        await asyncio.sleep(min(int(asked), LONGEST_WAIT) if asked.isdecimal() else 2**attempt / 2)
    return await send(request)


def with_retries(config: DownloadConfig) -> DownloadConfig:
    """The user's settings, with time limits and with retries for a server that is busy."""
    import aiohttp

    options = dict(config.storage_options)
    timeout = aiohttp.ClientTimeout(total=None, connect=CONNECT_SECONDS, sock_read=READ_SECONDS)
    for scheme in ("http", "https"):
        # `datasets` also takes the options of one scheme without its name.
        given = options.get(
            scheme, {key: value for key, value in config.storage_options.items() if key not in available_protocols()}
        )
        client = {"timeout": timeout, "middlewares": (_retry_when_busy,)} | given.get("client_kwargs", {})
        options[scheme] = given | {"client_kwargs": client}
    return replace(config, storage_options=options)


def fetch_anew(url: str, config: DownloadConfig) -> str:
    """The path of a local copy. Only its content tells if a file has changed, so it is fetched if it can be."""
    import aiohttp

    config = replace(with_retries(config), use_etag=False)
    try:
        return str(DownloadManager(download_config=replace(config, force_download=True)).download(url))
    except Exception as error:  # Each file system has errors of its own.
        cause = error.__cause__ or error
    copy = os.path.join(config.cache_dir, hash_url_to_filename(url))
    if isinstance(cause, ConnectionError | TimeoutError | aiohttp.ClientConnectorError) and os.path.isfile(copy):
        logger.warning("%s cannot be reached, so the copy from an earlier load is used.", without_secrets(url))
        return copy
    raise CorpusError(without_secrets(f"{url} cannot be downloaded: {type(cause).__name__}: {cause}"))
