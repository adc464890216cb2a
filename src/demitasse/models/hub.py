"""Files from the Hugging Face Hub, through its own client and cache."""

from pathlib import Path

from demitasse.core.errors import MissingFileError


def hub_file(repository: str, name: str, cure: str) -> Path:
    """Return the path of a file in the cache. Without a network, the client gives the copy that it fetched before."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, name, library_name="demitasse"))
    except Exception as error:  # the client lets those of its HTTP library through, which differs between releases
        cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise MissingFileError(f"cannot fetch {name} of {repository} from Hugging Face: {cause}. {cure}") from error
