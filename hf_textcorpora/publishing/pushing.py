"""An export's own files to a dataset repository on the Hub, in commits that a later push need not repeat."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, get_token
from huggingface_hub.errors import HfHubHTTPError, RepositoryNotFoundError
from huggingface_hub.utils import httpx, parse_ratelimit_headers

from hf_textcorpora.core.folders import MANIFEST, Manifest
from hf_textcorpora.publishing.exporting import CARD, is_shard_of

ATTEMPTS, FILES_A_COMMIT = 3, 50
# A rate limit is waited out more often than a failure is retried, but not for longer than this each time.
RATE_LIMITED_ATTEMPTS, LONGEST_WAIT = 10, 3600
FAILED = "The push to {repo_id} failed. Run it again to continue where it stopped."
ADVICE = {
    401: "The Hub did not accept the token. Log in with `hf auth login`, or set HF_TOKEN.",
    403: "The token may not write to {repo_id}. Use one with write access to that name.",
}


def push(folder: Path, repo_id: str, *, public: bool = False, have_the_rights: bool = False) -> str:
    """Returns a line that says where the files went and who can see them."""
    manifest = Manifest.read(folder, "export") if (folder / MANIFEST).is_file() else None
    if manifest is None:
        raise FileNotFoundError(f"{folder} is not an export. Make one with `hf-textcorpora export`.")
    if (
        restricted := [name for name, entry in manifest.details.items() if entry["restricted"]]
    ) and not have_the_rights:
        raise PermissionError(f"{restricted[0]} has no open licence. If you may share it, pass --i-have-the-rights.")
    if missing := [name for name in manifest.files if not (folder / name).is_file()]:
        raise FileNotFoundError(f"{folder / missing[0]} is missing. Export again.")
    attempt, outcome = 1, ""
    while True:
        try:
            for outcome in _commits(folder, manifest, repo_id, public):  # noqa: B007
                attempt = 1
            return outcome
        except (HfHubHTTPError, httpx.HTTPError) as error:
            status = error.response.status_code if isinstance(error, HfHubHTTPError) else None
            wait = _wait_asked_for(error.response.headers) if isinstance(error, HfHubHTTPError) else None
            most = RATE_LIMITED_ATTEMPTS if status == 429 else ATTEMPTS if status is None or status >= 500 else 1
            if attempt >= most or (wait or 0) > LONGEST_WAIT:
                # A server or a proxy may echo the request.
                cause = str(error).replace(token, "<token>") if (token := get_token()) else str(error)
                advice = ADVICE.get(status or 0, FAILED).format(repo_id=repo_id)
                raise ConnectionError(f"{advice} ({status})" if status in ADVICE else f"{advice} {cause}") from None
        time.sleep(attempt if wait is None else wait)
        attempt += 1


def _wait_asked_for(headers: Mapping[str, str]) -> float | None:
    """In seconds. The client waits by itself for uploads, but not for a commit."""
    if (asked := headers.get("Retry-After", "")).isdecimal():
        return int(asked)
    with suppress(ValueError):
        return max(parsedate_to_datetime(asked).timestamp() - time.time(), 0)
    limit = parse_ratelimit_headers(headers)
    return limit.reset_in_seconds if limit and not limit.remaining else None


def _commits(folder: Path, manifest: Manifest, repo_id: str, public: bool) -> Iterator[str]:
    """Yields after each lot of new shards, and at the end. Until the card goes, the earlier export stays whole."""
    api = HfApi()
    try:
        info = api.dataset_info(repo_id)
    except RepositoryNotFoundError:
        repo_id = api.create_repo(repo_id, repo_type="dataset", private=not public, exist_ok=True).repo_id
        # Asked again, since a bare name may belong to a repository that was there already.
        info = api.dataset_info(repo_id)
    if not info.private and not public:
        raise PermissionError(f"{repo_id} is public, so anyone could read these files. Pass --public to push anyway.")
    there, names = {file.rfilename for file in info.siblings or []}, manifest.details
    # A shard is named for its content, so one that is there is finished.
    shards = [name for name in manifest.files if is_shard_of(name, names) and name not in there]
    others = sorted((name for name in manifest.files if not is_shard_of(name, names)), key=lambda name: name == CARD)
    stale = sorted(name for name in there - manifest.files.keys() if is_shard_of(name, names))
    outcome = f"Pushed {len(manifest.files)} files to {repo_id}, which is {'private' if info.private else 'public'}."
    for group in (shards, others + stale):
        for start in range(0, len(group), FILES_A_COMMIT):
            operations = [
                CommitOperationAdd(name, folder / name) if name in manifest.files else CommitOperationDelete(name)
                for name in group[start : start + FILES_A_COMMIT]
            ]
            api.create_commit(repo_id, operations, commit_message=f"Upload {', '.join(names)}", repo_type="dataset")
            if group is shards:
                yield outcome
    yield outcome
