"""An export's own files to a dataset repository on the Hub, in one commit."""

import time
from pathlib import Path

import httpx2
from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, get_token
from huggingface_hub.errors import HfHubHTTPError, RepositoryNotFoundError

from hf_textcorpora.core.folders import MANIFEST, Manifest
from hf_textcorpora.publishing.exporting import is_shard_of

ATTEMPTS = 3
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
    attempt = 1
    while True:
        try:
            return _commit(folder, manifest, repo_id, public)
        except (HfHubHTTPError, httpx2.HTTPError) as error:
            status = error.response.status_code if isinstance(error, HfHubHTTPError) else None
            if attempt == ATTEMPTS or (status is not None and status < 500):
                # A server or a proxy may echo the request.
                cause = str(error).replace(token, "<token>") if (token := get_token()) else str(error)
                advice = ADVICE.get(status or 0, "The push to {repo_id} failed.").format(repo_id=repo_id)
                raise ConnectionError(f"{advice} ({status})" if status in ADVICE else f"{advice} {cause}") from None
        time.sleep(attempt)
        attempt += 1


def _commit(folder: Path, manifest: Manifest, repo_id: str, public: bool) -> str:
    api = HfApi()
    try:
        info = api.dataset_info(repo_id)
    except RepositoryNotFoundError:
        repo_id = api.create_repo(repo_id, repo_type="dataset", private=not public, exist_ok=True).repo_id
        # Asked again, since a bare name may belong to a repository that was there already.
        info = api.dataset_info(repo_id)
    if not info.private and not public:
        raise PermissionError(f"{repo_id} is public, so anyone could read these files. Pass --public to go on.")
    stale = [
        file.rfilename
        for file in info.siblings or []
        if file.rfilename not in manifest.files and is_shard_of(file.rfilename, manifest.details)
    ]
    operations = [CommitOperationAdd(name, folder / name) for name in manifest.files]
    api.create_commit(
        repo_id,
        [*operations, *map(CommitOperationDelete, stale)],
        commit_message=f"Upload {', '.join(manifest.details)}",
        repo_type="dataset",
    )
    return f"Pushed {len(operations)} files to {repo_id}, which is {'private' if info.private else 'public'}."
