"""From the source of kernels to functions on the card, by NVRTC."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from cupy.cuda import driver, nvrtc

from demitasse.backends.cuda import cache
from demitasse.backends.cuda.card import Card
from demitasse.backends.cuda.tasks import OPTIONS, PRELUDE, Source
from demitasse.core.errors import DemitasseError
from demitasse.core.threads import get_threads

_loaded: dict[Source, int] = {}


def compiled(text: str, architecture: str) -> bytes:
    program = nvrtc.createProgram(PRELUDE + text, "kernel.cu", (), ())
    try:
        nvrtc.compileProgram(program, (*OPTIONS, f"--gpu-architecture={architecture}"))
        return bytes(nvrtc.getCUBIN(program))
    except nvrtc.NVRTCError:
        raise DemitasseError(f"NVRTC cannot compile for {architecture}: {nvrtc.getProgramLog(program)}") from None
    finally:
        nvrtc.destroyProgram(program)


def functions(card: Card, sources: Sequence[Source]) -> list[int]:
    """Those that are neither loaded nor on disk are compiled side by side."""

    def binary(source: Source) -> bytes:
        key = f"{card.architecture} {card.libraries.nvrtc_version} {OPTIONS}\n{PRELUDE}{source.text}"
        if (content := cache.read(key)) is None:
            cache.write(key, content := compiled(source.text, card.architecture))
        return content

    if new := [source for source in dict.fromkeys(sources) if source not in _loaded]:
        with ThreadPoolExecutor(get_threads()) as pool:
            binaries = list(pool.map(binary, new))
        with card.launching():
            for source, content in zip(new, binaries, strict=True):
                _loaded[source] = driver.moduleGetFunction(driver.moduleLoadData(content), source.name)
    return [_loaded[source] for source in sources]
